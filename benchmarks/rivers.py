"""Simulated detections under a bridge, with their true crossings. They judge the counting, and not the detector."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmfloat.inference.outputs import table_writers
from mmfloat.media.frames import Frame
from mmfloat.ops.detections import Detections

SIZE_WH, TICKS_A_SECOND = (1280, 720), 25
DIVE_SECONDS, DIVE_EVERY = 0.6, 4.6


class Footage(NamedTuple):
    frames: list[tuple[float, Detections]]  # each with its seconds
    line: tuple[float, float, float, float]
    downstream: int
    upstream: int

    def write(self, folder: Path, clip: str = "clip.mp4") -> Path:
        """As `mmfloat detect` would. Returns the table of detections."""
        folder.mkdir(parents=True, exist_ok=True)
        with table_writers(folder, ["litter"]) as add:
            for seconds, found in self.frames:
                add(Frame(f"{clip}#{round(seconds * TICKS_A_SECOND)}", None, None, seconds, SIZE_WH, detections=found))
        return folder / "detections.csv"


@dataclass(frozen=True)
class River:
    """On the water, x runs downstream and y across, both from the middle of the view and in its pixels there."""

    rate: float = 0.5  # objects a second
    degrees: float = 0  # of the flow in the picture
    perspective: float = 0  # the share by which the top edge is further away than the middle
    speed: float = 150  # in the middle; a third of that at the banks
    seconds: float = 120
    turns_at: float = np.inf  # when the flow reverses, within ten seconds
    eddy: int = 0  # objects that circle on the line
    glints: int = 3  # in a frame, at most
    rocks: int = 3

    def _pixels(self, xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """And the scale at each."""
        cos, sin = np.cos(np.radians(self.degrees)), np.sin(np.radians(self.degrees))
        turned = xy @ np.array([[cos, sin], [-sin, cos]])
        scales = 1 / (1 - self.perspective * turned[:, 1] / (SIZE_WH[1] / 2)).clip(min=0.05)
        return turned * scales[:, None] + np.divide(SIZE_WH, 2), scales

    def _in_view(self, xy: np.ndarray) -> np.ndarray:
        pixels = self._pixels(xy)[0]
        return np.asarray(((pixels > 0) & (pixels < SIZE_WH)).all(1))

    def film(self, frames_a_second: int, seed: int) -> Footage:
        rng, across = np.random.default_rng(seed), np.arange(1000.0)
        bank = min(self._in_view(np.column_stack([0 * across, side * across])).sum() for side in (-1, 1)) - 2
        # Objects lie evenly at the start, far enough upstream to keep coming, and as far down if the flow turns.
        first, last = -self.speed * 1.2 * self.seconds - 1500, 1500 + self.speed * self.seconds * (self.turns_at < 1e9)
        count = rng.poisson(self.rate / (self.speed * 0.8) * (last - first))
        xy = np.column_stack([rng.uniform(first, last, count), rng.uniform(-0.95, 0.95, count) * bank])
        paces, sways = rng.normal(1, 0.05, count), rng.normal(0, 6, count)
        orbits, phases = rng.uniform(30, 70, self.eddy), rng.uniform(0, 2 * np.pi, self.eddy)
        rocks = np.column_stack([rng.uniform(-300, 300, self.rocks), rng.uniform(-0.8, 0.8, self.rocks) * bank])
        rocks[:1, 0] = 0
        total = count + self.eddy + self.rocks
        sizes, found_shares = 24 * rng.lognormal(0, 0.15, total), rng.uniform(0.55, 0.98, total)
        jitters, dives = rng.uniform(0.06, 0.1, total), rng.uniform(0, DIVE_EVERY, total)

        frames, tick, sides = [], 1 / TICKS_A_SECOND, []
        for number in range(round(self.seconds * TICKS_A_SECOND) + 1):
            now = number * tick
            angles = phases + now * 0.9
            circling = np.column_stack([orbits * np.cos(angles), 0.6 * bank + orbits * np.sin(angles)])
            everything = np.vstack([xy, circling, rocks])
            if number in (0, round(self.seconds * TICKS_A_SECOND)):
                sides.append(everything[:, 0] > 0)
            if number % (TICKS_A_SECOND // frames_a_second) == 0 and now < self.seconds:
                is_up = ((now + dives) % DIVE_EVERY > DIVE_SECONDS) | (np.arange(total) >= total - self.rocks)
                shown = self._in_view(everything) & is_up & (rng.random(total) < found_shares)
                middles, scales = self._pixels(everything[shown])
                shown_sizes = (sizes[shown] * scales)[:, None]
                middles += rng.normal(0, 1, middles.shape) * jitters[shown, None] * shown_sizes
                shapes = shown_sizes * (1 + rng.normal(0, 1, middles.shape) * jitters[shown, None])
                glints = rng.integers(self.glints + 1)
                middles = np.vstack([middles, rng.random((glints, 2)) * SIZE_WH])
                shapes = np.vstack([shapes, rng.uniform(14, 30, (glints, 2))])
                boxes = np.hstack([middles - shapes / 2, middles + shapes / 2]).clip(0, SIZE_WH * 2)
                frames.append((now, Detections(boxes, rng.uniform(0.3, 0.9, len(boxes)), np.zeros(len(boxes), int))))
            tide = np.clip((self.turns_at - now) / 5, -1, 1)
            xy[:, 0] += tide * self.speed * paces * (1 - 2 / 3 * (xy[:, 1] / bank) ** 2) * tick
            sways += -sways * tick + 6 * np.sqrt(2 * tick) * rng.normal(0, 1, count)
            xy[:, 1] = (xy[:, 1] + sways * tick).clip(-0.97 * bank, 0.97 * bank)
        x1, y1, x2, y2 = self._pixels(np.array([[0.0, -bank], [0, bank]]))[0].ravel().tolist()
        return Footage(frames, (x1, y1, x2, y2), int((sides[1] > sides[0]).sum()), int((sides[1] < sides[0]).sum()))
