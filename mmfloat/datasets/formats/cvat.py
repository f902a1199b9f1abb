"""CVAT's own XML, for images and for video: one file for a task or a project, with shapes in pixels."""

import re
from typing import Any

from mmfloat.datasets.formats.conventions import split_named_by
from mmfloat.datasets.formats.folder import Folder, splits_of_files
from mmfloat.datasets.formats.raw import Box, RawImage, RawLabels, around, around_ellipse, class_name, turned
from mmfloat.datasets.formats.voc import parse_xml

SUFFIXES = (".xml",)
_HEAD_BYTES = 512


def _is_cvats(path: str) -> bool:
    with open(path, "rb") as file:
        return b"<annotations" in file.read(_HEAD_BYTES)


def read(folder: Folder, only_file: str | None) -> RawLabels:
    raw = RawLabels("cvat", lists_all_images=True)
    paths = list(filter(_is_cvats, [only_file] if only_file else folder.files[".xml"]))
    for path, split in splits_of_files(folder, paths).items():
        if (root := parse_xml(raw, path)) is not None and root.find(".//bndbox") is None:
            with raw.reading_entries(path):
                _read_document(raw, path, root, split)
    return raw


def _box(shape: Any) -> Box | None:
    def numbers(names: str) -> list[float]:
        return [float(shape.attrib[name]) for name in names.split()]

    degrees = float(shape.get("rotation", 0))
    if shape.tag == "box":
        left, top, right, bottom = numbers("xtl ytl xbr ybr")
        return turned((left, top, right, bottom), degrees)
    if shape.tag == "mask":
        left, top, width, height = numbers("left top width height")
        return left, top, left + width, top + height
    if shape.tag == "ellipse":
        x, y, across, down = numbers("cx cy rx ry")
        return around_ellipse(x, y, across, down, degrees)
    return around(re.split("[;,]", shape.attrib["points"])) if shape.tag == "polygon" else None


def _add(raw: RawLabels, image: RawImage, shape: Any, label: str) -> None:
    if box := _box(shape):
        image.add(box, class_name(label), shape.sourceline)
    elif shape.tag != "tag":
        raw.skip_shape(image.file, shape.tag, shape.sourceline)


def _read_document(raw: RawLabels, path: str, root: Any, split: str | None) -> None:
    labels = root.iterfind("meta//labels/label")
    raw.declare([class_name(label.findtext("name")) for label in labels if label.findtext("type") != "tag"])
    for entry in root.iterfind("image"):
        size = int(entry.get("width") or 0), int(entry.get("height") or 0)
        own_split = split_named_by(entry.get("subset", "")) or split
        raw.images.append(image := RawImage(entry.attrib["name"], path, own_split, size if min(size) > 0 else None))
        for shape in entry:
            _add(raw, image, shape, shape.attrib["label"])

    frames: dict[tuple, RawImage] = {}
    for track in root.iterfind("track"):
        raw.lists_all_images = False  # a video's frames without objects have no entry
        for shape in track:
            if shape.tag != "attribute" and shape.get("outside") != "1":
                name, subset = f"frame_{int(shape.attrib['frame']):06}", track.get("subset", "")
                fresh = RawImage(f"{subset}/{name}".lstrip("/"), path, split_named_by(subset) or split)
                image = frames.setdefault((name, subset), fresh)
                _add(raw, image, shape, track.attrib["label"])
    raw.images += frames.values()
