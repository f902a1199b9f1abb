"""LabelMe's JSON, which AnyLabeling writes too: one file per image, with shapes in pixels."""

import math
from pathlib import Path
from typing import Any

from mmfloat.datasets.formats import split_lists
from mmfloat.datasets.formats.folder import Folder
from mmfloat.datasets.formats.raw import Box, RawImage, RawLabels, around, around_ellipse, class_name
from mmfloat.media.names import stem

SUFFIXES = (".json",)
_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_IGNORE_LABEL = "__ignore__"


def read(folder: Folder, only_file: str | None) -> RawLabels:
    raw = RawLabels("labelme", lists_all_images=bool(only_file))
    for path in [only_file] if only_file else folder.files[".json"]:
        content = Path(path).read_bytes()
        document = raw.parse_json(path, content) if b'"shapes"' in content else None
        if isinstance(document, dict) and isinstance(document.get("shapes"), list):
            with raw.reading_entries(path):
                raw.images.append(_read_image(raw, path, document))
    if raw.images and not only_file:
        split_lists.read_lists(raw, folder)
    return raw


def _box(shape: dict[str, Any]) -> Box:
    if shape.get("shape_type") != "circle":
        return around(shape["points"])
    centre, on_edge = shape["points"]
    radius = math.dist(centre, on_edge)
    return around_ellipse(centre[0], centre[1], radius, radius)


def _read_image(raw: RawLabels, path: str, document: dict[str, Any]) -> RawImage:
    size = int(document.get("imageWidth") or 0), int(document.get("imageHeight") or 0)
    image = RawImage(stem(path), path, None, size if min(size) > 0 else None, None, document.get("imagePath"))
    grouped: dict[tuple, int] = {}
    for number, shape in enumerate(document["shapes"], 1):
        label, group, place = str(shape["label"] or ""), shape.get("group_id"), f"shape {number}"
        if shape.get("shape_type") in _WITHOUT_AREA:
            raw.skip_shape(path, shape["shape_type"], place)
        elif not label.strip():
            raw.error("unknown_class", path, "it has no label", place)
        elif (label, group) in grouped:  # the parts of an object that something lies across
            row = grouped[label, group]
            image.boxes[row] = around([image.boxes[row], _box(shape)])
        else:
            if group is not None and shape.get("shape_type", "polygon") in ("polygon", "mask"):
                grouped[label, group] = len(image.boxes)
            name = None if label == _IGNORE_LABEL else class_name(label)
            image.add(_box(shape), name, place, bool(shape.get("difficult")))
    return image
