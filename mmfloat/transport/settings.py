"""What a count is asked."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from mmfloat.errors import UserError, suggest

DIRECTIONS = {"right": (1, 0), "left": (-1, 0), "down": (0, 1), "up": (0, -1)}


@dataclass(frozen=True)
class Settings:
    line: Sequence[float] | None = None  # x1, y1, x2, y2 in pixels
    line_metres: float | None = None
    water_level: float | None = None  # in the heights of the control points
    region: Sequence[float] | None = None  # x and y of two corners of a rectangle, or of a polygon's
    downstream: str | None = None  # one of DIRECTIONS, in the picture
    speed: float | None = None  # m/s
    interval: float | None = None  # seconds between frames, where their own times are missing or untrue

    def __post_init__(self) -> None:
        for name in ("line_metres", "speed", "interval"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise UserError(f"{name.replace('_', ' ').capitalize()} must be above 0, not {value}.")
        if self.water_level is not None and not math.isfinite(self.water_level):
            raise UserError(f"Water level cannot be {self.water_level}.")
        if self.line is not None and np.size(self.line) != 4:
            raise UserError(f"A line is four numbers, x1 y1 x2 y2, not {self.line}.")
        if self.downstream is not None and self.downstream not in DIRECTIONS:
            raise UserError(f"Downstream cannot be '{self.downstream}'. {suggest(self.downstream, DIRECTIONS)}")

    def view(self, size_wh: tuple[int, int]) -> shapely.Geometry:
        """The part of the frame that counts."""
        frame = shapely.box(0, 0, *size_wh)
        if self.region is None:
            return frame
        if np.size(self.region) % 2 or np.size(self.region) < 4 or not np.isfinite(self.region).all():
            raise UserError("A region is x and y of two opposite corners, or of three or more corners of a polygon.")
        corners = np.reshape(self.region, (-1, 2))
        shape = shapely.Polygon(corners) if len(corners) > 2 else shapely.MultiPoint(corners).envelope
        if not shape.is_valid:
            raise UserError("The region's edges cross each other. Give its corners in order, going around it.")
        if (frame & shape).area < 4:
            raise UserError(f"The region covers nothing of the frame, which is {size_wh[0]}x{size_wh[1]} pixels.")
        return frame & shape
