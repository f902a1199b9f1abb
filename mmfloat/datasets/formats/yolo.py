"""YOLO text: one file per image, with rows of a class id and a box's centre and size, or a polygon, in fractions."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from mmfloat.datasets.formats import split_lists, yolo_settings
from mmfloat.datasets.formats.folder import Folder
from mmfloat.datasets.formats.layout import copy_images, number
from mmfloat.datasets.formats.raw import LARGEST_FRACTION, Box, RawImage, RawLabels, around
from mmfloat.datasets.formats.text_rows import label_files, rows_of
from mmfloat.datasets.formats.yolo_settings import NameList
from mmfloat.datasets.labels import ANY_CLASS, UNSPLIT, LabelledData, Problem
from mmfloat.media.names import stem
from mmfloat.media.numbers import decimal
from mmfloat.ops.boxes import centres, sides

SUFFIXES = yolo_settings.SUFFIXES
# YOLO has no ignore regions, so they go beside the labels in files that other tools do not read.
IGNORE_SUFFIX = ".ignore"
UNNAMED, MAX_UNNAMED = "class_", 1000
ORIENTED_BOX_VALUES = 8


class LongRow(NamedTuple):
    path: str
    line: int
    values: int
    looks_tracked: bool


def _box(values: list[float]) -> Box:
    if max(values, default=0) > LARGEST_FRACTION:
        raise ValueError(f"{max(values):g} looks like pixels; YOLO values are fractions of the image's sides")
    if len(values) == 4:
        x, y, width, height = values
        return x - width / 2, y - height / 2, x + width / 2, y + height / 2
    if len(values) < 6 or len(values) % 2:
        raise ValueError(f"a row is a class id and 4 numbers, or a polygon's x y pairs, not {len(values)} numbers")
    return around(values)


def _ends_in_score_and_track(values: list[float]) -> bool:
    return len(values) > 5 and 0 < values[-2] <= 1 and values[-1] >= -1 and values[-1].is_integer()


def _read_rows(raw: RawLabels, image: RawImage, path: str, listed: NameList, has_keypoints: bool) -> Iterator[LongRow]:
    """Yields the rows that have more than a box."""
    (source, names), is_ignore_file = listed, path.endswith(IGNORE_SUFFIX)
    for line, fields in rows_of(raw, path):
        try:
            key, *values = map(decimal, fields[:5] if has_keypoints else fields)
        except ValueError:
            raw.error("bad_number", path, f"a row must be all numbers, not '{' '.join(fields)[:80]}'", line)
            continue
        if len(values) > 4:
            yield LongRow(path, line, len(values), _ends_in_score_and_track(values))
        try:
            box = _box(values)
        except ValueError as error:
            raw.error("bad_number", path, str(error), line)
            continue
        if is_ignore_file and key == ANY_CLASS:
            image.add(box, None, line)
        elif not (key.is_integer() and key >= 0):
            raw.error("unknown_class", path, f"the class id {key:g} is not a whole number from 0", line)
        elif key in names:
            image.add(box, names[int(key)], line, is_ignore_file)
        else:
            message = f"the class id {key:g} is out of range: {source} has ids {min(names)} to {max(names)}"
            raw.error("unknown_class", path, message, line)


def _within_splits(raw: RawLabels, folder: Folder, paths: list[str], source: str) -> list[str]:
    """The label files of the images that a data.yaml names, and any beside them whose image is missing."""
    images = {path: folder.index.find(stem(path), path, folder.split_of_folder(path)) for path in paths}
    listed = {path for path, found in images.items() if any(image in raw.listed_splits for image in found)}
    folders = set(map(os.path.dirname, listed))
    kept = [path for path in paths if path in listed or (not images[path] and os.path.dirname(path) in folders)]
    for place, count in Counter(map(os.path.dirname, sorted(set(paths) - set(kept)))).items():
        raw.warn("not_in_a_split", place, f"{count} label files were left out, since no split of {source} has them")
    return kept


def read(folder: Folder, only_file: str | None) -> RawLabels:
    raw = RawLabels("yolo", in_fractions=True)
    if not (paths := label_files(folder, "yolo")):
        return raw
    stated = yolo_settings.read_yaml(raw, folder, only_file)
    if stated.path and stated.is_complete:
        paths = _within_splits(raw, folder, paths, stated.path)
    elif not raw.listed_splits:
        split_lists.read_lists(raw, folder)
    lists = yolo_settings.read_names(raw, folder, stated, bool(only_file), set(map(os.path.dirname, paths)))
    count = min(stated.class_count or MAX_UNNAMED, MAX_UNNAMED)
    unnamed: NameList = stated.path or "a set without class names", {key: f"{UNNAMED}{key}" for key in range(count)}

    ignore_files = set(folder.files[IGNORE_SUFFIX])
    long_rows: list[LongRow] = []
    for path in paths:
        image = RawImage(stem(path), path)
        raw.images.append(image)
        beside = os.path.splitext(path)[0] + IGNORE_SUFFIX
        for file in (path, beside) if beside in ignore_files else (path,):
            long_rows += _read_rows(raw, image, file, lists.get(os.path.dirname(path), unnamed), stated.has_keypoints)
    # One outline may end on the image's edge, but not all of them.
    if long_rows and all(row.looks_tracked for row in long_rows):
        message = "its rows end in a score and a track id, so they are a tracker's output; remove those two columns"
        raw.problems.insert(0, Problem("error", "tracker_output", long_rows[0].path, message, long_rows[0].line))
    elif polygons := sum(row.values != ORIENTED_BOX_VALUES for row in long_rows):
        raw.warn(
            "polygons", folder.root, f"{polygons} rows of more than 5 values were read as polygons, by their boxes"
        )
    if not lists:
        # Unused ids keep their places, so that a converted copy has the same ones.
        used = {name for image in raw.images for name in image.names}
        last = max((key for key, name in unnamed[1].items() if name in used), default=-1)
        raw.classes, raw.names_are_made_up = [f"{UNNAMED}{key}" for key in range(last + 1)], True
    elif len({source for source, _ in lists.values()}) == 1:
        raw.category_names[None] = dict(next(iter(lists.values()))[1].items())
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
    # Ultralytics insists on both. mmfloat reads one folder under both names as not yet split.
    stand_in = next(iter(folders.values()), "images")
    folders = {"train": stand_in, "val": folders.get("train", stand_in)} | folders
    text = yaml.safe_dump({**folders, "names": dict(enumerate(data.classes))}, allow_unicode=True, sort_keys=False)
    (out / "data.yaml").write_text(text, encoding="utf-8")
