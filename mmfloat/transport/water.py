"""Metres on the water: from the line's length, or from control points."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import shapely
from scipy.optimize import minimize_scalar

from mmfloat.errors import UserError
from mmfloat.geo.ground import offsets_between
from mmfloat.media.table_reading import Table, named_columns
from mmfloat.upstream.opencv import import_opencv

_COLUMNS = {
    "x": "x col column u pixelx imagex",
    "y": "y row v pixely imagey",
    "east": "east easting eastm eastingm",
    "north": "north northing northm northingm",
    "up": "up upm z height heightm elevation elevationm",
    "lat": "lat latitude",
    "lon": "lon lng long longitude",
}
# Points within this many metres of the water's level lie on it.
LEVEL_METRES = 0.05
LEAST_METRES = 0.1
# As a share of the frame's long side: a worse fit means that a point is mistyped.
MAX_MISFIT = 0.03
# Water that is more than this many times as far away as the control points is too coarse to measure.
MAX_RANGE = 3


def _point_columns(cells: list[str]) -> dict[str, int] | None:
    columns = named_columns(cells, _COLUMNS)
    has_ground = columns.keys() >= {"east", "north"} or columns.keys() >= {"lat", "lon"}
    return columns if has_ground and columns.keys() >= {"x", "y"} else None


def _read_points(path: Path) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Their pixels, their metres from their middle, and their heights."""
    table = Table.open(path, _point_columns, "x, y, east, north")
    rows = list(table.rows())
    if len(rows) < 4:
        raise UserError(f"{path} has {len(rows)} control points, and four or more are needed.")

    def columns(*names: str) -> np.ndarray:
        return np.array([[table.number(line, row, name) for name in names] for line, row in rows])

    if table.header.columns.keys() >= {"east", "north"}:
        ground = columns("east", "north")
    else:
        ground = offsets_between(columns("lon", "lat")[0], columns("lon", "lat"))
    heights = columns("up")[:, 0] if any(row.get("up") for _, row in rows) else None
    return columns("x", "y"), ground - ground.mean(0), heights


def _by_camera(pixels: np.ndarray, points: np.ndarray, size_wh: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The pinhole camera that sees these points best: its view of the plane at height 0, and where it puts them."""
    cv2 = import_opencv()

    def projection(log_focal: float) -> np.ndarray:
        focal = math.exp(log_focal) * max(size_wh)
        lens = np.array([[focal, 0, size_wh[0] / 2], [0, focal, size_wh[1] / 2], [0, 0, 1]])
        _, turn, shift = cv2.solvePnP(points, pixels, lens, None, flags=cv2.SOLVEPNP_SQPNP)
        turn, shift = cv2.solvePnPRefineLM(points, pixels, lens, None, turn, shift)
        return lens @ np.hstack([cv2.Rodrigues(turn)[0], shift])

    def misfit(log_focal: float) -> float:
        return float(((_mapped(projection(log_focal), points) - pixels) ** 2).sum())

    start = min(np.linspace(-1.2, 2, 17), key=misfit)
    best = projection(minimize_scalar(misfit, bounds=(start - 0.2, start + 0.2), method="bounded").x)
    return best[:, [0, 1, 3]], _mapped(best, points)


def _mapped(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    mapped = points @ matrix[:, :-1].T + matrix[:, -1]
    return mapped[..., :2] / mapped[..., 2:]


@dataclass(frozen=True, eq=False)
class Water:
    homography: np.ndarray  # from pixels to metres; its last row gives 1 at the control points
    misfit_px: float | None = None

    @classmethod
    def from_above(cls, metres_per_pixel: float) -> Self:
        return cls(np.diag([metres_per_pixel, metres_per_pixel, 1]))

    @classmethod
    def from_points(cls, path: Path, size_wh: tuple[int, int], level: float | None) -> Self:
        pixels, ground, heights = _read_points(path)
        if not (np.abs(pixels / size_wh - 0.5) <= 0.52).all():
            raise UserError(f"{path}: x and y are pixels, but some lie outside the frame of {size_wh[0]}x{size_wh[1]}.")
        if np.ptp(ground) < LEAST_METRES:
            raise UserError(f"{path}: east and north are metres. For degrees, call the columns lat and lon.")
        for points in (pixels, ground):
            spreads = np.linalg.svd(points - points.mean(0), compute_uv=False)
            if not spreads[1] > 0.02 * spreads[0]:
                raise UserError(f"{path}: the control points lie in one line. Take some on each bank.")
        if heights is None and level is not None:
            raise UserError(f"--water-level needs the points' own heights, but {path} has no column 'up'.")
        if heights is not None and level is None and np.ptp(heights) > 2 * LEVEL_METRES:
            raise UserError(f"{path}: the points lie at different heights. Give --water-level, in the same units.")
        if heights is not None and level is not None and np.abs(heights - level).max() > LEVEL_METRES:
            to_pixels, placed = _by_camera(pixels, np.column_stack([ground, heights - level]), size_wh)
        else:
            to_pixels = import_opencv().findHomography(ground, pixels)[0]
            placed = pixels * np.nan if to_pixels is None else _mapped(to_pixels, ground)
        misfits = np.hypot(*(placed - pixels).T)
        if misfits.max() <= MAX_MISFIT * max(size_wh) and np.linalg.cond(to_pixels) < 1e12:
            homography = np.linalg.inv(to_pixels)
            nearness = pixels @ homography[2, :2] + homography[2, 2]
            if (nearness * nearness[0] > 0).all():
                return cls(homography / np.median(nearness), float(np.sqrt((misfits**2).mean())))
        raise UserError(f"{path}: no camera sees the control points like this. Check that each row is one point.")

    def metres(self, xy: np.ndarray) -> np.ndarray:
        return _mapped(self.homography, xy)

    def distance(self, start_xy: np.ndarray, end_xy: np.ndarray) -> float:
        return math.dist(self.metres(start_xy), self.metres(end_xy))

    def resolution(self, xy: np.ndarray) -> float:
        """Metres a pixel, in the direction that perspective does not shorten."""
        return float(np.linalg.svd(self.metres(xy + np.eye(2)) - self.metres(xy), compute_uv=False)[1])

    def in_range(self, view: shapely.Geometry) -> shapely.Geometry:
        """The part of the view that lies well below the horizon."""
        slope, offset = self.homography[2, :2], self.homography[2, 2] - 1 / MAX_RANGE
        if (shapely.get_coordinates(view) @ slope + offset >= 0).all():
            return view
        nearer = slope / np.hypot(*slope)
        start, along, far = -offset * slope / (slope @ slope), nearer[::-1] * (1, -1), 10 * view.length
        return view & shapely.Polygon([start + far * each for each in (along, along + nearer, nearer - along, -along)])

    def on_water(self, shape: shapely.Geometry) -> shapely.Geometry:
        return shapely.transform(shape, self.metres)
