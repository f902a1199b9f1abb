"""Any tool's detections, from a COCO results file."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np

from mmfloat.datasets.formats.coco import plain_id
from mmfloat.datasets.labels import LabelledData
from mmfloat.errors import UserError
from mmfloat.ops.detections import Detections


def read_predictions(path: Path, data: LabelledData, split: str) -> list[Detections]:
    """One `Detections` for each of the split's images."""
    try:
        entries = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is not valid JSON ({error}).") from error
    entries = entries.get("annotations") if isinstance(entries, dict) else entries
    if not isinstance(entries, list):
        raise UserError(f"{path} must hold a list of detections with image_id, category_id, bbox and score.")

    images, names = data.split(split), data.category_names[split]
    index_of = {image.source_id: index for index, image in enumerate(images)}
    label_of = {key: None if name is None else data.classes.index(name) for key, name in names.items()}
    rows: dict[int, list[tuple]] = defaultdict(list)
    for number, entry in enumerate(entries, 1):
        try:
            image, category = plain_id(entry["image_id"]), plain_id(entry["category_id"])
            x, y, width, height = map(float, entry["bbox"])
            score = float(entry["score"])
        except (KeyError, TypeError, ValueError) as error:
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
    tables = (np.array(rows[index]).reshape(-1, 6) for index in range(len(images)))
    return [Detections(table[:, :4], table[:, 4], table[:, 5].astype(np.int64)) for table in tables]
