"""The counting line, and where objects cross it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import shapely

from mmfloat.errors import UserError
from mmfloat.transport.paths import Path

MIN_DEGREES_TO_FLOW, SNAP_DEGREES = 15, 8
# How far the end of a line may lie outside the frame, as a share of it.
SLACK = 0.02


class Crossing(NamedTuple):
    seconds: float
    share: float  # of the way from the line's first end to its second
    sign: int  # 1 along the line's normal
    velocity: np.ndarray  # px/s


@dataclass(frozen=True)
class Line:
    x1: float
    y1: float
    x2: float
    y2: float

    @classmethod
    def within(cls, values: Sequence[float], size_wh: tuple[int, int]) -> Self:
        """A user's."""
        ends, said = np.reshape(values, (2, 2)), " ".join(f"{value:g}" for value in values)
        if not (np.abs(ends / size_wh - 0.5) <= 0.5 + SLACK).all():
            raise UserError(
                f"The line {said} lies outside the frame, which is {size_wh[0]}x{size_wh[1]}. "
                "Give its ends in pixels from the top left corner."
            )
        if math.dist(*ends) < 2:
            raise UserError(f"The line {said} has no length. Give its two ends in pixels, not as fractions.")
        return cls(*map(float, values))

    @classmethod
    def across(cls, direction: np.ndarray, view: shapely.Geometry, paths: Sequence[Path] = ()) -> Self:
        """Right across the view, as near its middle as it can be and still meet most of the paths."""
        degrees = math.degrees(math.atan2(direction[1], direction[0]))
        square = round(degrees / 90) * 90
        angle = math.radians(square if abs(degrees - square) < SNAP_DEGREES else degrees)
        along, middle = np.round([math.cos(angle), math.sin(angle)], 12), shapely.get_coordinates(view.centroid)[0]
        if paths:
            reaches = [(path.xy[1:-1] - middle) @ along for path in paths]
            lows, highs = (np.array([pick(reach) for reach in reaches]) for pick in (min, max))
            offsets = np.array(sorted([0, *(lows + highs) / 2], key=abs))
            met = ((lows <= offsets[:, None]) & (offsets[:, None] <= highs)).sum(1)
            middle = middle + along * offsets[np.argmax(met >= 0.75 * met.max())]
        sideways = np.array([-along[1], along[0]])
        sideways *= 1 if sideways[np.abs(sideways).argmax()] > 0 else -1  # from the left, or from the top
        inside = (
            shapely.LineString([middle - sideways * view.length, middle + sideways * view.length]) & view.convex_hull
        )
        return cls(*shapely.get_coordinates(inside)[[0, -1]].round(1).ravel().tolist())

    @cached_property
    def ends(self) -> np.ndarray:
        return np.array([[self.x1, self.y1], [self.x2, self.y2]])

    @cached_property
    def length(self) -> float:
        return math.dist(*self.ends)

    @cached_property
    def normal(self) -> np.ndarray:
        return np.array([self.y2 - self.y1, self.x1 - self.x2]) / self.length

    def point(self, share: float) -> np.ndarray:
        return self.ends[0] + share * (self.ends[1] - self.ends[0])

    def shares(self, xy: np.ndarray) -> np.ndarray:
        return (xy - self.ends[0]) @ (self.ends[1] - self.ends[0]) / self.length**2

    def offsets(self, xy: np.ndarray) -> np.ndarray:
        return (xy - self.ends[0]) @ self.normal

    def heading_near(self, path: Path) -> tuple[np.ndarray, np.ndarray]:
        """Where the path is nearest, and the object's velocity there."""
        nearest = int(np.abs(self.offsets(path.xy[1:-1])).argmin()) + 1
        first, last = np.searchsorted(path.seconds, path.seconds[nearest] + np.array([-0.7, 0.7]))
        first, last = max(min(first, nearest - 1), 1), min(max(last, nearest + 1), len(path.xy) - 2)
        return path.xy[nearest], (path.xy[last] - path.xy[first]) / (path.seconds[last] - path.seconds[first])

    def crossing(self, path: Path) -> Crossing | None:
        """At most one. An object that crosses and comes back has not passed."""
        offsets = self.offsets(path.xy)
        signs = np.diff((offsets > 0).astype(int))
        at = np.flatnonzero(signs)
        parts = offsets[at] / (offsets[at] - offsets[at + 1])
        shares = self.shares(path.xy[at] + parts[:, None] * (path.xy[at + 1] - path.xy[at]))
        signs = signs[at] * ((shares >= 0) & (shares <= 1))
        if not (sign := int(np.sign(signs.sum()))):
            return None
        which = np.flatnonzero(signs == sign)[-1]
        seconds = np.interp(at[which] + parts[which], np.arange(len(offsets)), path.seconds)
        return Crossing(float(seconds), float(shares[which]), sign, self.heading_near(path)[1])


def main_direction(paths: Sequence[Path]) -> np.ndarray:
    """The axis that objects travel along, whichever way the tide runs, pointing the way that most went."""
    travels = np.array([path.xy[-2] - path.xy[1] for path in paths])
    axis = np.linalg.eigh(travels.T @ travels)[1][:, -1]
    return axis if np.sign(travels @ axis).sum() >= 0 else -axis
