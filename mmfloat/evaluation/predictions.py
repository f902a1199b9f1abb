"""Any tool's detections, from a COCO results file."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np

from mmfloat.datasets.formats.coco import plain_id
from mmfloat.datasets.formats.raw import LARGEST_FRACTION
from mmfloat.datasets.labels import LabelledData, LabelledImage
from mmfloat.errors import UserError
from mmfloat.media.names import NameIndex, stem
from mmfloat.ops.detections import Detections

Names = dict[int | str, str | None]


def _ids_by_file_name(entries: list, data: LabelledData, images: list[LabelledImage]) -> dict[int | str | None, int]:
    """Labels without ids: tools then write an image's name, or its stem as a number. Shared names match nothing."""
    place = {image.path: index for index, image in enumerate(images)}
    names = NameIndex(place, str(data.root))
    numbered: dict[int | str, str] = {
        number: stem(path) for path in place if isinstance(number := plain_id(stem(path)), int)
    }
    ids = [entry.get("image_id") for entry in entries if isinstance(entry, dict)]
    keys = {plain_id(each) for each in ids if isinstance(each, str | int)}
    found = {key: names.matching(numbered.get(key, str(key))) for key in keys}
    return {key: place[paths[0]] for key, paths in found.items() if len(paths) == 1}


def _numbered_as_in(entries: list, path: Path, data: LabelledData, names: Names) -> Names:
    """Labels without category ids: tools count their classes from 0 or from 1, which the ids in use must settle."""
    used = {str(entry.get("category_id")) for entry in entries if isinstance(entry, dict)}
    numberings: list[Names] = [{int(key) + first: name for key, name in names.items()} for first in (0, 1)]
    fitting = [numbering for numbering in numberings if used <= set(map(str, numbering))]
    if used and (len(fitting) != 1 or not (data.declares_classes or len(names) == 1)):
        raise UserError(
            f"{data.format} labels have no category ids, so the ids {sorted(used)} in {path} could mean several "
            "things. Give COCO labels with the same ids as --data; 'mmfloat data convert --to coco' writes them."
        )
    return fitting[0]


def read_predictions(path: Path, data: LabelledData, split: str) -> list[Detections]:
    """One `Detections` for each of the split's images."""
    try:
        entries = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON ({error}).") from error
    entries = entries.get("annotations") if isinstance(entries, dict) else entries
    if not isinstance(entries, list):
        raise UserError(f"{path} must hold a list of detections with image_id, category_id, bbox and score.")

    images, names = data.split(split), data.category_names.get(split, {})
    index_of = {image.source_id: index for index, image in enumerate(images)}
    if data.format != "coco":
        index_of, names = _ids_by_file_name(entries, data, images), _numbered_as_in(entries, path, data, names)
    elif len(index_of) < len(images):
        raise UserError(f"The label files in {data.root} reuse image ids. Give the one that {path} is for as --data.")
    label_of = {key: None if name is None else data.classes.index(name) for key, name in names.items()}
    rows: dict[int, list[tuple]] = defaultdict(list)
    for number, entry in enumerate(entries, 1):
        try:
            image, category = plain_id(entry["image_id"]), plain_id(entry["category_id"])
            x, y, width, height = map(float, entry["bbox"])
            score = float(entry["score"])
        except (KeyError, TypeError, ValueError, OverflowError) as error:
            raise UserError(
                f"{path}: detection {number} needs an image_id, a category_id, a bbox of four numbers and a score."
            ) from error
        if image not in index_of:
            raise UserError(
                f"{path}: detection {number} has the image_id {image!r}, which is not in split '{split}' of "
                f"{data.root}. Give the labels, and the --split, that these detections were made for."
            )
        if category not in label_of:
            raise UserError(f"{path}: detection {number} has the category_id {category!r}; the labels have {names}.")
        if not (0 <= score <= 1 and width >= 0 and height >= 0 and abs(x + y + width + height) < np.inf):
            raise UserError(
                f"{path}: detection {number} has the score {score} and the bbox {entry['bbox']}. "
                "Scores must be from 0 to 1, and boxes finite (x, y, width, height)."
            )
        if label_of[category] is not None:
            rows[index_of[image]].append((x, y, x + width, y + height, score, label_of[category]))
    if rows and all(max(row[:4]) <= LARGEST_FRACTION for found in rows.values() for row in found):
        raise UserError(f"{path}: every box lies within one pixel. COCO results are in pixels, not fractions.")
    tables = (np.array(rows[index]).reshape(-1, 6) for index in range(len(images)))
    return [Detections(table[:, :4], table[:, 4], table[:, 5].astype(np.int64)) for table in tables]
