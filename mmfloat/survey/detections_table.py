"""Detections from the user's table, in place of a detector's."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from mmfloat.errors import UserError
from mmfloat.inference.result_tables import BOX_SLACK, DetectionsTable, detections_of, images_beside
from mmfloat.survey.photo import Photo
from mmfloat.survey.photo_table import named_photos, rows_with_photos


def with_detections(path: Path, photos: Sequence[Photo]) -> tuple[list[Photo], list[str]]:
    """The photos with their detections, followed by those that only the file knows; and the classes."""
    detections = DetectionsTable(path)
    missing: dict[str, Photo] = {}
    rows, (unsearched, searched_sizes) = defaultdict(list), _searches(path, photos)
    for line, row, photo in rows_with_photos(detections.table, photos, one_row_each=False):
        if not detections.has_box(row):
            continue
        if photo is None and re.search(r"\.\w+#\d+$", row["image"]):  # a frame of a video, which is not surveyed
            continue
        if photo is None and not PurePosixPath(row["image"]).suffix:
            raise UserError(f"{path}:{line}: '{row['image']}' is not a photo's name. Remove this row.")
        found = detections.found(line, row)
        x1, y1, x2, y2 = box = found[:4]
        if photo and photo.searched and searched_sizes.get(photo, photo.size_wh) != photo.size_wh:
            across, down = _to_photos_pixels(photo, searched_sizes[photo], f"{path}:{line}")
            x1, y1, x2, y2 = box = x1 * across, y1 * down, x2 * across, y2 * down
        photo = photo or missing.setdefault(row["image"], Photo(row["image"], problem="the photo was not found"))
        width, height = photo.size_wh
        outside = width and (min(x1, y1) < -BOX_SLACK or x2 > width + BOX_SLACK or y2 > height + BOX_SLACK)
        if x2 < x1 or y2 < y1 or outside:
            raise UserError(f"{path}:{line}: {box} is no box in the pixels of {photo.name}, which is {width}x{height}.")
        rows[photo].append(found._replace(x1=x1, y1=y1, x2=x2, y2=y2))
    if rows and max(max(row[:4]) for values in rows.values() for row in values) <= 1:
        raise UserError(f"{path}: its boxes are fractions of the photos. Give them in pixels.")

    def completed(photo: Photo) -> Photo:
        if photo in rows:
            return replace(photo, detections=detections_of(rows[photo]))
        return replace(photo, searched=False, problem=unsearched[photo]) if photo in unsearched else photo

    return list(map(completed, [*photos, *missing.values()])), detections.classes


def _searches(path: Path, photos: Sequence[Photo]) -> tuple[dict[Photo, str], dict[Photo, tuple[float, float]]]:
    """As `mmfloat detect` wrote it: why photos were not searched, and at what size the others were."""
    if not (table := images_beside(path)):
        return {}, {}
    rows = {photo: (line, row) for line, row, photo in named_photos(table, photos) if photo}
    absent = f"it is not in {table.path.name}, so it was not searched"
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
