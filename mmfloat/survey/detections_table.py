"""Detections from the user's table, in place of a detector's."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np

from mmfloat.datasets.formats.raw import IGNORE_NAME, YES
from mmfloat.datasets.formats.table import DEFAULT_CLASS
from mmfloat.datasets.formats.table_columns import SHAPES, box_columns, box_shape
from mmfloat.errors import UserError
from mmfloat.inference.outputs import IMAGES
from mmfloat.media.names import fold
from mmfloat.media.table_reading import named_columns
from mmfloat.media.tables import from_text
from mmfloat.ops.boxes import iou
from mmfloat.ops.detections import Detections
from mmfloat.ops.nms import SAME_OBJECT_IOU
from mmfloat.survey.photo import MAX_DETECTIONS_PER_PHOTO, Photo
from mmfloat.survey.photo_table import PhotoTable

# Rounding may put a box this far outside its photo, in pixels.
BOX_SLACK = 2


def with_detections(path: Path, photos: Sequence[Photo]) -> tuple[list[Photo], list[str]]:
    """The photos with their detections, followed by those that only the file knows; and the classes."""
    table = PhotoTable.read(path, box_columns, "image, class, score, x1, y1, x2, y2")
    if not (shape := box_shape(table.header)):
        raise UserError(
            f"{path}: the columns {table.header.cells} do not say where a box is. Name them x1, y1, x2, y2."
        )
    classes: dict[str, tuple[int, str]] = {}
    missing: dict[str, Photo] = {}
    rows = defaultdict(list)
    for line, row, photo in table.rows_with_photos(photos, one_row_each=False):
        is_region = row.get("ignore", "").lower() in YES or fold(row.get("class", "")) == IGNORE_NAME
        if is_region or not any(row[column] for column in shape):
            continue
        if photo is None and not PurePosixPath(row["image"]).suffix:
            raise UserError(f"{path}:{line}: '{row['image']}' is not a photo's name. Remove this row.")
        x1, y1, x2, y2 = box = SHAPES[shape](*(table.number(line, row, column) for column in shape))
        photo = photo or missing.setdefault(row["image"], Photo(row["image"], problem="the photo was not found"))
        width, height = photo.size_wh
        outside = width and (min(x1, y1) < -BOX_SLACK or x2 > width + BOX_SLACK or y2 > height + BOX_SLACK)
        if x2 < x1 or y2 < y1 or outside:
            raise UserError(f"{path}:{line}: {box} is no box in the pixels of {photo.name}, which is {width}x{height}.")
        name = from_text(row.get("class") or DEFAULT_CLASS)
        label = classes.setdefault(fold(name), (len(classes), name))[0]
        rows[photo].append((*box, table.number(line, row, "score") if row.get("score") else 1.0, label))
    if rows and max(max(row[:4]) for values in rows.values() for row in values) <= 1:
        raise UserError(f"{path}: its boxes are fractions of the photos. Give them in pixels.")

    unsearched = _unsearched(path.with_name(IMAGES), photos)

    def completed(photo: Photo) -> Photo:
        if photo in rows:
            values = np.array(rows[photo])
            found = Detections(values[:, :4], values[:, 4], values[:, 5].astype(np.int64))
            return replace(photo, detections=_of_best_class(found))
        return replace(photo, searched=False, problem=unsearched[photo]) if photo in unsearched else photo

    return list(map(completed, [*photos, *missing.values()])), [name for _, name in classes.values()]


def _of_best_class(found: Detections) -> Detections:
    """Many tools write a box once for each class that it may have. Boxes of one class may be a crowd, and stay."""
    if not np.ptp(found.labels) or len(found) > MAX_DETECTIONS_PER_PHOTO:
        return found
    ranks = np.argsort(np.argsort(-found.scores, kind="stable"))
    rivals = (found.labels[:, None] != found.labels) & (ranks[:, None] > ranks)
    return found[~(rivals & (iou(found.boxes[:, None], found.boxes) > SAME_OBJECT_IOU)).any(1)]


def _unsearched(path: Path, photos: Sequence[Photo]) -> dict[Photo, str]:
    """Those that `mmfloat detect` skipped or never reached, which must not count as clean water, and why."""
    names = {"image": "image", "tiles": "tiles", "problem": "problem"}
    try:
        table = PhotoTable.read(
            path, lambda cells: found if len(found := named_columns(cells, names)) == 3 else None, ""
        )
    except UserError:  # none, or some other file of that name
        return {}
    meant = table.photos_named(photos)
    stated = {meant[row["image"]]: row["problem"] for _, row in table.rows}
    absent = f"it is not in {path.name}, so it was not searched"
    return {photo: problem for photo in photos if photo.searched and (problem := stated.get(photo, absent))}
