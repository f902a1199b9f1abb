"""A count of tracked objects, under review."""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import shapely

from mmfloat.media.images import read_image
from mmfloat.media.video import FRAME_MARK, moments_from
from mmfloat.ops.boxes import centres
from mmfloat.review.count_results import CountResults, box_of
from mmfloat.review.origin import Image
from mmfloat.review.results import Mark
from mmfloat.transport import results as files
from mmfloat.transport.footage import STILLS
from mmfloat.transport.gauge import Gauge
from mmfloat.transport.lines import Line

# Half of a crossing's box on its recording's sheet: in seconds, and as a share of the line.
CROSSING_REACH = np.array([0.75, 0.03])
# A stretch to mark lasts the longer of these, and is shown with a share of that before and after.
STRETCH_SECONDS, STRETCH_FRAMES, STRETCH_MARGIN = 5, 10, 0.2
MOST_FRAMES_SHOWN, BRIDGED_FRAMES = 70, 60
# Frames to label are this far apart if the footage allows, so that those kept aside show other objects.
LABEL_SECONDS, LEAST_FRAMES_TO_LABEL = 10, 10


class TrackedResults(CountResults):
    """Its finds are crossings, and its places are stretches of time."""

    place_word = "stretches of footage"

    def _placed(self, row: dict[str, str]) -> tuple[str, list[float]]:
        seconds = float(row["seconds"]) - self.record.recordings[row["recording"]]
        share = np.clip(self.gauge.line.shares(np.array([float(row["x"]), float(row["y"])])), 0, 0.999)
        middle = np.array([seconds, share])
        return row["recording"], np.concatenate([middle - CROSSING_REACH, middle + CROSSING_REACH]).round(4).tolist()

    def _images(self, rows: Sequence[dict[str, str]]) -> Iterator[Image]:
        apart = min(LABEL_SECONDS, sum(end - start for start, end in self.record.observed) / LEAST_FRAMES_TO_LABEL)
        periods = {(row["recording"], float(row["image_seconds"]) // apart): row for row in rows}
        return (self._image(row["image"], row["recording"], float(row["image_seconds"])) for row in periods.values())

    @property
    def line(self) -> list[float]:
        return [*(self.record.line or ()), *(self.record.downstream_xy or ())]

    def population(self) -> Any:
        return [np.round(self.record.observed).tolist(), list(self.record.recordings), self.line]

    @cached_property
    def gauge(self) -> Gauge:
        """In pixels, which is all that a mark needs."""
        return Gauge(Line(*self.line[:4]), 1, None, shapely.box(0, 0, *self.record.size_wh))

    def sheet_names(self) -> list[str]:
        return list(self.record.recordings)

    def mark_of(self, row: int) -> Mark:
        return super().mark_of(row) | {"upstream": bool(self.weights[row] < 0)}

    def picture_of(self, row: int) -> tuple[str, np.ndarray]:
        return self.rows[row]["image"], np.array(box_of(self.rows[row]))

    def found_in(self, image: Image) -> list[Mark]:
        """The boxes of the objects that were being followed. Those that crossed are known by their rows."""
        recording, _, number = image.name.rpartition(FRAME_MARK)
        if image.seconds is None:
            recording, number = STILLS, str(self._shots[image.name][1].number)
        boxes, frame, last = [], int(number) + 1, np.full(6, -1.0)
        with (self.folder / files.TRACKS / f"{recording}.txt").open() as file:
            # A track's rows follow each other. This frame may lie between two of them, or not have been searched.
            for now in (
                np.array(line.split(",")[:6], float)
                for line in file
                if abs(int(line.partition(",")[0]) - frame) < BRIDGED_FRAMES
            ):
                if now[0] == frame:
                    boxes.append(now[1:].tolist())
                elif now[1] == last[1] and last[0] < frame < now[0]:
                    boxes.append((last + (now - last) * (frame - last[0]) / (now[0] - last[0]))[1:].tolist())
                last = now
        rows, marks = {int(each["id"]): row for row, each in enumerate(self.rows)}, list[Mark]()
        for track, x, y, width, height in boxes:
            marks.append({"box": [x - 1, y - 1, x - 1 + width, y - 1 + height], "class": self.classes[0]})
            if (row := rows.get(int(track))) is not None:
                marks[-1].update({"class": self.rows[row]["class"], "row": row})
        return marks

    @cached_property
    def stretch_seconds(self) -> float:
        return max(STRETCH_SECONDS, round(STRETCH_FRAMES * self.seconds_a_look))

    def places(self) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Clips that touch are one span of the time observed, so spans are cut at each start."""
        starts = [*self.record.recordings.values(), math.inf]
        for name, (offset, following) in zip(self.record.recordings, itertools.pairwise(starts), strict=True):
            spans = [(max(start, offset), min(end, following)) for start, end in self.record.observed]
            edges = [
                np.linspace(start, end, max(round((end - start) / self.stretch_seconds), 1) + 1) - offset
                for start, end in spans
                if end > start + 0.01
            ]
            if tiles := [[a, 0, b, 1] for each in edges for a, b in itertools.pairwise(each.round(3))]:
                yield name, np.array(tiles), np.ones(len(tiles), bool)

    def worth(self, sheet: str, marks: Sequence[Mark]) -> np.ndarray:
        return np.array([-1.0 if mark.get("upstream") else 1.0 for mark in marks])

    def _where(self, sheet: str, mark: Mark) -> tuple[str, float, np.ndarray]:
        seconds, share = centres(np.array(mark["box"])).tolist()
        return sheet, seconds, self.gauge.line.point(share)

    def frames_of(self, recording: str, start: float, end: float) -> Iterator[tuple[float, np.ndarray]]:
        """With their seconds, from a little before a stretch to a little after."""
        margin = STRETCH_MARGIN * self.stretch_seconds
        start, end = max(start - margin, 0), end + margin
        if recording == STILLS:
            shots = (shot for _, shot in self._shots.values() if start <= shot.seconds <= end)
            yield from ((shot.seconds, read_image(str(shot.path))) for shot in shots)
            return
        clock, due = self._clock(recording), start
        for own_seconds, pixels in moments_from(str(self.origin.path_of(recording)), start * clock):
            if (seconds := own_seconds / clock) > end:
                return
            if seconds >= due:
                due = seconds + 0.75 * (end - start) / MOST_FRAMES_SHOWN
                yield seconds, pixels()
