"""From a photo's pixels to the water: a camera over a level plane."""

from dataclasses import dataclass

import numpy as np
from pyproj import Geod, Proj

from mmfloat.geo.pose import Pose

# Nearer to the horizon, a degree of pitch moves a position by more than twice the camera's height.
MIN_DEPRESSION_DEGREES = 5
MAX_RANGE_IN_HEIGHTS = 1 / np.tan(np.radians(MIN_DEPRESSION_DEGREES))
POINTS_PER_EDGE = 8
_WGS84 = Geod(ellps="WGS84")


def _axes(pose: Pose) -> np.ndarray:
    """Columns of the camera's forward, right and down, each as east, north and down."""
    (cy, cp, cr), (sy, sp, sr) = (f(np.radians([pose.yaw, pose.pitch, pose.roll])) for f in (np.cos, np.sin))
    forward, level_right = np.array([sy * cp, cy * cp, -sp]), np.array([cy, -sy, 0])
    level_down = np.array([sy * sp, cy * sp, cp])
    return np.column_stack([forward, cr * level_right + sr * level_down, cr * level_down - sr * level_right])


def rays(pose: Pose, size_wh: tuple[int, int], pixels_xy: np.ndarray) -> np.ndarray:
    """(N, 3): east, north and down, each one unit long along the camera's axis."""
    seen = (pixels_xy - np.divide(size_wh, 2)) / pose.focal_px
    return np.column_stack([np.ones(len(seen)), pose.lens.undistorted(seen) if pose.lens else seen]) @ _axes(pose).T


def pixels_of(pose: Pose, size_wh: tuple[int, int], offsets: np.ndarray) -> np.ndarray:
    """The inverse of `on_water`, for places in or near the photo."""
    along_axes = np.column_stack([offsets, np.full(len(offsets), pose.height)]) @ _axes(pose)
    ideal = along_axes[:, 1:] / along_axes[:, :1].clip(min=1e-6)
    return (pose.lens.distorted(ideal) if pose.lens else ideal) * pose.focal_px + np.divide(size_wh, 2)


def on_water(pose: Pose, size_wh: tuple[int, int], pixels_xy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Metres east and north of the camera (N, 2), and metres per pixel (N,). NaN near and above the horizon."""
    directions = rays(pose, size_wh, pixels_xy)
    down = np.where(np.hypot(*directions.T[:2]) <= directions[:, 2] * MAX_RANGE_IN_HEIGHTS, directions[:, 2], np.nan)
    depth = pose.height / down
    metres_per_pixel = depth / pose.focal_px
    if pose.lens:  # which shows things smaller towards its corners
        steps = [np.linalg.norm(rays(pose, size_wh, pixels_xy + step) - directions, axis=1) for step in np.eye(2)]
        metres_per_pixel = depth * np.sqrt(steps[0] * steps[1])
    return directions[:, :2] * depth[:, None], metres_per_pixel


def lon_lat(pose: Pose, offsets: np.ndarray) -> np.ndarray:
    east, north = offsets.T
    start = np.full(len(offsets), pose.lon), np.full(len(offsets), pose.lat)
    return np.column_stack(_WGS84.fwd(*start, np.degrees(np.arctan2(east, north)), np.hypot(east, north))[:2])


def offsets_between(start_lon_lat: np.ndarray, end_lon_lat: np.ndarray) -> np.ndarray:
    """Metres east and north, for (..., 2) points that broadcast."""
    start, end = np.broadcast_arrays(start_lon_lat, end_lon_lat)
    azimuth, _, metres = _WGS84.inv(start[..., 0], start[..., 1], end[..., 0], end[..., 1])
    return np.stack([metres * np.sin(np.radians(azimuth)), metres * np.cos(np.radians(azimuth))], -1)


def offset_between(start: Pose, end: Pose) -> np.ndarray:
    return offsets_between(np.array([start.lon, start.lat]), np.array([end.lon, end.lat]))


def outline(pose: Pose, size_wh: tuple[int, int]) -> np.ndarray | None:
    """The water that a photo shows, as offsets from the camera, as far out as positions are given."""
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1], [0, 0]]) * size_wh
    offsets = on_water(pose, size_wh, corners[:4])[0]
    if not (pose.lens or np.isnan(offsets).any()):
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
    def around(cls, points_lon_lat: np.ndarray) -> "Plane":
        lon, lat = points_lon_lat[np.argsort(points_lon_lat[:, 1])[len(points_lon_lat) // 2]].tolist()
        return cls(Proj(proj="laea", lat_0=lat, lon_0=lon, ellps="WGS84"))

    def metres(self, points_lon_lat: np.ndarray) -> np.ndarray:
        return np.column_stack(self.projection(*points_lon_lat.T))

    def degrees(self, points_xy: np.ndarray) -> np.ndarray:
        return np.column_stack(self.projection(points_xy[:, 0], points_xy[:, 1], inverse=True))
