"""From events to files: each crossing is written as soon as its track has ended."""

import math
import pathlib
from collections import Counter, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

import numpy as np

from mmfloat.errors import UserError
from mmfloat.ops.boxes import centres, sides
from mmfloat.transport.events import Moved, Observed, Scene, Sighted
from mmfloat.transport.footage import Gap, Recording
from mmfloat.transport.gauge import Gauge
from mmfloat.transport.lines import Crossing
from mmfloat.transport.paths import Path
from mmfloat.transport.results import DOWNSTREAM, OBJECTS, SCENE, TRACKS, UPSTREAM, Record
from mmfloat.transport.settings import Settings
from mmfloat.transport.water import Water

# The line and its direction are settled once there are so many tracks.
ENOUGH_PATHS = 5
MOST_MOVES, RECENT_CROSSINGS = 1000, 100
# Two tracks that were seen side by side for this long are two objects.
SHARED_SECONDS = 0.5
# Clips' times are rounded, and cameras repeat a moment at each cut.
OVERLAP_SECONDS = 3


@dataclass
class Tally:
    folder: pathlib.Path
    record: Record  # which this fills in
    settings: Settings
    water: Water | None
    add_rows: Callable[[Iterable[Iterable[Any]]], None]
    gauge: Gauge | None = None
    signs: Counter[int] = field(default_factory=Counter)
    _waiting: list[tuple[int, Path, str, float]] = field(default_factory=list)
    _recent: deque[tuple[float, ...]] = field(default_factory=lambda: deque(maxlen=RECENT_CROSSINGS))
    _last_id: int = 0
    _name: str = ""
    _offset: float = 0.0
    _scene_steps: int = -1

    def begin(self, recording: Recording) -> None:
        """It follows the one before, or starts at its own time if that is later: a long clip's parts share one."""
        record, self._name = self.record, recording.name
        self._offset = record.observed[-1][1] if record.observed else 0.0
        if recording.start and record.start:
            own = (recording.start - record.start).total_seconds()
            if own < self._offset - OVERLAP_SECONDS:
                record.overlapping.append(recording.name)
            self._offset = max(self._offset, own)
        record.recordings[recording.name] = self._offset
        self._tracks_file().parent.mkdir(parents=True, exist_ok=True)
        self._tracks_file().touch()

    def _tracks_file(self) -> pathlib.Path:
        return self.folder / TRACKS / f"{self._name}.txt"

    def add(self, event: Gap | Moved | Observed | Path | Scene | Sighted) -> None:
        record = self.record
        if isinstance(event, Path):
            self._add_path(event)
        elif isinstance(event, Sighted):
            self._add_sighted(event)
        elif isinstance(event, Observed):
            self._add_observed(event)
        elif isinstance(event, Moved) and len(record.moves) < MOST_MOVES:
            record.moves.append(round(self._offset + event.seconds, 1))
        elif isinstance(event, Gap) and event.problem and event.problem not in record.problems.get(event.name, ()):
            record.problems.setdefault(event.name, []).append(event.problem)
        elif isinstance(event, Scene) and event.steps > self._scene_steps:
            record.arrows, self._scene_steps = event.arrows, event.steps
            if event.picture:
                (self.folder / OBJECTS / SCENE).write_bytes(event.picture)

    def _add_observed(self, event: Observed) -> None:
        record, start, end = self.record, round(self._offset + event.start, 4), round(self._offset + event.end, 4)
        if record.observed and math.isclose(record.observed[-1][1], start, abs_tol=1e-3):
            record.observed[-1][1] = end
        elif end > start:
            record.observed.append([start, end])
        record.looks, record.moving = record.looks + event.looks, record.moving + event.moving
        record.crowded += event.crowded
        if self.gauge or len(self._waiting) >= ENOUGH_PATHS:
            self.settle()

    def _add_path(self, path: Path) -> None:
        self._last_id += 1
        self._waiting.append((self._last_id, path, self._name, self._offset))
        self.record.tracks, self.record.followed = self.record.tracks + 1, self.record.followed + len(path.xy) - 2
        with self._tracks_file().open("a") as file:
            # MOTChallenge counts frames and pixels from 1.
            file.writelines(
                f"{frame + 1},{self._last_id},{x1 + 1:.1f},{y1 + 1:.1f},{x2 - x1:.1f},{y2 - y1:.1f},"
                f"{score:.3f},-1,-1,-1\n"
                for frame, _, x1, y1, x2, y2, score, _ in path.track.sightings
            )

    def settle(self) -> None:
        """Lays the line if it is not yet laid, and writes the crossings that waited for that."""
        paths = [path for _, path, _, _ in self._waiting]
        self.gauge = gauge = self.gauge or Gauge.laid(self.settings, self.record.size_wh, self.water, paths)
        waiting, self._waiting = self._waiting, []
        for number, path, name, offset in waiting:
            if gauge and (crossing := gauge.line.crossing(path)) and self._is_new(path, crossing, gauge, offset):
                sightings = np.array(path.track.sightings)
                # Its size where it was nearest to the line, since perspective changes that.
                nearest = np.argsort(np.abs(gauge.line.offsets(path.xy[1:-1])))[:7]
                label = np.bincount(sightings[:, 7].astype(int), sightings[:, 6].clip(min=1e-6)).argmax()
                thing = label, sightings[:, 6].mean(), np.median(sides(sightings[nearest, 2:6]).max(1))
                motion = gauge.line.point(crossing.share), crossing.velocity, crossing.sign * gauge.downstream
                self._write(number, offset + crossing.seconds, *thing, *motion, 1, (name, *path.track.best[2:]))

    def _is_new(self, path: Path, crossing: Crossing, gauge: Gauge, offset: float) -> bool:
        """Where a track broke near the line, both parts may be taken to have crossed it, at one time and place."""
        now, (first, last) = offset + crossing.seconds, (offset + path.seconds[[1, -2]]).tolist()
        size, speed = float(sides(np.array(path.track.best[4])).max()), math.hypot(*crossing.velocity)
        for then, share, sign, its_first, its_last in self._recent:
            is_guess = not (first <= now <= last and its_first <= then <= its_last)
            is_near = math.hypot((now - then) * speed, (crossing.share - share) * gauge.line.length) < size
            if (
                is_near
                and is_guess
                and sign == crossing.sign
                and min(last, its_last) - max(first, its_first) < SHARED_SECONDS
            ):
                return False
        self._recent.append((now, crossing.share, crossing.sign, first, last))
        return True

    def _add_sighted(self, event: Sighted) -> None:
        if not self.gauge:
            self.settle()
        if not (gauge := self.gauge):
            raise UserError("A rate from --speed needs to know which way the water flows. Give --line or --downstream.")
        look, weight, self.record.is_by_density = event.look, event.metres / gauge.visible_metres, True
        self.record.unit = max(self.record.unit, weight)
        for row in event.rows.tolist():
            box, picture = look.found.boxes[row], look.pictures[row] if look.pictures else b""
            if gauge.will_see(centres(box)):
                self._last_id += 1
                thing = look.found.labels[row], look.found.scores[row], sides(box).max()
                seen = self._name, look.name, look.seconds, box.tolist(), picture
                self._write(self._last_id, self._offset + look.seconds, *thing, centres(box), None, 1, weight, seen)

    def _write(
        self,
        number: int,
        seconds: float,
        label: Any,
        score: float,
        size_px: float,
        xy: np.ndarray,
        velocity: np.ndarray | None,
        sign: int,
        weight: float,
        seen: tuple[str, str, float, list[float], bytes],
    ) -> None:
        assert self.gauge
        (recording, image, shown_at, box, picture), water, place = seen, self.gauge.water, self.gauge.place(xy)
        start, speed_px = self.record.start, None if velocity is None else math.hypot(*velocity)
        time = start and (start + timedelta(seconds=seconds)).isoformat(timespec="milliseconds")
        in_metres: list[Any] = [None, None, None]
        if water:
            speed = self.settings.speed if velocity is None else 100 * water.distance(xy, xy + velocity / 100)
            in_metres = [place * (self.gauge.metres or 0), size_px * water.resolution(xy), speed]
        if picture:
            (self.folder / OBJECTS / f"{number}.jpg").write_bytes(picture)
        self.signs[sign] += 1
        what = [number, time, round(seconds, 3), self.record.classes[label], DOWNSTREAM if sign > 0 else UPSTREAM]
        measures = [_rounded(each, 3) for each in (place, *in_metres, score)]
        pixels = [_rounded(each, 1) for each in (*xy, size_px, speed_px)]
        self.add_rows(
            [
                [
                    *what,
                    *measures,
                    round(weight, 5),
                    *pixels,
                    recording,
                    image,
                    round(shown_at, 3),
                    *(round(x, 1) for x in box),
                ]
            ]
        )


def _rounded(value: float | None, digits: int) -> float | None:
    return None if value is None else round(float(value), digits)
