"""Detections from a table, in place of a detector's. They wait on disk, so that a long table needs no more memory."""

import math
import os
import re
import sqlite3
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, takewhile
from pathlib import Path

from mmfloat.errors import UserError
from mmfloat.geo.tags import time_in
from mmfloat.inference.result_tables import BOX_SLACK, DetectionsTable, detections_of, images_beside
from mmfloat.media.names import natural_key
from mmfloat.media.sources import Source, SourceNames
from mmfloat.media.video import FRAME_MARK
from mmfloat.ops.detections import Detections
from mmfloat.transport.footage import STILLS, Gap, Recording, Shot, Still, in_order, stills_recording

_FRAME = re.compile(rf"(.*){FRAME_MARK}(\d{{1,12}})", re.DOTALL)
_STILL = -1  # in place of a frame's number
# So many frames with detections show at what stride a video was searched.
FRAMES_FOR_STRIDE = 8
# Frames that were searched stand for those between them, up to the longer of these: seconds, and usual strides.
BRIDGED_SECONDS, BRIDGED_STRIDES = 2.0, 3


class GivenDetections:
    def __init__(self, path: Path, sources: Sequence[Source], classes: list[str]) -> None:
        """Without `sources`, the table's names are taken as they are."""
        self.path, self._names = path, SourceNames((x.name, x.path) for x in sources) if sources else None
        self._store = sqlite3.connect("", check_same_thread=False)  # a temporary file
        self._store.execute("create table found (file, number, x1, y1, x2, y2, score, label, line)")
        self._store.execute("create table searched (file, number, seconds, width, height, problem)")
        self._strange: str | None = None
        table = DetectionsTable(path).knowing(classes)
        rows = (
            (*key, *table.found(line, row), line)
            for line, row in table.table.rows()
            if table.has_box(row) and (key := self._key(row["image"], f"{path}:{line}"))
        )
        self._store.executemany("insert into found values (?,?,?,?,?,?,?,?,?)", rows)
        self.classes, self._is_listed = table.classes, self._list_searched()
        for name in ("found", "searched"):
            self._store.execute(f"create index {name}_by_frame on {name} (file, number)")
        if self._strange and not self._one("select 1 from found union all select 1 from searched"):
            raise UserError(f"{path} names none of this footage; its first image is '{self._strange}'.")
        if (self._one("select max(max(x2, y2)) from found")[0] or math.inf) <= 1:
            raise UserError(f"{path}: its boxes are fractions of the frame. Give them in pixels.")

    def close(self) -> None:
        self._store.close()

    def _one(self, query: str, *values: object) -> tuple:
        return self._store.execute(query, values).fetchone() or ()

    def _key(self, image: str, where: str) -> tuple[str, int] | None:
        frame = _FRAME.fullmatch(image)
        file = frame[1] if frame else image
        if self._names and not (file := self._names.meant(file, where)):
            self._strange = self._strange or image
            return None
        return file, int(frame[2]) if frame else _STILL

    def _list_searched(self) -> bool:
        if not (table := images_beside(self.path)):
            return False
        rows = (
            (
                *key,
                *(table.number(line, row, each) if row.get(each) else None for each in ("seconds", "width", "height")),
                row["problem"] or None,
            )
            for line, row in table.rows()
            if (key := self._key(row["image"], f"{table.path}:{line}"))
        )
        self._store.executemany("insert into searched values (?,?,?,?,?,?)", rows)
        return True

    def _numbers(self, file: str) -> tuple[Iterator[int], int]:
        """Of the frames that were searched, and their usual stride. With no list, all that fit the table's stride."""
        table = "searched" if self._is_listed else "found"
        query = f"select distinct number from {table} where file = ? and number >= 0 order by number"
        numbers = (number for (number,) in self._store.execute(query, [file]))
        first = [number for (number,) in self._store.execute(f"{query} limit 2000", [file])]
        steps = [later - earlier for earlier, later in pairwise(first)]
        if self._is_listed:
            return numbers, statistics.median_low(steps or [1])
        if len(first) < FRAMES_FOR_STRIDE:
            return iter(range(10**12)), 1
        stride = math.gcd(*steps)
        for earlier, later in pairwise(numbers):
            stride = math.gcd(stride, later - earlier)
        return iter(range(first[0] % stride, 10**12, stride)), stride

    def _found(self, file: str, number: int, factors: tuple[float, float]) -> Detections:
        query = "select x1 * ?1, y1 * ?2, x2 * ?1, y2 * ?2, score, label from found where file = ?3 and number = ?4"
        return detections_of(self._store.execute(f"{query} order by 1, 2", (*factors, file, number)).fetchall())

    def _factors(self, recording: Recording) -> tuple[float, float]:
        """Across and down, for boxes that were found in a resized copy. Refuses boxes that do not fit."""
        (width, height), file = recording.size_wh or (1, 1), None if recording.name == STILLS else recording.name
        own = "(file = ?1 or (?1 is null and number < 0))"
        searched = self._one(f"select width, height from searched where {own} and width * height > 0", file)
        across, down = (width / searched[0], height / searched[1]) if searched else (1.0, 1.0)
        if not math.isclose(across, down, rel_tol=0.01):
            sizes = "{:g}x{:g}, but it is {}x{}".format(*searched, width, height)
            raise UserError(
                f"{self.path}: {recording.name} was searched at {sizes}. Give the footage that was searched."
            )
        # An object that enters the view may have a box that reaches beyond it.
        misfit = "x2 < x1 or y2 < y1 or min(x2, y2) < -?2 or x1 > ?3 + ?2 or y1 > ?4 + ?2"
        limits = file, BOX_SLACK + max(width, height) / 10, width / across, height / down
        if wrong := self._one(f"select line, x1, y1, x2, y2 from found where {own} and ({misfit})", *limits):
            raise UserError(f"{self.path}:{wrong[0]}: {wrong[1:]} is no box in a frame of {width}x{height}.")
        if file and (bare := self._one("select line from found where file = ? and number < 0", file)):
            raise UserError(f"{self.path}:{bare[0]}: this row names no frame, as '{file}{FRAME_MARK}25' does.")
        return across, down

    def _clip_frames(self, recording: Recording, factors: tuple[float, float]) -> Iterator[Shot | Gap]:
        numbers, stride = self._numbers(recording.name)
        bridged = max(BRIDGED_SECONDS / recording.interval, BRIDGED_STRIDES * stride)
        following = next(numbers, None)
        covered_to = following if following is not None and following < stride else 0
        is_observed = True
        for shot in recording.frames():
            if isinstance(shot, Gap):
                yield shot
                continue
            is_searched = False
            while following is not None and following <= shot.number:
                last, following = following, next(numbers, None)
                is_searched = last == shot.number
                covered_to = following if following is not None and following - last <= bridged else last + stride
            if shot.number < covered_to:
                yield shot._replace(found=self._found(recording.name, shot.number, factors)) if is_searched else shot
            elif is_observed:
                yield Gap(shot.seconds, recording.name, f"it was not searched from {shot.seconds:.1f} s on")
            is_observed = shot.number < covered_to

    def _still_frames(self, recording: Recording, factors: tuple[float, float]) -> Iterator[Shot | Gap]:
        for shot in recording.frames():
            if isinstance(shot, Shot):
                listed = self._one("select problem from searched where file = ? and number < 0", shot.name)
                problem = listed[0] if listed else "it was not searched" if self._is_listed else None
                found = self._found(shot.name, _STILL, factors)
                yield Gap(shot.seconds, shot.name, problem) if problem else shot._replace(found=found)
            else:
                yield shot

    def onto(self, recording: Recording) -> Recording:
        """The same, with the detections on its shots, and gaps where it was not searched."""
        if not recording.size_wh:
            return recording
        frames = self._still_frames if recording.name == STILLS else self._clip_frames
        return replace(recording, frames=partial(frames, recording, self._factors(recording)))

    def _listed_clip(self, file: str, size_wh: tuple[int, int], interval: float | None) -> Recording:
        timed = "from searched where file = ? and number >= 0 and seconds is not null"
        span = self._one(f"select (max(seconds) - min(seconds)) / (max(number) - min(number)) {timed}", file)[0]
        if not (frame_seconds := interval or span):
            raise UserError(
                f"{self.path} does not say when the frames of {file} were taken. Give the video too, the images.csv "
                "that 'mmfloat detect' wrote, or --interval, the seconds from one frame to the next."
            )
        table = "searched" if self._is_listed else "found"
        last = self._one(f"select max(number) from {table} where file = ?", file)[0]

        def frames() -> Iterator[Shot | Gap]:
            if self._is_listed:
                query = "select number, seconds, problem from searched where file = ? order by seconds, number"
                rows: Iterator[tuple] = self._store.execute(query, [file])
            else:
                rows = ((number, None, None) for number in takewhile(lambda each: each <= last, self._numbers(file)[0]))
            for number, seconds, problem in rows:
                if problem:
                    yield Gap((seconds or 0) * (interval / span if interval and span else 1), file, problem)
                else:
                    yield Shot(f"{file}{FRAME_MARK}{number}", number, number * interval if interval else seconds)

        between = frame_seconds * self._numbers(file)[1]
        return Recording(file, size_wh, between, time_in(os.path.basename(file)), frames)

    def recordings(self, interval: float | None) -> list[Recording]:
        """As far as the tables tell of the footage, for when it is not at hand."""
        size = self._one("select width, height from searched where width * height > 0")
        size = size or self._one("select max(x2), max(y2) from found")
        if None in size:
            raise UserError(f"{self.path} has no detections, and so says nothing of the footage. Give that too.")
        size_wh = math.ceil(size[0]), math.ceil(size[1])
        query = "select file, max(number) from (select file, number from found union select file, number from searched)"
        files = sorted(self._store.execute(f"{query} group by file"), key=lambda row: natural_key(row[0]))
        if clips := [file for file, last in files if last != _STILL]:
            return in_order([self._listed_clip(file, size_wh, interval) for file in clips])
        if not self._is_listed:
            raise UserError(f"{self.path} cannot say which stills showed nothing. Give the stills too, or images.csv.")
        stills = [Still(file, None, size_wh, time_in(os.path.basename(file))) for file, _ in files]
        return [stills_recording(stills, interval)]
