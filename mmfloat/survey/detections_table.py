"""Detections from the user's table, in place of a detector's."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
import shapely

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
from mmfloat.survey.photo import Photo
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
    rows, (unsearched, searched_sizes) = defaultdict(list), _searches(path.with_name(IMAGES), photos)
    for line, row, photo in table.rows_with_photos(photos, one_row_each=False):
        is_region = row.get("ignore", "").lower() in YES or fold(row.get("class", "")) == IGNORE_NAME
        if is_region or not any(row[column] for column in shape):
            continue
        if photo is None and re.search(r"\.\w+#\d+$", row["image"]):  # a frame of a video, which is not surveyed
            continue
        if photo is None and not PurePosixPath(row["image"]).suffix:
            raise UserError(f"{path}:{line}: '{row['image']}' is not a photo's name. Remove this row.")
        x1, y1, x2, y2 = box = SHAPES[shape](*(table.number(line, row, column) for column in shape))
        if photo and photo.searched and searched_sizes.get(photo, photo.size_wh) != photo.size_wh:
            across, down = _to_photos_pixels(photo, searched_sizes[photo], f"{path}:{line}")
            x1, y1, x2, y2 = box = x1 * across, y1 * down, x2 * across, y2 * down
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

    def completed(photo: Photo) -> Photo:
        if photo in rows:
            values = np.array(rows[photo])
            found = Detections(values[:, :4], values[:, 4], values[:, 5].astype(np.int64))
            return replace(photo, detections=_of_best_class(found))
        return replace(photo, searched=False, problem=unsearched[photo]) if photo in unsearched else photo

    return list(map(completed, [*photos, *missing.values()])), [name for _, name in classes.values()]


def _of_best_class(found: Detections) -> Detections:
    """Many tools write a box once for each class that it may have. Boxes of one class may be a crowd, and stay."""
    if not np.ptp(found.labels):
        return found
    ranks, shapes = np.argsort(np.argsort(-found.scores, kind="stable")), shapely.box(*found.boxes.T)
    ours, theirs = shapely.STRtree(shapes).query(shapes)
    is_beaten = (found.labels[ours] != found.labels[theirs]) & (ranks[ours] > ranks[theirs])
    is_beaten &= iou(found.boxes[ours], found.boxes[theirs]) > SAME_OBJECT_IOU
    return found[np.setdiff1d(np.arange(len(found)), ours[is_beaten])]


def _searches(path: Path, photos: Sequence[Photo]) -> tuple[dict[Photo, str], dict[Photo, tuple[float, float]]]:
    """As `mmfloat detect` wrote it: why photos were not searched, and at what size the others were."""
    names = {name: name for name in ("image", "width", "height", "tiles", "problem")}
    try:
        table = PhotoTable.read(
            path, lambda cells: found if len(found := named_columns(cells, names)) == len(names) else None, ""
        )
    except UserError:  # none, or some other file of that name
        return {}, {}
    meant = table.photos_named(photos)
    rows = {photo: (line, row) for line, row in table.rows if (photo := meant[row["image"]])}
    absent = f"it is not in {path.name}, so it was not searched"
    problems = {photo: rows[photo][1]["problem"] if photo in rows else absent for photo in photos if photo.searched}
    sizes = {
        photo: (table.number(line, row, "width"), table.number(line, row, "height"))
        for photo, (line, row) in rows.items()
        if row["width"] and row["height"]
    }
    return {photo: problem for photo, problem in problems.items() if problem}, sizes


def _to_photos_pixels(photo: Photo, searched_wh: tuple[float, float], where: str) -> tuple[float, float]:
    """The factors across and down, for boxes that were found in a resized copy."""
    across, down = (own / max(searched, 1) for own, searched in zip(photo.size_wh, searched_wh, strict=True))
    if not math.isclose(across, down, rel_tol=0.01):
        sizes = "{:g}x{:g}, but it is {}x{}".format(*searched_wh, *photo.size_wh)
        raise UserError(f"{where}: {photo.name} was searched at {sizes}. Give the photos that were searched.")
    return across, down
