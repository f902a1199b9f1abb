"""The user's tables: detections, and poses for cameras that record none."""

import csv
import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path, PurePosixPath, PureWindowsPath

import numpy as np
from dateutil import parser as dates

from mmfloat.datasets.formats.raw import IGNORE_NAME, YES, RawLabels
from mmfloat.datasets.formats.table import DEFAULT_CLASS, table_rows
from mmfloat.datasets.formats.table_header import IMAGE_NAMES, SHAPES, Header, box_columns, find_header, named_columns
from mmfloat.datasets.names import fold
from mmfloat.errors import UserError
from mmfloat.inference.outputs import IMAGES
from mmfloat.ops.detections import Detections
from mmfloat.survey.outputs import PHOTO_TABLE_EXTRAS
from mmfloat.survey.photo import POSE_FIELDS, Photo
from mmfloat.survey.tags import focal_from_35mm
from mmfloat.tables import from_text

_POSE_NAMES = {
    "image": IMAGE_NAMES + " name",
    "lat": "lat latitude gpslatitude",
    "lon": "lon longitude lng long gpslongitude",
    "height": "height heightm relativealtitude",
    "yaw": "yaw yawdeg heading gimbalyaw gimbalyawdegree",
    "pitch": "pitch pitchdeg gimbalpitch gimbalpitchdegree",
    "roll": "roll rolldeg gimbalroll gimbalrolldegree",
    "focal_px": "focalpx focallengthpx",
    "focal_35mm": "focal35mm focallength35mm focallengthin35mmformat",
    "fov": "fov hfov horizontalfov",
    "date": "date",
    "time": "time datetime datetimeoriginal timestamp",
}
_RANGES = {"lat": (-90, 90), "lon": (-180, 360), "height": (-1000, 5000), "pitch": (-180, 90)}
_RANGES |= {"fov": (1, 170), "focal_35mm": (1, 5000), "focal_px": (1, 10**6)}
_DAY_AND_MONTH = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d{2,4}\b")
# Rounding may put a box this far outside its photo, in pixels.
BOX_SLACK = 2


@dataclass(frozen=True)
class _Table:
    path: Path
    header: Header
    rows: list[tuple[int, dict[str, str]]]

    @classmethod
    def read(cls, path: Path, columns_of: Callable[[list[str]], dict[str, int] | None], example: str) -> "_Table":
        if path.is_dir():
            raise UserError(f"{path} is a folder. Give a CSV file with the columns {example}.")
        raw = RawLabels("csv")
        text = raw.read_text(str(path))
        header = find_header(text, columns_of)
        try:
            rows = list(table_rows(raw, str(path), header, text)) if header else []
        except csv.Error as error:
            raise UserError(f"{path} is not valid CSV ({error}). Check its quotes.") from error
        if raw.problems:
            raise UserError(str(raw.problems[0]))
        if header is None:
            raise UserError(f"{path}: no row names its columns, as in: {example}.")
        return cls(path, header, rows)

    def number(self, line: int, row: dict[str, str], column: str) -> float:
        try:
            if math.isfinite(value := self.header.number(row[column].rstrip("°").replace("\N{MINUS SIGN}", "-"))):
                return value
            raise ValueError("it is not finite")
        except ValueError as error:
            raise UserError(f"{self.path}:{line}: {column} must be a number, not '{row[column]}' ({error}).") from error


class _PhotoIndex:
    """Finds a photo by its name, whatever the letter case, with more or fewer folders before it."""

    def __init__(self, photos: Sequence[Photo]) -> None:
        self._exact = {photo.name: photo for photo in photos}
        self._by_stem = defaultdict(list)
        for photo in photos:
            self._by_stem[PurePosixPath(fold(photo.name)).stem].append(photo)

    def find(self, name: str, where: str) -> Photo | None:
        if name in self._exact:
            return self._exact[name]
        wanted = PurePosixPath(fold(name))

        def fits(photo: Photo) -> bool:
            # A whole path may be from before the photos were moved, but 'day2/a.jpg' is never day1's.
            own = PurePosixPath(fold(photo.name if PureWindowsPath(name).anchor else photo.path or photo.name))
            folders = zip(own.parent.parts[::-1], wanted.parent.parts[::-1], strict=False)
            return wanted.name in (own.name, own.stem) and all(a == b for a, b in folders)

        found = list(filter(fits, self._by_stem.get(wanted.stem) or self._by_stem.get(wanted.name) or []))
        if len(found) > 1:
            raise UserError(f"{where}: '{name}' could be {found[0].name} or {found[1].name}. Give its folder too.")
        return found[0] if found else None

    def claim(self, table: _Table, must_be_once: bool) -> Iterator[tuple[int, dict[str, str], Photo | None]]:
        """Each row with its photo. Two names for one photo would be namesakes from different folders."""
        names: dict[Photo, str] = {}
        for line, row in table.rows:
            name = row["image"] = from_text(row["image"])
            photo = self.find(name, f"{table.path}:{line}")
            if photo and photo in names and (must_be_once or fold(names[photo]) != fold(name)):
                raise UserError(
                    f"{table.path}:{line}: '{name}' and an earlier '{names[photo]}' both mean {photo.name}."
                )
            if photo:
                names[photo] = name
            yield line, row, photo
        if table.rows and not names:
            raise UserError(f"{table.path} names none of the photos; its first is '{table.rows[0][1]['image']}'.")


def read_detections(path: Path, photos: list[Photo]) -> list[str]:
    """Gives the photos their detections, adds those that only the file knows, and returns the classes."""
    table = _Table.read(path, box_columns, "image, class, score, x1, y1, x2, y2")
    if not (shape := table.header.shape):
        raise UserError(
            f"{path}: the columns {table.header.cells} do not say where a box is. Name them x1, y1, x2, y2."
        )
    index = _PhotoIndex(photos)
    classes: dict[str, tuple[int, str]] = {}
    missing: dict[str, Photo] = {}
    rows = defaultdict(list)
    for line, row, photo in index.claim(table, must_be_once=False):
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
    for photo, values in rows.items():
        array = np.array(values)
        photo.detections = Detections(array[:, :4], array[:, 4], array[:, 5].astype(np.int64))
    if path.with_name(IMAGES).is_file():
        _leave_out_unsearched(path.with_name(IMAGES), photos, index)
    photos += missing.values()
    return [name for _, name in classes.values()]


def _leave_out_unsearched(path: Path, photos: Sequence[Photo], index: _PhotoIndex) -> None:
    """A photo that `mmfloat detect` skipped or never reached must not count as clean water."""
    names = {"image": "image", "tiles": "tiles", "problem": "problem"}
    try:
        table = _Table.read(path, lambda cells: found if len(found := named_columns(cells, names)) == 3 else None, "")
    except UserError:  # some other file of that name
        return
    problems = {index.find(from_text(row["image"]), f"{path}:{line}"): row["problem"] for line, row in table.rows}
    for photo in photos:
        problem = problems.get(photo, f"it is not in {path.name}, so it was not searched")
        if problem and photo.searched and not len(photo.detections):
            photo.searched, photo.problem = False, problem


def _pose_columns(cells: list[str]) -> dict[str, int] | None:
    columns = named_columns(cells, _POSE_NAMES)
    return columns if "image" in columns and len(columns) > 1 else None


def _times(table: _Table) -> dict[int, datetime]:
    texts = {line: f"{row.get('date', '')} {row['time']}".strip() for line, row in table.rows if row.get("time")}
    short = [found for text in texts.values() if (found := _DAY_AND_MONTH.match(text))]
    day_first = any(int(found[1]) > 12 or found[2] == "." for found in short)
    if not (day_first or any(int(found[3]) > 12 for found in short)) and any(int(f[1]) != int(f[3]) for f in short):
        raise UserError(
            f"{table.path}: '{short[0][0]}' could have the day or the month first. "
            "Write it as YYYY-MM-DD, or delete the column."
        )
    times = {}
    for line, text in texts.items():
        try:
            text = re.sub(r"^(\d{4}):(\d\d):", r"\1-\2-", text)
            # The parser fills what is missing from a default, so a whole time is the same under any.
            time, other = (
                dates.parse(text, default=default, dayfirst=day_first and bool(_DAY_AND_MONTH.match(text)))
                for default in (datetime(2000, 1, 1), datetime(2001, 3, 2, 1))
            )
            if time != other:
                raise ValueError("it lacks a date or a time of day")
        except (ValueError, OverflowError) as error:
            raise UserError(f"{table.path}:{line}: '{text}' is not a time such as 2026-05-31 14:05:09.") from error
        times[line] = time.replace(tzinfo=None)  # local, as in EXIF
    return times


def _unused_columns(table: _Table) -> list[str]:
    """Refuses those that make the height doubtful, which would scale every distance."""
    columns = table.header.columns
    unused = [cell for index, cell in enumerate(table.header.cells) if cell and index not in columns.values()]
    doubtful = "^width$" if "height" in columns else "alt|height|elev"
    if found := [cell for cell in unused if re.search(doubtful, cell, re.IGNORECASE)]:
        raise UserError(
            f"{table.path}: the column '{found[0]}' leaves the camera's height in doubt. Remove it, and give metres "
            "above the take-off point in a column named 'height'."
        )
    return [cell for cell in unused if cell not in PHOTO_TABLE_EXTRAS]


def _pose_values(table: _Table, line: int, row: dict[str, str], size_wh: tuple[int, int]) -> dict[str, float]:
    values = {key: table.number(line, row, key) for key in (*POSE_FIELDS, "focal_35mm", "fov") if row.get(key)}
    for key, (least, most) in _RANGES.items():
        if not least <= values.get(key, least) <= most:
            raise UserError(f"{table.path}:{line}: {key} must be from {least} to {most}, not {values[key]:g}.")
    if ("lat" in values) != ("lon" in values) or len(values.keys() & {"focal_px", "focal_35mm", "fov"}) > 1:
        raise UserError(
            f"{table.path}:{line}: give lat and lon together, and only one of focal_px, focal_35mm and fov."
        )
    if "focal_35mm" in values:
        values["focal_px"] = focal_from_35mm(values.pop("focal_35mm"), size_wh)
    if "fov" in values:
        values["focal_px"] = size_wh[0] / 2 / math.tan(math.radians(values.pop("fov")) / 2)
    return values


def read_poses(path: Path, photos: Sequence[Photo]) -> list[str]:
    """The file's values replace the photos' own; empty cells leave them. Returns notes on what was not used."""
    table = _Table.read(path, _pose_columns, "image, lat, lon, height, yaw, pitch, roll, focal_35mm, time")
    unused, times, strangers = _unused_columns(table), _times(table), []
    for line, row, photo in _PhotoIndex(photos).claim(table, must_be_once=True):
        if photo is None:
            strangers.append(row["image"])
        else:
            photo.recorded |= _pose_values(table, line, row, photo.size_wh)
            photo.time = times.get(line, photo.time)
    notes = [f"These columns of {path.name} were not used: {', '.join(unused)}."] if unused else []
    return notes + [
        f"Rows of {path.name} that name no photo: {len(strangers):,}, such as {name}." for name in strangers[:1]
    ]
