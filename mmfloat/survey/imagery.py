"""The picture under a survey's map: its own photos or orthomosaics, and its density, in the projection of web maps."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import shapely

from mmfloat.geo.ground import Plane
from mmfloat.media.images import ImageError, read_image, resized
from mmfloat.ops.placement import fitted_size
from mmfloat.survey.hot_spots import latest_weights
from mmfloat.survey.photo import Photo
from mmfloat.survey.results import SQUARE_METRES_PER_HECTARE, Survey
from mmfloat.threads import available_threads, prefetched
from mmfloat.upstream.opencv import import_opencv

MAX_SIDE, MAX_PIXELS, MARGIN = 4000, 5_000_000, 0.02
# Photos that lie this many times as far from the middle as most do, and over so many metres, are not in the first view.
OUTLYING, OUTLYING_METRES = 4, 500
# A photo is drawn if this share of it is new. In any case at most so many are, evenly chosen.
NEW_SHARE, MAX_DRAWN = 0.25, 1500
# In pixels of the map: where places in a photo are worked out, and where the density is.
MESH, DENSITY_STEP = 8, 8
DENSITY_BLUR_METRES = 4.0
# From nothing to the most, as RGBA.
DENSITY_COLOURS = np.array([[255, 237, 120, 0], [255, 214, 60, 130], [245, 120, 30, 180], [190, 15, 70, 215]])


def _mercator_y(lat: np.ndarray) -> np.ndarray:
    return np.degrees(np.arcsinh(np.tan(np.radians(lat))))


@dataclass(frozen=True)
class MapFrame:
    """Longitudes run on past 180, so that a survey on the antimeridian stays in one piece."""

    plane: Plane
    middle_lon: float
    corner: np.ndarray  # the longitude and Mercator's y of the top left
    degrees_per_pixel: float
    size_wh: tuple[int, int]

    @classmethod
    def of(cls, survey: Survey) -> Self:
        assert survey.plane
        shapes = np.array(
            [shape for shape in survey.footprints.values() if not shape.is_empty] or [shapely.box(-1, -1, 1, 1)]
        )
        centres = shapely.get_coordinates(shapely.centroid(shapes))
        away = np.hypot(*(centres - np.median(centres, 0)).T)
        near = shapes[away <= max(OUTLYING * np.percentile(away, 80, method="lower"), OUTLYING_METRES)]
        lon_lat = survey.plane.degrees(shapely.get_coordinates(near))
        points = cls(survey.plane, lon_lat[0, 0], np.zeros(2), 1, (0, 0)).pixels(lon_lat) * (1, -1)
        low, extent = (
            points.min(0) - MARGIN * np.ptp(points, 0).max(),
            np.ptp(points, 0) + 2 * MARGIN * np.ptp(points, 0).max(),
        )
        step = max(extent.max() / MAX_SIDE, math.sqrt(extent.prod() / MAX_PIXELS))
        width, height = np.ceil(extent / step).astype(int).tolist()
        return cls(survey.plane, lon_lat[0, 0], np.add(low, (0, height * step)), step, (width, height))

    def lat_lon(self, lon_lat: np.ndarray) -> np.ndarray:
        return np.column_stack([lon_lat[:, 1], (lon_lat[:, 0] - self.middle_lon + 180) % 360 - 180 + self.middle_lon])

    def pixels(self, lon_lat: np.ndarray) -> np.ndarray:
        lat, lon = self.lat_lon(lon_lat).T
        return (np.column_stack([lon, _mercator_y(lat)]) - self.corner) * (1, -1) / self.degrees_per_pixel

    def lon_lat(self, pixels: np.ndarray) -> np.ndarray:
        lon, y = (self.corner + pixels * (1, -1) * self.degrees_per_pixel).T
        return np.column_stack([lon, np.degrees(np.arctan(np.sinh(np.radians(y))))])

    def drawn(self, shape: shapely.Geometry) -> shapely.Geometry:
        """A shape of the survey's plane, in these pixels."""
        return shapely.transform(shape, lambda points: self.pixels(self.plane.degrees(points)))

    @property
    def metres_per_pixel(self) -> float:
        ends = self.plane.metres(self.lon_lat(np.array([[0, 0], [1, 0]]) + np.divide(self.size_wh, 2)))
        return float(np.hypot(*(ends[1] - ends[0])))


def _filled(shape: shapely.Geometry, size_wh: tuple[int, int], corner: tuple[int, int] = (0, 0)) -> np.ndarray:
    mask = np.zeros(size_wh[::-1], np.uint8)
    rings = [shapely.get_coordinates(ring) - corner for ring in shapely.get_rings(shapely.get_parts(shape))]
    return (
        import_opencv().fillPoly(mask, [ring.clip(-1e6, 1e6).round().astype(np.int32) for ring in rings], 1)
        if rings
        else mask
    )


def _worth_drawing(survey: Survey, frame: MapFrame) -> list[tuple[Photo, shapely.Geometry]]:
    """The latest first, and then earlier ones where those leave gaps."""
    size_wh = frame.size_wh[0] // MESH + 1, frame.size_wh[1] // MESH + 1
    covered, chosen = np.zeros(size_wh[::-1], bool), {}
    shapes = dict(zip(survey.footprints, frame.drawn(np.array(list(survey.footprints.values()))), strict=True))
    for least_new in (2 * NEW_SHARE, NEW_SHARE / 10, NEW_SHARE / 100):
        for index in reversed(shapes):
            if index not in chosen and survey.photos[index].path:
                shown = _filled(shapely.transform(shapes[index], lambda points: points / MESH), size_wh).view(bool)
                if np.count_nonzero(shown & ~covered) > least_new * np.count_nonzero(shown):
                    covered |= shown
                    chosen[index] = shapes[index]
    return [
        (survey.photos[index], chosen[index]) for index in sorted(chosen, reverse=True)[:: len(chosen) // MAX_DRAWN + 1]
    ]


def _laid_flat(photo: Photo, shape: shapely.Geometry, frame: MapFrame) -> tuple[tuple, np.ndarray, np.ndarray] | None:
    """Its place on the map, its pixels there, and how good a view of each it is."""
    cv2, view = import_opencv(), photo.view
    x1, y1, x2, y2 = np.clip(shape.bounds, 0, frame.size_wh * 2).round().astype(int).tolist()
    if view is None or x2 <= x1 or y2 <= y1:
        return None
    try:
        side = min(round(max(photo.size_wh) * view.resolution / frame.metres_per_pixel * 1.3), max(photo.size_wh))
        size_wh = fitted_size(*photo.size_wh, max(side, 16))
        pixels = (
            resized(photo.map_view.raster.overview[..., :3], fitted_size(*size_wh, min(max(size_wh), MAX_SIDE)))
            if photo.map_view
            else read_image(str(photo.path), size_wh)
        )
    except ImageError:
        return None
    columns, rows = (-(-length // MESH) + 2 for length in (x2 - x1, y2 - y1))
    mesh = np.stack(np.meshgrid(np.arange(columns) - 0.5, np.arange(rows) - 0.5), -1).reshape(-1, 2) * MESH + (x1, y1)
    shares = (
        (view.pixels_of(frame.lon_lat(mesh)) / photo.size_wh).clip(-1, 2).reshape(rows, columns, 2).astype(np.float32)
    )
    shares = cv2.resize(shares, None, fx=MESH, fy=MESH)[MESH : MESH + y2 - y1, MESH : MESH + x2 - x1]
    places = shares * np.array(pixels.shape[1::-1], np.float32) - 0.5
    flat = cv2.remap(pixels, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    off_centre = np.maximum(abs(shares[..., 0] - 0.5), abs(shares[..., 1] - 0.5))
    return np.s_[y1:y2, x1:x2], flat, _filled(shape, (x2 - x1, y2 - y1), (x1, y1)) * (2 - off_centre)


def mosaic(survey: Survey, frame: MapFrame) -> np.ndarray:
    """RGBA. Each place is from the photo that has it nearest to its middle. Nothing is stitched."""
    picture, best = np.zeros((*frame.size_wh[::-1], 4), np.uint8), np.zeros(frame.size_wh[::-1], np.float32)
    parts = prefetched(
        lambda each: _laid_flat(*each, frame), _worth_drawing(survey, frame), min(available_threads(), 4)
    )
    for place, pixels, quality in filter(None, parts):
        np.copyto(picture[place][..., :3], pixels, where=(quality > best[place])[..., None])
        np.maximum(best[place], quality, out=best[place])
    picture[..., 3] = (best > 0) * 255
    return picture


def density_layer(survey: Survey, frame: MapFrame) -> tuple[np.ndarray, float]:
    """RGBA, and the objects per hectare that the last colour stands for."""
    cv2, (width, height) = import_opencv(), (max(side // DENSITY_STEP, 1) for side in frame.size_wh)
    weights, shrink = latest_weights(survey), np.divide((width, height), frame.size_wh)
    x, y = (frame.pixels(survey.sightings.lon_lat[weights > 0]) * shrink).T
    counts = np.histogram2d(y, x, (height, width), ((0, height), (0, width)), weights=weights[weights > 0])[0]
    covered = frame.drawn(shapely.union_all([visit.covered for visit in survey.visits]))
    seen = _filled(shapely.transform(covered, lambda points: points * shrink - 0.5), (width, height)).astype(float)
    cell = frame.metres_per_pixel / shrink.mean()
    counts, around = (
        cv2.GaussianBlur(each, (0, 0), min(max(DENSITY_BLUR_METRES / cell, 1), 60), borderType=cv2.BORDER_CONSTANT)
        for each in (counts, seen)
    )
    density = seen * counts / around.clip(min=0.3) / cell**2 * SQUARE_METRES_PER_HECTARE
    top, stops = float(density.max()), np.linspace(0, 1, len(DENSITY_COLOURS))
    return np.dstack([np.interp(density / (top or 1), stops, channel) for channel in DENSITY_COLOURS.T]).astype(
        np.uint8
    ), top
