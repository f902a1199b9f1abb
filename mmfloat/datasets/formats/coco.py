"""COCO JSON: one file per split, with boxes as (x, y, width, height)."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from mmfloat.datasets.formats.conventions import split_named_by
from mmfloat.datasets.formats.folder import Folder, splits_of_files
from mmfloat.datasets.formats.layout import copy_images
from mmfloat.datasets.formats.raw import IGNORE_NAME, RawImage, RawLabels, class_name, turned
from mmfloat.datasets.labels import ANY_CLASS, UNSPLIT, LabelledData, LabelledImage
from mmfloat.media.names import stem

SUFFIXES = (".json",)
_SECTIONS = ("images", "annotations", "categories")


def read(folder: Folder, only_file: str | None) -> RawLabels:
    raw = RawLabels("coco", lists_all_images=True)
    documents = {}
    for path in [only_file] if only_file else folder.files[".json"]:
        content = Path(path).read_bytes()
        if not (only_file or b'"annotations"' in content or b'"images"' in content or split_named_by(stem(path))):
            continue
        if (document := raw.parse_json(path, content)) is None:
            continue
        if isinstance(document, dict) and all(isinstance(document.get(key), list) for key in _SECTIONS):
            documents[path] = document
        elif only_file:
            raw.error("unreadable_labels", path, f"a COCO file needs the lists {', '.join(_SECTIONS)}")
        elif isinstance(document, dict) and "images" in document:
            raw.warn("file_skipped", path, f"it lacks one of the lists {', '.join(_SECTIONS)}, and was not read")

    for path, split in splits_of_files(folder, list(documents)).items():
        if split == "test" and not (only_file or documents[path]["annotations"]):
            raw.warn("file_skipped", path, "it has no annotations, so it was taken for an unlabelled test set")
            continue
        with raw.reading_entries(path):
            _read_document(raw, path, documents.pop(path), split)
    return raw


def plain_id(value: Any) -> int | str:
    """Some tools write the same id as 7 in one place and as "7" or 7.0 in another."""
    if isinstance(value, str):
        return int(value) if value.isdecimal() else value
    return int(value)


def _in_order(ids: Iterable[int | str]) -> list[int | str]:
    return sorted(ids, key=lambda key: (isinstance(key, str), key))


def _read_categories(raw: RawLabels, path: str, document: dict) -> dict[int | str, str | None]:
    used = {plain_id(annotation["category_id"]) for annotation in document["annotations"]}
    names: dict[int | str, str | None] = {}
    for category in document["categories"]:
        key, name = plain_id(category["id"]), class_name(str(category["name"]))
        if category["name"] in (None, ""):
            raw.error("unknown_class", path, f"category {key} has no name")
        if names.get(key, name) != name:
            raw.error("duplicate_id", path, f"category id {key} stands for both '{names[key]}' and '{name}'")
        # Roboflow lists the project itself as an unused category 0, the parent of the real ones.
        is_parent = key == 0 and key not in used and category.get("supercategory") == "none"
        if not (is_parent and any(other.get("supercategory") == name for other in document["categories"])):
            names[key] = name
    ids = _in_order(names)
    return dict(zip(ids, raw.declare([names[key] for key in ids]), strict=True))


def _read_document(raw: RawLabels, path: str, document: dict, split: str | None) -> None:
    names = _read_categories(raw, path, document)
    raw.category_names.setdefault(split, names)
    images: dict[int | str, RawImage] = {}
    for entry in document["images"]:
        key = plain_id(entry["id"])
        if key in images:
            raw.error("duplicate_id", path, f"image id {key} is used twice; give each image its own")
        size = int(float(entry.get("width") or 0)), int(float(entry.get("height") or 0))
        images[key] = RawImage(str(entry["file_name"]), path, split, size if min(size) > 0 else None, key)
        # Label Studio writes a local file as a URL.
        images[key].other_reference = unquote(images[key].reference.rpartition("?d=")[2])

    for position, annotation in enumerate(document["annotations"], 1):
        place = f"annotation {annotation.get('id', position)}"
        image_id, category = plain_id(annotation["image_id"]), plain_id(annotation["category_id"])
        if image_id not in images:
            raw.error("unknown_image", path, f"its image_id {image_id} matches no image in this file", place)
        elif category not in names:
            raw.error("unknown_class", path, f"its category_id {category} is not among the categories", place)
        else:
            try:
                x, y, width, height = map(float, annotation["bbox"])
                attributes = annotation.get("attributes")
                degrees = float(attributes.get("rotation") or 0) if isinstance(attributes, dict) else 0
            except (KeyError, TypeError, ValueError):
                raw.error("bad_number", path, f"bbox must be four numbers, not {annotation.get('bbox')!r}", place)
                continue
            is_crowd = annotation.get("iscrowd") in (1, "1")
            if is_crowd and isinstance(annotation.get("segmentation"), dict):
                # CVAT, which gives each shape 'occluded', marks every mask as a crowd, since that is how COCO has them.
                is_crowd = not (isinstance(attributes, dict) and "occluded" in attributes)
                if is_crowd:
                    message = "this mask has iscrowd 1, so it is a region to ignore; if it is one object, set that to 0"
                    raw.warn("crowd_mask", path, message, place)
            ignored = is_crowd or annotation.get("ignore") in (1, "1")
            images[image_id].add(turned((x, y, x + width, y + height), degrees), names[category], place, ignored)
    # In order of id, which is how COCO breaks ties between equal scores.
    raw.images += [images[key] for key in _in_order(images)]


def write_file(path: Path, classes: Sequence[str], images: Sequence[LabelledImage], names: Sequence[str]) -> None:
    """`names` gives each image's `file_name`."""
    categories = [{"id": number, "name": name} for number, name in enumerate(classes, 1)]
    if any((image.labels == ANY_CLASS).any() for image in images):
        categories.insert(0, {"id": ANY_CLASS + 1, "name": IGNORE_NAME})
    entries: list[dict] = []
    annotations: list[dict] = []
    for number, (image, name) in enumerate(zip(images, names, strict=True), 1):
        entries.append({"id": number, "file_name": name, "width": image.width, "height": image.height})
        rows = zip(image.boxes.tolist(), image.labels.tolist(), image.ignored.tolist(), strict=True)
        for (x1, y1, x2, y2), label, ignored in rows:
            box = [round(value, 6) for value in (x1, y1, x2 - x1, y2 - y1)]
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": number,
                    "category_id": label + 1,
                    "bbox": box,
                    "area": round(box[2] * box[3], 6),
                    "segmentation": [],
                    "iscrowd": int(ignored),
                }
            )
    document = {"images": entries, "annotations": annotations, "categories": categories}
    path.write_text(json.dumps(document), encoding="utf-8")


def write(data: LabelledData, out: Path) -> None:
    (out / "annotations").mkdir()
    for split, copies in copy_images(data, lambda split: out / "images" / ("" if split == UNSPLIT else split)).items():
        name = f"instances_{split}"  # by which CVAT knows the file
        write_file(
            out / "annotations" / f"{name}.json", data.classes, data.splits[split], [copy.name for _, copy in copies]
        )
