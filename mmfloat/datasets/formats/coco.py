"""COCO JSON: one file per split, with boxes as (x, y, width, height)."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmfloat.datasets.folder import Folder, split_named_by, stem
from mmfloat.datasets.formats.raw import RawImage, RawLabels
from mmfloat.datasets.labels import ANY_CLASS, LabelledImage

# The category that SeaDronesSee and COCO copies of VisDrone give to regions that are not to be scored.
IGNORE_CATEGORY = "ignored"
_IGNORE_NAME = re.compile(r"ignored?([-_ ]regions?)?", re.IGNORECASE)
_SECTIONS = ("images", "annotations", "categories")


def read(folder: Folder, only_file: str | None) -> RawLabels:
    raw = RawLabels("coco")
    documents = {}
    for path in [only_file] if only_file else folder.files[".json"]:
        named = split_named_by(stem(path)) or (None if only_file else folder.split_of_folder(path))
        content = Path(path).read_bytes()
        if not (only_file or b'"annotations"' in content or b'"images"' in content or named):
            continue
        try:
            document = json.loads(content)
        except ValueError as error:
            raw.error("unreadable_labels", path, f"this is not valid JSON ({error}); export it again")
            continue
        if isinstance(document, dict) and all(isinstance(document.get(key), list) for key in _SECTIONS):
            documents[path] = (named, document)
        elif only_file:
            raw.error("unreadable_labels", path, f"a COCO file needs the lists {', '.join(_SECTIONS)}")

    any_named = any(named for named, _ in documents.values())
    # The training file goes first, since its order of classes becomes the model's.
    for path, (named, document) in sorted(documents.items(), key=lambda item: item[1][0] != "train"):
        try:
            _read_document(raw, path, document, named or (stem(path) if any_named else None))
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raw.error("unreadable_labels", path, f"an entry lacks a field or has one of the wrong kind ({error!r})")
    return raw


def plain_id(value: Any) -> int | str:
    """Some tools write the same id as 7 in one place and as "7" or 7.0 in another."""
    if isinstance(value, str):
        return int(value) if value.isdecimal() else value
    return int(value)


def _read_categories(raw: RawLabels, path: str, document: dict) -> dict[int | str, str | None]:
    used = {plain_id(annotation["category_id"]) for annotation in document["annotations"]}
    names: dict[int | str, str | None] = {}
    for category in document["categories"]:
        key, name = plain_id(category["id"]), str(category["name"]).strip()
        if names.get(key, name) != name:
            raw.error("duplicate_id", path, f"category id {key} stands for both '{names[key]}' and '{name}'")
        # Roboflow lists the project itself as an unused category 0, the parent of the real ones.
        is_parent = key == 0 and key not in used and category.get("supercategory") == "none"
        if not (is_parent and any(other.get("supercategory") == name for other in document["categories"])):
            names[key] = None if _IGNORE_NAME.fullmatch(name) else name
    ordered = [names[key] for key in sorted(names, key=lambda key: (isinstance(key, str), key))]
    raw.classes = list(dict.fromkeys(raw.classes + [name for name in ordered if name is not None]))
    return names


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
            except (KeyError, TypeError, ValueError):
                raw.error("bad_number", path, f"bbox must be four numbers, not {annotation.get('bbox')!r}", place)
                continue
            ignored = any(annotation.get(flag) in (1, "1") for flag in ("iscrowd", "ignore"))
            images[image_id].add((x, y, x + width, y + height), names[category], place, ignored)
    raw.images += images.values()


def write_file(path: Path, classes: Sequence[str], images: Sequence[LabelledImage], names: Sequence[str]) -> None:
    """`names` gives each image's `file_name`."""
    categories = [{"id": number, "name": name} for number, name in enumerate(classes, 1)]
    if any((image.labels == ANY_CLASS).any() for image in images):
        categories.insert(0, {"id": ANY_CLASS + 1, "name": IGNORE_CATEGORY})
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
                    "iscrowd": int(ignored),
                }
            )
    document = {"images": entries, "annotations": annotations, "categories": categories}
    path.write_text(json.dumps(document), encoding="utf-8")
