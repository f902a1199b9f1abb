"""YOLO text: one file per image, with rows of a class id and a box's centre and size, or a polygon, in fractions."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import yaml

from mmfloat.datasets.folder import Folder, stem
from mmfloat.datasets.formats import yolo_settings
from mmfloat.datasets.formats.layout import copy_images, number
from mmfloat.datasets.formats.raw import Box, RawImage, RawLabels
from mmfloat.datasets.formats.text_rows import label_files, rows_of
from mmfloat.datasets.labels import ANY_CLASS, UNSPLIT, LabelledData
from mmfloat.ops.boxes import centres, sides

SUFFIXES = yolo_settings.SUFFIXES
# YOLO has no ignore regions, so they go beside the labels in files that other tools do not read.
IGNORE_SUFFIX = ".ignore"
# A fraction may overshoot a little; beyond this it is a pixel value.
LARGEST_FRACTION = 1.5


def _box(values: list[float]) -> Box:
    if max(values, default=0) > LARGEST_FRACTION:
        raise ValueError(f"{max(values):g} looks like pixels; YOLO values are fractions of the image's sides")
    if len(values) == 4:
        x, y, width, height = values
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    if len(values) < 6 or len(values) % 2:
        raise ValueError(f"a row is a class id and 4 numbers, or a polygon's x y pairs, not {len(values)} numbers")
    points = np.reshape(values, (-1, 2))  # NumPy, whose minimum does not pass over a NaN
    return (*points.min(0).tolist(), *points.max(0).tolist())


def _read_rows(
    raw: RawLabels, image: RawImage, path: str, listed: tuple[str, yolo_settings.Names] | None, has_keypoints: bool
) -> None:
    is_ignore_file = path.endswith(IGNORE_SUFFIX)
    for line, fields in rows_of(raw, path):
        try:
            key, *values = map(float, fields[:5] if has_keypoints else fields)
        except ValueError:
            raw.error("bad_number", path, f"a row must be all numbers, not '{' '.join(fields)[:80]}'", line)
            continue
        try:
            box = _box(values)
        except ValueError as error:
            raw.error("bad_number", path, str(error), line)
            continue
        if is_ignore_file and key == ANY_CLASS:
            image.add(box, None, line)
        elif not (key.is_integer() and key >= 0):
            raw.error("unknown_class", path, f"the class id {key:g} is not a whole number from 0", line)
        elif listed is None:
            image.add(box, f"class_{int(key)}", line, is_ignore_file)
        elif key in listed[1]:
            image.add(box, listed[1][int(key)], line, is_ignore_file)
        else:
            message = (
                f"the class id {key:g} is out of range: {listed[0]} names ids {min(listed[1])} to {max(listed[1])}"
            )
            raw.error("unknown_class", path, message, line)


def read(folder: Folder, only_file: str | None) -> RawLabels:
    raw = RawLabels("yolo", in_fractions=True)
    if not (paths := label_files(folder, "yolo")):
        return raw
    settings = yolo_settings.read_settings(raw, folder, only_file)
    names_for, ignore_files = cache(settings.names_for), set(folder.files[IGNORE_SUFFIX])
    for path in paths:
        image = RawImage(stem(path), path)
        raw.images.append(image)
        beside = os.path.splitext(path)[0] + IGNORE_SUFFIX
        for file in (path, beside) if beside in ignore_files else (path,):
            _read_rows(raw, image, file, names_for(os.path.dirname(path)), settings.has_keypoints)
    if len(settings.name_lists) == 1:
        raw.category_names[None] = dict(next(iter(settings.name_lists.values()))[1].items())
    return raw


def write(data: LabelledData, out: Path) -> None:
    def subfolder(split: str) -> str:
        return "" if split == UNSPLIT else split

    for split, copies in copy_images(data, lambda split: out / "images" / subfolder(split)).items():
        labels = out / "labels" / subfolder(split)
        labels.mkdir(parents=True, exist_ok=True)
        for image, copy in copies:
            values = np.hstack([centres(image.boxes), sides(image.boxes)]) / ([image.width, image.height] * 2)
            rows = np.array(
                [
                    f"{key} {' '.join(number(x, 10) for x in box)}\n"
                    for key, box in zip(image.labels, values.tolist(), strict=True)
                ],
                str,
            )
            (labels / f"{copy.stem}.txt").write_text("".join(rows[~image.ignored]), encoding="utf-8")
            if image.ignored.any():
                (labels / f"{copy.stem}{IGNORE_SUFFIX}").write_text("".join(rows[image.ignored]), encoding="utf-8")
    folders = {split: f"images/{split}" for split in data.splits if split != UNSPLIT}
    text = yaml.safe_dump({**folders, "names": dict(enumerate(data.classes))}, allow_unicode=True, sort_keys=False)
    (out / "data.yaml").write_text(text, encoding="utf-8")
