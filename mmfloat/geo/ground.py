"""From a photo's pixels to the water: a pinhole camera over a level plane."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely
from pyproj import Geod, Proj
from scipy.spatial.transform import Rotation

from mmfloat.geo.pose import Pose

# Nearer to the horizon, a degree of pitch moves a position by more than twice the camera's height.
MIN_DEPRESSION_DEGREES = 5
MAX_RANGE_IN_HEIGHTS = 1 / np.tan(np.radians(MIN_DEPRESSION_DEGREES))
POINTS_PER_EDGE = 8
_WGS84 = Geod(ellps="WGS84")


def rays(pose: Pose, size_wh: tuple[int, int], pixels_xy: np.ndarray) -> np.ndarray:
    """(N, 3): east, north and down, each one unit long along the camera's axis."""
    forward_right_down = np.column_stack([np.ones(len(pixels_xy)), (pixels_xy - np.divide(size_wh, 2)) / pose.focal_px])
    turn = Rotation.from_euler("ZYX", [pose.yaw, pose.pitch, pose.roll], degrees=True).as_matrix()
    return forward_right_down @ turn[[1, 0, 2]].T


def on_water(pose: Pose, size_wh: tuple[int, int], pixels_xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Metres east and north of the camera (N, 2), and metres per pixel (N,). NaN near and above the horizon."""
    directions = rays(pose, size_wh, pixels_xy)
    down = np.where(np.hypot(*directions.T[:2]) <= directions[:, 2] * MAX_RANGE_IN_HEIGHTS, directions[:, 2], np.nan)
    depth = pose.height / down
    return directions[:, :2] * depth[:, None], depth / pose.focal_px


def lon_lat(pose: Pose, offsets: np.ndarray) -> np.ndarray:
    east, north = offsets.T
    start = np.full(len(offsets), pose.lon), np.full(len(offsets), pose.lat)
    return np.column_stack(_WGS84.fwd(*start, np.degrees(np.arctan2(east, north)), np.hypot(east, north))[:2])


def offset_between(start: Pose, end: Pose) -> np.ndarray:
    azimuth, _, metres = _WGS84.inv(start.lon, start.lat, end.lon, end.lat)
    return metres * np.array([np.sin(np.radians(azimuth)), np.cos(np.radians(azimuth))])


def outline(pose: Pose, size_wh: tuple[int, int]) -> np.ndarray | None:
    """The water that a photo shows, as offsets from the camera, as far out as positions are given."""
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]) * size_wh
    offsets = on_water(pose, size_wh, corners[:4])[0]
    if not np.isnan(offsets).any():
        return offsets
    border = np.linspace(corners[:-1], corners[1:], POINTS_PER_EDGE, endpoint=False, axis=1).reshape(-1, 2)
    offsets, level = on_water(pose, size_wh, border)[0], rays(pose, size_wh, border)[:, :2]
    farthest = level / np.hypot(*level.T)[:, None].clip(min=1e-9) * pose.height * MAX_RANGE_IN_HEIGHTS
    return None if np.isnan(offsets).all() else np.where(np.isnan(offsets), farthest, offsets)


@dataclass(frozen=True)
class Plane:
    """An equal-area map in metres around the survey, which has no seam at the antimeridian."""

    projection: Proj

    @classmethod
    def around(cls, poses: Sequence[Pose]) -> "Plane":
        centre = sorted(poses, key=lambda pose: pose.lat)[len(poses) // 2]
        return cls(Proj(proj="laea", lat_0=centre.lat, lon_0=centre.lon, ellps="WGS84"))

    def metres(self, points_lon_lat: np.ndarray) -> np.ndarray:
        return np.column_stack(self.projection(*points_lon_lat.T))

    def cameras(self, poses: Sequence[Pose]) -> np.ndarray:
        return self.metres(np.array([(pose.lon, pose.lat) for pose in poses]))

    def degrees(self, points_xy: np.ndarray) -> np.ndarray:
        return np.column_stack(self.projection(points_xy[:, 0], points_xy[:, 1], inverse=True))

    def footprint(self, pose: Pose, size_wh: tuple[int, int]) -> shapely.Geometry:
        offsets = outline(pose, size_wh)
        if offsets is None:
            return shapely.Polygon()
        polygon = shapely.Polygon(self.metres(lon_lat(pose, offsets)))
        return polygon if polygon.is_valid else polygon.convex_hull
