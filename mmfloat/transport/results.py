"""A count's files, and the rates that follow from them."""

import csv
import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, field
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import chdtrc

from mmfloat.errors import UserError
from mmfloat.evaluation.intervals import count_interval, difference_interval
from mmfloat.files import replacing, write_text
from mmfloat.media.tables import from_text, table_writer

CROSSINGS, RECORD, TRACKS, OBJECTS, SCENE = "crossings.csv", "count.json", "tracks", "objects", "frame.jpg"
DOWNSTREAM, UPSTREAM = "downstream", "upstream"
COLUMNS = ["id", "time", "seconds", "class", "direction", "place", "place_m", "size_m", "speed_m_s", "score", "weight"]
COLUMNS += ["x", "y", "size_px", "speed_px_s", "recording", "image", "image_seconds", "x1", "y1", "x2", "y2"]
_NUMBERS = ("seconds", "place", "size_m", "speed_m_s", "speed_px_s", "score", "weight")
_CROSSING = np.dtype([("id", int), ("label", int), ("sign", int), *((name, float) for name in _NUMBERS)])
FORMAT_VERSION, HOUR = 1, 3600
# Litter comes in bursts if its counts in so many equal parts of the time are less likely than this by chance.
PARTS, BURST_CHANCE = 12, 0.01


@dataclass
class Record:
    """All that the report needs besides the crossings. Times are seconds from the first recording's start."""

    title: str
    source: str  # of the detections
    classes: list[str]
    size_wh: tuple[int, int]
    start: datetime | None
    view: list[list[float]]  # its outline
    notes: list[str] = field(default_factory=list)
    line: list[float] | None = None
    downstream_xy: list[float] | None = None
    line_metres: float | None = None
    is_by_density: bool = False
    unit: float = 1.0  # the most objects that one row stands for
    recordings: dict[str, float] = field(default_factory=dict)  # when each starts
    overlapping: list[str] = field(default_factory=list)  # those that start before the last has ended
    observed: list[list[float]] = field(default_factory=list)
    problems: dict[str, list[str]] = field(default_factory=dict)
    moves: list[float] = field(default_factory=list)
    arrows: list[list[float]] = field(default_factory=list)
    looks: int = 0
    crowded: int = 0  # those of them with too many detections to keep all
    tracks: int = 0
    moving: int = 0  # detections that lie on nothing fixed
    followed: int = 0  # those of them in tracks

    def save(self, path: Path) -> None:
        write_text(path, json.dumps({"format_version": FORMAT_VERSION, **asdict(self)}, default=datetime.isoformat))

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            values = json.loads(path.read_bytes())
            if values.pop("format_version") > FORMAT_VERSION:
                raise UserError(f"{path} is from a newer mmfloat. Upgrade to open it.")
            start = values["start"] and datetime.fromisoformat(values["start"])
            return cls(**values | {"start": start, "size_wh": tuple(values["size_wh"])})
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path} is damaged ({error}). Run 'mmfloat count' again.") from error


def crossing_rows(path: Path) -> Iterator[dict[str, str]]:
    with path.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            yield row | {name: from_text(row[name]) for name in ("class", "recording", "image")}


def _number_or_text(name: str, cell: str) -> Any:
    """A negative number that stayed text would be marked as a formula."""
    return float(cell) if cell.startswith("-") and name not in ("class", "recording", "image") else cell


def write_crossings(path: Path, rows: Iterator[dict[str, str]]) -> None:
    with replacing(path) as scratch, table_writer(scratch, COLUMNS) as add:
        add([_number_or_text(name, row[name]) for name in COLUMNS] for row in rows)


def put_in_order(path: Path, turn_round: bool) -> None:
    """Rows were written as tracks ended, before it was known which way most objects go."""

    with closing(sqlite3.connect("")) as store:  # a temporary file, so that months of rows need no memory
        store.execute("create table crossings (seconds, row)")
        store.executemany(
            "insert into crossings values (?, ?)", ((float(x["seconds"]), json.dumps(x)) for x in crossing_rows(path))
        )
        rows = (json.loads(row) for (row,) in store.execute("select row from crossings order by seconds, rowid"))
        ways = {DOWNSTREAM: UPSTREAM, UPSTREAM: DOWNSTREAM} if turn_round else {}
        write_crossings(path, (row | {"direction": ways.get(row["direction"], row["direction"])} for row in rows))


@dataclass(frozen=True, eq=False)
class Transport:
    record: Record
    crossings: np.ndarray  # with the fields id, label, sign (1 is downstream) and the numbers of crossings.csv

    @classmethod
    def load(cls, record: Record, crossings: Path) -> Self:
        labels = {name: label for label, name in enumerate(record.classes)}
        rows = (
            (
                int(row["id"]),
                labels[row["class"]],
                1 if row["direction"] == DOWNSTREAM else -1,
                *(float(row[name] or "nan") for name in _NUMBERS),
            )
            for row in crossing_rows(crossings)
        )
        return cls(record, np.fromiter(rows, _CROSSING))

    @cached_property
    def _clock(self) -> tuple[np.ndarray, np.ndarray]:
        spans = np.array(self.record.observed or [[0.0, 0.0]])
        ends = np.diff(spans).cumsum()
        return spans.ravel(), np.column_stack([ends - np.diff(spans)[:, 0], ends]).ravel()

    def observed_until(self, seconds: np.ndarray) -> np.ndarray:
        return np.interp(seconds, *self._clock)

    @property
    def seconds(self) -> float:
        return round(float(self._clock[1][-1]), 3)

    def _one_way(self, sign: int) -> tuple[float, tuple[float, float], bool]:
        """The count, its interval, and whether that was widened for bursts."""
        each = self.crossings[self.crossings["sign"] == sign]
        # An object that shows in several stills is no more evidence than one.
        total, variance = each["weight"].sum(), (each["weight"] * each["weight"].clip(min=1)).sum()
        parts = np.histogram(
            self.observed_until(each["seconds"]), PARTS, (0, self.seconds or 1), weights=each["weight"]
        )
        spread = parts[0].var(ddof=1) * PARTS / variance if len(each) >= 2 * PARTS else 1
        has_bursts = bool(chdtrc(PARTS - 1, spread * (PARTS - 1)) < BURST_CHANCE)
        ends = count_interval(total, variance * (spread if has_bursts else 1), self.record.unit)
        return float(total), ends, has_bursts

    @property
    def spread(self) -> float:
        """How much wider its interval is than that of a Poisson count."""
        total, (low, high), _ = self._one_way(1)
        return (high - low) / float(np.ptp(count_interval(total, total)))

    def summary(self) -> dict[str, Any]:
        record, each, hours = self.record, self.crossings, self.seconds / HOUR
        (down, ends, has_bursts), (up, up_ends, _) = self._one_way(1), self._one_way(-1)
        ends = difference_interval(down, ends, up, up_ends) if up else ends

        def tidy(value: float) -> float:
            return round(float(value), 2) if record.is_by_density else round(value)

        def rate(value: float, metres: float | None = 1) -> float | None:
            return value / hours / metres if hours and metres else None

        def median(name: str) -> float | None:
            known = each[name][~np.isnan(each[name])]
            return float(np.median(known)) if len(known) else None

        by_class = np.bincount(each["label"], each["sign"] * each["weight"], len(record.classes))
        return {
            "objects": dict(zip(record.classes, map(tidy, by_class), strict=True)),
            "total": tidy(down - up),
            "downstream": tidy(down),
            "upstream": tidy(up),
            "seconds": self.seconds,
            "per_hour": rate(down - up),
            "per_hour_interval": [rate(end) for end in ends] if hours else None,
            "per_hour_per_metre": rate(down - up, record.line_metres),
            "per_hour_per_metre_interval": [rate(end, record.line_metres) for end in ends]
            if hours and record.line_metres
            else None,
            "comes_in_bursts": has_bursts,
            "method": "density" if record.is_by_density else "tracking",
            "line": record.line,
            "line_metres": record.line_metres,
            "speed_m_s": median("speed_m_s"),
            "speed_px_s": median("speed_px_s"),
            "size_m": median("size_m"),
            "start": record.start and record.start.isoformat(),
            "frames_searched": record.looks,
            "camera_moved_at": record.moves,
            "left_out": {name: "; ".join(causes) for name, causes in record.problems.items()},
            "notes": record.notes,
        }
