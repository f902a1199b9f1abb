"""The line as it is laid over a camera's view, with its direction and its metres."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import shapely

from mmfloat.errors import UserError
from mmfloat.transport.lines import MIN_DEGREES_TO_FLOW, Line, main_direction
from mmfloat.transport.paths import Path
from mmfloat.transport.settings import DIRECTIONS, Settings
from mmfloat.transport.water import Water


def given_line(settings: Settings, size_wh: tuple[int, int], water: Water | None) -> Line | None:
    if settings.line is None:
        return None
    line, view = Line.within(np.ravel(settings.line).tolist(), size_wh), settings.view(size_wh)
    if not view.intersects(shapely.LineString(line.ends)):
        raise UserError("The line lies outside the region, so nothing could cross it. Move one of them.")
    if water and not water.in_range(shapely.LineString(line.ends)).length >= 0.999 * line.length:
        raise UserError("The line reaches far beyond the control points, towards the horizon. Shorten it.")
    return line


@dataclass(frozen=True)
class Gauge:
    line: Line
    downstream: int  # 1 along the line's normal, or -1
    water: Water | None
    view: shapely.Geometry

    @classmethod
    def laid(
        cls, settings: Settings, size_wh: tuple[int, int], water: Water | None, paths: Sequence[Path]
    ) -> Self | None:
        """None if neither the user nor any object says where."""
        view = water.in_range(settings.view(size_wh)) if water else settings.view(size_wh)
        wanted = np.array(DIRECTIONS[settings.downstream]) if settings.downstream else None
        direction = main_direction(paths) if paths else wanted
        line = given_line(settings, size_wh, water)
        if line is None and direction is not None:
            line = Line.across(direction, view, paths)
        if line is None:
            return None
        if wanted is not None and abs(wanted @ line.normal) < math.sin(math.radians(MIN_DEGREES_TO_FLOW)):
            raise UserError(
                f"--downstream {settings.downstream} runs along the line. Give the way that water crosses it."
            )
        direction = direction if wanted is None else wanted
        if settings.line_metres:
            water = Water.from_above(settings.line_metres / line.length)
        gauge = cls(line, -1 if direction is not None and direction @ line.normal < 0 else 1, water, view)
        if paths and settings.line is not None:
            gauge._refuse_along(paths)
        return gauge

    def _refuse_along(self, paths: Sequence[Path]) -> None:
        water = self.water or Water.from_above(1)
        along = np.subtract(*water.metres(self.line.ends))
        places, velocities = (np.array(each) for each in zip(*map(self.line.heading_near, paths), strict=True))
        headings = water.metres(places + velocities / 100) - water.metres(places)
        cosines = np.abs(headings @ along) / (np.hypot(*headings.T) * np.hypot(*along)).clip(min=1e-12)
        if (degrees := math.degrees(math.acos(min(np.median(cosines), 1)))) < MIN_DEGREES_TO_FLOW:
            across = Line.across(main_direction(paths), self.view, paths).ends.ravel()
            raise UserError(
                f"The line lies along the flow, at {degrees:.0f} degrees to it, so little would cross it. "
                f"Lay it from bank to bank, as --line {' '.join(f'{value:.0f}' for value in across)} does."
            )

    @cached_property
    def metres(self) -> float | None:
        return self.water.distance(*self.line.ends) if self.water else None

    def place(self, xy: np.ndarray) -> float:
        """The share of the line, on the water if that is known, from its first end to the foot of this point."""
        first, second, point = (self.water or Water.from_above(1)).metres(np.vstack([self.line.ends, xy]))
        return float((point - first) @ (second - first) / math.dist(first, second) ** 2)

    def will_see(self, xy: np.ndarray) -> bool:
        """Whether what floats here crosses the line, if the water flows straight across it."""
        return bool(shapely.intersects_xy(self.view, *xy)) and 0 <= self.place(xy) <= 1

    @cached_property
    def visible_metres(self) -> float:
        """The mean length, along the flow, of the water in view that will cross the line or has."""
        if not (self.water and self.metres):
            raise UserError("A rate from --speed needs metres. Give --line-metres or --control-points too.")
        (first, second), visible = self.water.metres(self.line.ends), self.water.on_water(self.view)
        far = (second - first)[::-1] * (1, -1) / self.metres * visible.length
        return (visible & shapely.Polygon([first - far, first + far, second + far, second - far])).area / self.metres
