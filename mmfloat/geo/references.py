"""Georeferences: from an image's pixels to the ground and back. Points on the ground are longitude and latitude."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import shapely
from pyproj import Transformer

from mmfloat.geo import ground
from mmfloat.geo.pose import Pose
from mmfloat.media.rasters import Raster

# Standard errors of a small drone: in radians, and in metres with a share of the height that also covers the lens.
TILT_ERROR, YAW_ERROR, HEIGHT_ERROR, HEIGHT_ERROR_SHARE = np.radians(1), np.radians(2), 0.5, 0.02
# In camera heights. Further out an oblique photo shows hectares of water in which litter is too small to find.
COUNTED_RANGE = 3
# In metres a pixel, at which a bottle is four pixels long.
COARSEST_RESOLUTION = 0.06


class Located(NamedTuple):
    """Columns for some pixels, with NaN where there is no ground. Lengths are in metres."""

    lon_lat: np.ndarray
    metres_per_pixel: np.ndarray  # (N, 2): across and down
    errors: np.ndarray  # standard errors along each axis, beyond that of the image's own position
    warps: np.ndarray  # the part of that which does not move the whole image
    distances: np.ndarray  # from under the camera
    in_range: np.ndarray  # whether it is near enough to count


class Georeference(Protocol):
    size_wh: tuple[int, int]

    @property
    def position(self) -> np.ndarray: ...

    @property
    def resolution(self) -> float:
        """The metres in a pixel, where they are fewest."""

    def locate(self, pixels_xy: np.ndarray) -> Located: ...

    def pixels_of(self, lon_lat: np.ndarray) -> np.ndarray: ...

    def footprints(self, plane: ground.Plane) -> tuple[shapely.Geometry, shapely.Geometry]:
        """All that it places, and the part of that which is near enough to count."""


@dataclass
class CameraView:
    pose: Pose
    size_wh: tuple[int, int]

    @property
    def position(self) -> np.ndarray:
        return np.array([self.pose.lon, self.pose.lat])

    @property
    def resolution(self) -> float:
        return self.pose.height / self.pose.focal_px

    def locate(self, pixels_xy: np.ndarray) -> Located:
        offsets, metres_per_pixel = ground.on_water(self.pose, self.size_wh, pixels_xy)
        height, distances = self.pose.height, np.hypot(*offsets.T)
        by_turn_and_height = distances * np.hypot(YAW_ERROR, HEIGHT_ERROR / height + HEIGHT_ERROR_SHARE)
        by_tilt = TILT_ERROR * distances**2 / height
        return Located(
            ground.lon_lat(self.pose, offsets),
            metres_per_pixel[:, None].repeat(2, 1),
            np.hypot(TILT_ERROR * height + by_tilt, by_turn_and_height),
            by_turn_and_height + by_tilt,
            distances,
            distances <= COUNTED_RANGE * height,
        )

    def pixels_of(self, lon_lat: np.ndarray) -> np.ndarray:
        return ground.pixels_of(self.pose, self.size_wh, ground.offsets_between(self.position, lon_lat))

    def footprints(self, plane: ground.Plane) -> tuple[shapely.Geometry, shapely.Geometry]:
        if (offsets := ground.outline(self.pose, self.size_wh)) is None:
            return shapely.Polygon(), shapely.Polygon()
        whole = shapely.Polygon(plane.metres(ground.lon_lat(self.pose, offsets)))
        whole, reach = whole if whole.is_valid else whole.convex_hull, COUNTED_RANGE * self.pose.height
        if np.hypot(*offsets.T).max() <= reach:
            return whole, whole
        return whole, whole & shapely.Point(plane.metres(self.position[None])[0]).buffer(reach)


class MapView:
    """An orthomosaic's. Lengths are measured on the ellipsoid, since a map's own units are not ground metres."""

    def __init__(self, raster: Raster) -> None:
        self.raster, self.size_wh = raster, raster.size_wh
        self._to_degrees = Transformer.from_crs(raster.crs, "EPSG:4326", always_xy=True)

    def _lon_lat(self, pixels_xy: np.ndarray) -> np.ndarray:
        return np.column_stack(self._to_degrees.transform(*(self.raster.transform * tuple(pixels_xy.T))))

    @cached_property
    def position(self) -> Any:
        return self._lon_lat(np.divide([self.size_wh], 2))[0]

    @cached_property
    def pixel_metres(self) -> np.ndarray:
        """Across and down, in its middle."""
        return self.locate(np.divide([self.size_wh], 2)).metres_per_pixel[0]

    @property
    def resolution(self) -> float:
        return float(self.pixel_metres.max())

    def locate(self, pixels_xy: np.ndarray) -> Located:
        lon_lat, zeros = self._lon_lat(pixels_xy), np.zeros(len(pixels_xy))
        steps = [np.hypot(*ground.offsets_between(lon_lat, self._lon_lat(pixels_xy + step)).T) for step in np.eye(2)]
        return Located(lon_lat, np.column_stack(steps), zeros, zeros, zeros, zeros == 0)

    def pixels_of(self, lon_lat: np.ndarray) -> np.ndarray:
        on_map = self._to_degrees.transform(lon_lat[:, 0], lon_lat[:, 1], direction="INVERSE")
        return np.column_stack(~self.raster.transform * on_map)

    def footprints(self, plane: ground.Plane) -> tuple[shapely.Geometry, shapely.Geometry]:
        outline = shapely.segmentize(self.raster.outline(), max(self.size_wh) / 16)
        shape = shapely.make_valid(shapely.transform(outline, lambda pixels: plane.metres(self._lon_lat(pixels))))
        return shape, shape


def coarseness_note(name: str, resolution: float) -> str | None:
    if resolution <= COARSEST_RESOLUTION:
        return None
    return (
        f"{name} is too coarse for litter: a pixel is {resolution * 100:.0f} cm on the ground, and a bottle needs "
        f"{COARSEST_RESOLUTION * 100:.0f} cm or less. Its counts say nothing about litter of that size."
    )
