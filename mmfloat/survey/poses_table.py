"""The user's table of poses, for cameras that record none or wrong ones."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

from dateutil import parser as dates

from mmfloat.datasets.formats.table_columns import IMAGE_NAMES
from mmfloat.errors import UserError
from mmfloat.geo.makers import focal_from_35mm
from mmfloat.geo.pose import POSE_FIELDS
from mmfloat.media.table_reading import Table, named_columns
from mmfloat.survey.outputs import PHOTO_TABLE_EXTRAS
from mmfloat.survey.photo import Photo
from mmfloat.survey.photo_table import rows_with_photos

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


def _pose_columns(cells: list[str]) -> dict[str, int] | None:
    columns = named_columns(cells, _POSE_NAMES)
    return columns if "image" in columns and len(columns) > 1 else None


def _times(table: Table) -> dict[int, datetime]:
    texts = {line: f"{row.get('date', '')} {row['time']}".strip() for line, row in table.rows() if row.get("time")}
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
        offset = time.utcoffset()
        times[line] = time if offset is None else time.replace(tzinfo=timezone(offset))
    return times


def _unused_columns(table: Table) -> list[str]:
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


def _pose_values(table: Table, line: int, row: dict[str, str], size_wh: tuple[int, int]) -> dict[str, float]:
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


def with_poses(path: Path, photos: Sequence[Photo]) -> tuple[list[Photo], list[str]]:
    """The file's values replace the photos' own; empty cells leave them. Also gives notes on what was not used."""
    table = Table.open(path, _pose_columns, "image, lat, lon, height, yaw, pitch, roll, focal_35mm, time")
    unused, times = _unused_columns(table), _times(table)
    posed, strangers = {}, []
    for line, row, photo in rows_with_photos(table, photos, one_row_each=True):
        if photo is None:
            strangers.append(row["image"])
        else:
            recorded = photo.recorded | _pose_values(table, line, row, photo.size_wh)
            posed[photo] = replace(photo, recorded=recorded, time=times.get(line, photo.time))
            # What the receiver said of its own position does not hold for another.
            if any(abs(recorded.get(key, 0) - photo.recorded.get(key, 0)) > 1e-7 for key in ("lat", "lon")):
                posed[photo] = replace(posed[photo], gps_error=None, is_fix_doubtful=False)
    notes = [f"These columns of {path.name} were not used: {', '.join(unused)}."] if unused else []
    if strangers:
        notes.append(f"Rows of {path.name} that name no photo: {len(strangers):,}, such as {strangers[0]}.")
    return [posed.get(photo, photo) for photo in photos], notes
