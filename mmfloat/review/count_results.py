"""The results of `mmfloat count`, under review."""

import itertools
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import shapely

from mmfloat.errors import UserError
from mmfloat.files import replacing
from mmfloat.media.sources import find_sources
from mmfloat.media.video import facts_of
from mmfloat.ops.boxes import centres
from mmfloat.ops.detections import Detections
from mmfloat.reports.crops import SIDE, crop_jpeg, surroundings
from mmfloat.reports.pages import REPORT
from mmfloat.review.origin import Image, Origin
from mmfloat.review.results import Mark, Results
from mmfloat.review.sampling import Estimate, with_chance
from mmfloat.transport import results as files
from mmfloat.transport.footage import STILLS, Shot, recordings_of
from mmfloat.transport.gauge import Gauge
from mmfloat.transport.report import write_report
from mmfloat.transport.results import Record, Transport
from mmfloat.transport.settings import DIRECTIONS, Settings
from mmfloat.transport.water import Water


def box_of(row: dict[str, str]) -> list[float]:
    return [float(row[name]) for name in ("x1", "y1", "x2", "y2")]


@dataclass(eq=False)
class CountResults(Results):
    """Its finds are the rows of crossings.csv."""

    record: Record

    @classmethod
    def read(cls, folder: Path, origin: Origin, record: Record) -> Self:
        if record.line is None:
            raise UserError(f"{folder} has no counting line, since nothing was seen to pass. Count again with --line.")
        rows = list(files.crossing_rows(table := folder / files.CROSSINGS))
        classes = list(dict.fromkeys([*record.classes, *(row["class"] for row in rows)])) or ["litter"]
        results = cls(
            folder,
            origin,
            table,
            classes,
            {},
            np.zeros(0),
            Detections.empty(),
            np.zeros(0),
            np.arange(len(rows)),
            record,
        )
        origin.require(
            [origin.path_of(name) for name in record.recordings if name != STILLS and name not in record.problems]
        )
        results.rows, results.images = rows, {image.name: image for image in results._images(rows)}
        origin.require([image.path for image in results.images.values()])
        placed = list(map(results._placed, rows))
        scores, labels = [float(row["score"]) for row in rows], [classes.index(row["class"]) for row in rows]
        results.sheets = np.array([sheet for sheet, _ in placed], object)
        results.found = Detections(
            np.reshape([box for _, box in placed], (-1, 4)), np.array(scores), np.array(labels, int)
        )
        results.weights = np.array(
            [float(row["weight"]) * (-1 if row["direction"] == files.UPSTREAM else 1) for row in rows]
        )
        return results

    def __post_init__(self) -> None:
        self.rows: list[dict[str, str]] = []

    @abstractmethod
    def _placed(self, row: dict[str, str]) -> tuple[str, list[float]]:
        """A row's sheet, and its box there."""

    @abstractmethod
    def _images(self, rows: Sequence[dict[str, str]]) -> Iterator[Image]: ...

    @abstractmethod
    def _where(self, sheet: str, mark: Mark) -> tuple[str, float, np.ndarray]:
        """A mark's recording, its seconds in that, and its pixel."""

    @cached_property
    def _shots(self) -> dict[str, tuple[str, Shot]]:
        """Those that were observed, by name, each with its recording's. Only for footage with few frames."""
        if not self.origin.folder.exists():
            self.origin.require([self.origin.folder])
        recordings = recordings_of(find_sources(self.origin.sources), self.origin.options.get("interval"))
        shots = ((each.name, shot) for each in recordings for shot in each.frames() if isinstance(shot, Shot))
        return {x.name: (name, x._replace(pixels=None)) for name, x in shots if x.name not in self.record.problems}

    def _image(self, name: str, recording: str, seconds: float) -> Image:
        if recording == STILLS:
            return Image(name, self.origin.path_of(name), self.record.size_wh)
        return Image(name, self.origin.path_of(recording), self.record.size_wh, seconds * self._clock(recording))

    def _clock(self, recording: str) -> float:
        """A clip's own seconds for a real one."""
        interval = self.origin.options.get("interval")
        return facts_of(str(self.origin.path_of(recording))).interval / interval if interval else 1.0

    def options(self) -> dict[str, Any]:
        """With the line as it was laid, so that another model counts the same thing."""
        way = max(DIRECTIONS, key=lambda name: np.dot(DIRECTIONS[name], self.record.downstream_xy or (1, 0)))
        return self.origin.options | {"line": self.record.line, "downstream": way}

    @cached_property
    def gauge(self) -> Gauge:
        options, size_wh = self.options(), self.record.size_wh
        points = options.pop("control_points", None)
        water = Water.from_points(Path(points), size_wh, options.get("water_level")) if points else None
        gauge = Gauge.laid(Settings(**options), size_wh, water, [])
        assert gauge
        return gauge

    def crop(self, row: int) -> bytes:
        each = self.rows[row]
        if (path := self.folder / files.OBJECTS / f"{int(each['id'])}.jpg").exists():
            return path.read_bytes()
        image, box = self._image(each["image"], each["recording"], float(each["image_seconds"])), np.array(box_of(each))
        return crop_jpeg(image.pixels(rect := surroundings(box, image.size_wh), (SIDE, SIDE)), rect, box)

    @cached_property
    def seconds_a_look(self) -> float:
        return sum(end - start for start, end in self.record.observed) / self.record.looks

    def population(self) -> Any:
        return [np.round(self.record.observed).tolist(), list(self.record.recordings), self.options()]

    def _row(self, sheet: str, mark: Mark, weight: float, number: int) -> dict[str, str]:
        way = {"class": mark["class"], "direction": files.UPSTREAM if weight < 0 else files.DOWNSTREAM}
        if "row" in mark:
            return self.rows[mark["row"]] | way
        recording, seconds, xy = self._where(sheet, mark)
        seconds, start = seconds + self.record.recordings[recording], self.record.start
        time = (start + timedelta(seconds=seconds)).isoformat(timespec="milliseconds") if start else ""
        numbers = {"seconds": seconds, "place": self.gauge.place(xy), "weight": abs(weight), "x": xy[0], "y": xy[1]}
        cells = {"id": str(number), "time": time, "recording": recording} | {k: f"{v:.3f}" for k, v in numbers.items()}
        return dict.fromkeys(files.COLUMNS, "") | cells | way

    def publish(self, out: Path, checked: dict[str, list[Mark]], review: dict[str, Any]) -> None:
        rows = [row for row, sheet in zip(self.rows, self.sheets, strict=True) if sheet not in checked]
        numbers = itertools.count(max([self.record.tracks, *(int(row["id"]) for row in self.rows)]) + 1)
        for sheet, marks in checked.items():
            weighed = zip(marks, self.worth(sheet, marks).tolist(), strict=True)
            rows += [self._row(sheet, mark, weight, next(numbers)) for mark, weight in weighed if weight]
        files.write_crossings(out / files.CROSSINGS, iter(sorted(rows, key=lambda row: float(row["seconds"]))))
        record = replace(self.record, classes=list(dict.fromkeys([*self.classes, *(row["class"] for row in rows)])))
        transport = Transport.load(record, out / files.CROSSINGS)
        if review["corrected"]:
            rate = (
                each * files.HOUR / transport.seconds for each in with_chance(review["corrected"], transport.spread)
            )
            review = review | {"rate": Estimate(*rate), "rate_unit": "items an hour"}
        with replacing(out / REPORT) as scratch:
            write_report(transport, scratch, self.folder / files.OBJECTS, review)


class DensityResults(CountResults):
    """From stills that are too far apart to track. Its finds are sightings in them."""

    def _placed(self, row: dict[str, str]) -> tuple[str, list[float]]:
        return row["image"], box_of(row)

    def _images(self, rows: Sequence[dict[str, str]]) -> Iterator[Image]:
        return (self._image(name, recording, shot.seconds) for name, (recording, shot) in self._shots.items())

    def counted_part(self, image: Image) -> shapely.Geometry | None:
        return self.gauge.view

    def worth(self, sheet: str, marks: Sequence[Mark]) -> np.ndarray:
        weight = self.origin.options["speed"] * self.seconds_a_look / self.gauge.visible_metres
        return np.array([weight * self.gauge.will_see(centres(np.array(mark["box"]))) for mark in marks])

    def usual_worth(self) -> float:
        return self.record.unit

    def _where(self, sheet: str, mark: Mark) -> tuple[str, float, np.ndarray]:
        recording, shot = self._shots[sheet]
        return recording, shot.seconds, centres(np.array(mark["box"]))
