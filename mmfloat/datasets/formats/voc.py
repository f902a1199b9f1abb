"""Pascal VOC XML, as LabelImg and CVAT write it: one file per image. Coordinates are taken as they stand."""

import os
from pathlib import Path
from typing import Any

from lxml import etree

from mmfloat.datasets.formats import split_lists
from mmfloat.datasets.formats.folder import Folder
from mmfloat.datasets.formats.layout import copy_images, number
from mmfloat.datasets.formats.raw import IGNORE_NAME, YES, RawImage, RawLabels, class_name, turned
from mmfloat.datasets.labels import ANY_CLASS, LabelledData
from mmfloat.media.names import stem
from mmfloat.media.numbers import decimal

SUFFIXES = (".xml",)
LABEL_MAP = "labelmap.txt"
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_PARSER = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)


def parse_xml(raw: RawLabels, path: str) -> Any:
    """Its root, or None if it cannot be read."""
    try:
        root = etree.fromstring(Path(path).read_bytes().lstrip(), _PARSER)
    except etree.XMLSyntaxError as error:
        raw.error("unreadable_labels", path, f"this is not valid XML ({error.msg}); export it again", error.lineno)
        return None
    dtd = root.getroottree().docinfo.internalDTD
    if dtd is not None and dtd.entities():
        raw.error("unreadable_labels", path, "this declares XML entities, which labels never need; remove them")
        return None
    return root


def read(folder: Folder, only_file: str | None) -> RawLabels:
    raw = RawLabels("voc", lists_all_images=bool(only_file))
    for path in [only_file] if only_file else folder.files[".xml"]:
        if (root := parse_xml(raw, path)) is None:
            continue
        if root.tag.lower() == "annotation":
            raw.images.append(_read_image(raw, path, root))
        elif root.find(".//{*}bndbox") is not None:
            raw.error("unreadable_labels", path, f"a VOC file starts with <annotation>, not <{root.tag}>")
    if raw.images and not only_file:
        split_lists.read_lists(raw, folder)
        for path in folder.files[".txt"]:
            if os.path.basename(path).lower() == LABEL_MAP:
                rows = [row.rsplit(":", 3)[0] for row in raw.read_text(path).splitlines() if row.strip()]
                # CVAT starts the map with a comment and a class for the background of masks.
                raw.declare([class_name(row) for row in rows if not row.startswith("# label") and row != "background"])
    return raw


def _texts(element: Any) -> dict[str, str]:
    return {} if element is None else {child.tag: child.text or "" for child in element}


def _read_image(raw: RawLabels, path: str, root: Any) -> RawImage:
    # The file's own name comes first, since <filename> goes stale when images are renamed.
    image = RawImage(stem(path), path, other_reference=(root.findtext("filename") or "").strip() or None)
    size = _texts(root.find("size"))
    try:
        width, height = (int(decimal(size.get(side, "").strip() or "0")) for side in ("width", "height"))
        image.size_wh = (width, height) if width > 0 and height > 0 else None
    except (ValueError, OverflowError):
        raw.error("bad_number", path, f"the size {size} is not in numbers", root.find("size").sourceline)

    for element in root.iter("object"):
        parts = {child.tag: child for child in element}
        name = (parts["name"].text or "").strip() if "name" in parts else ""
        corners = _texts(parts.get("bndbox"))
        try:
            x1, y1, x2, y2 = [decimal(corners[corner]) for corner in _CORNERS]
            box = turned((x1, y1, x2, y2), _rotation(parts["attributes"]) if "attributes" in parts else 0)
        except (KeyError, ValueError):
            message = f"an object needs a <bndbox> with numbers for {', '.join(_CORNERS)}, not {corners}"
            raw.error("bad_number", path, message, element.sourceline)
            continue
        if not name:
            raw.error("unknown_class", path, "an object has no <name>", element.sourceline)
            continue
        difficult = "difficult" in parts and (parts["difficult"].text or "").strip().lower() in YES
        image.add(box, class_name(name), element.sourceline, difficult)
    return image


def _rotation(attributes: Any) -> float:
    named = {fields.get("name"): fields.get("value") for fields in map(_texts, attributes)}
    return decimal(named.get("rotation") or "0")


def _add(parent: Any, tag: str, fields: dict[str, Any]) -> Any:
    element = etree.Element(tag) if parent is None else etree.SubElement(parent, tag)
    for name, value in fields.items():
        etree.SubElement(element, name).text = str(value)
    return element


def write(data: LabelledData, out: Path) -> None:
    (out / "Annotations").mkdir()
    for split, copies in copy_images(data, lambda split: out / "JPEGImages").items():
        for image, copy in copies:
            root = _add(None, "annotation", {"folder": "JPEGImages", "filename": copy.name})
            _add(root, "size", {"width": image.width, "height": image.height, "depth": 3})
            for box, label, ignored in zip(image.boxes.tolist(), image.labels, image.ignored, strict=True):
                name = IGNORE_NAME if label == ANY_CLASS else data.classes[label]
                fields = {"name": name, "pose": "Unspecified", "truncated": 0, "difficult": int(ignored)}
                corners = {corner: number(value, 6) for corner, value in zip(_CORNERS, box, strict=True)}
                _add(_add(root, "object", fields), "bndbox", corners)
            text = etree.tostring(root, encoding="utf-8", pretty_print=True)
            (out / "Annotations" / f"{copy.stem}.xml").write_bytes(text)
        # Also for data without splits, since CVAT finds images only through these lists.
        listing = out / "ImageSets" / "Main" / f"{split.replace('_', '-')}.txt"
        listing.parent.mkdir(parents=True, exist_ok=True)
        listing.write_text("".join(f"{copy.stem}\n" for _, copy in copies), encoding="utf-8")
    (out / LABEL_MAP).write_text("".join(f"{name}:::\n" for name in data.classes), encoding="utf-8")
