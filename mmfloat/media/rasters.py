"""GeoTIFF files, a window at a time, so that an orthomosaic need not fit in memory."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import shapely
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.features import shapes

from mmfloat.media.decoding import as_bytes, brightest
from mmfloat.media.images import ImageError, resized
from mmfloat.ops.placement import PAD_VALUE, Rect, fitted_size, stretch_boxes
from mmfloat.upstream.opencv import import_opencv

# Enough for a row of tiles of a file that is stored in strips. GDAL would take a twentieth of the memory.
CACHE_BYTES = 400 * 2**20
OVERVIEW_SIDE, OVERVIEW_WINDOW = 3000, 2048
DEPTH_SAMPLES = 6


def _open(path: str) -> Any:
    # Only this driver, since others follow references to further files and hosts.
    with warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning):
        return rasterio.open(Path(path), driver="GTiff")


def is_georeferenced(path: str) -> bool:
    with suppress(OSError, ValueError), _open(path) as file:
        return bool(file.crs and (file.crs.is_geographic or file.crs.is_projected) and not file.transform.is_identity)
    return False


class Raster:
    """It keeps a small copy of what has been read, since reading all of it again for a map would double the time."""

    def __init__(self, path: str) -> None:
        self.path, self._lock = path, threading.RLock()
        with self._reading():
            self._file = file = _open(path)
        self.size_wh, self.crs, self.transform = (file.width, file.height), file.crs.to_wkt(), file.transform
        kinds, colours = list(file.colorinterp), (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
        if file.dtypes[0] not in ("uint8", "uint16") or ColorInterp.palette in kinds:
            raise ImageError(path, "this map is no photo; an orthomosaic has red, green and blue of 8 or 16 bits")
        fallback = [1, 2, 3] if file.count >= 3 else [1, 1, 1]
        self._bands = [kinds.index(colour) + 1 for colour in colours] if set(colours) <= set(kinds) else fallback
        self._alpha = kinds.index(ColorInterp.alpha) + 1 if ColorInterp.alpha in kinds else None
        self._has_mask = bool(self._alpha) or MaskFlags.all_valid not in file.mask_flag_enums[0]
        width, height = fitted_size(*self.size_wh, min(OVERVIEW_SIDE, max(self.size_wh)))
        self._overview, self._is_read = np.zeros((height, width, 4), np.uint8), np.zeros((height, width), bool)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with self._lock, rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES):
                yield
        except rasterio.errors.RasterioError as error:
            raise ImageError(self.path, "this map is truncated or damaged; export it again") from error

    @cached_property
    def _brightest(self) -> int:
        """Of some windows, so that all get the same depth."""
        starts = (np.linspace(0, max(side - 256, 0), DEPTH_SAMPLES).astype(int).tolist() for side in self.size_wh)
        lefts, tops = starts
        parts = (self._file.read(self._bands, window=((y, y + 256), (x, x + 256))) for y in tops for x in lefts)
        return brightest(np.concatenate([part.ravel() for part in parts]))

    def read(self, rect: Rect, size_wh: tuple[int, int] | None = None) -> tuple[np.ndarray, np.ndarray]:
        """RGB bytes, grey where there is no data, and a mask that is 0 there."""
        left, top, right, bottom = rect
        size_wh = size_wh or (right - left, bottom - top)
        # Up to twice the size, resizing here is faster, and the same as for a photo.
        width, height = min(right - left, 2 * size_wh[0]), min(bottom - top, 2 * size_wh[1])
        window = {"window": ((top, bottom), (left, right)), "resampling": Resampling.average}
        with self._reading():
            # GDAL fills this in the order of pixels, which saves shuffling the bands afterwards.
            pixels = np.empty((height, width, 3), self._file.dtypes[0])
            self._file.read(self._bands, out=pixels.transpose(2, 0, 1), **window)
            mask = self._mask(pixels, window)
            pixels = pixels if pixels.dtype == np.uint8 else as_bytes(pixels, self._brightest)
        if not mask.all():
            pixels[mask == 0] = PAD_VALUE
        self._remember(rect, pixels, mask)
        return resized(pixels, size_wh), resized(mask, size_wh)

    def _mask(self, pixels: np.ndarray, window: dict[str, Any]) -> np.ndarray:
        shape = pixels.shape[:2]
        if self._alpha:
            return (self._file.read(self._alpha, out_shape=shape, **window) > 0) * np.uint8(255)
        if MaskFlags.nodata in self._file.mask_flag_enums[0]:
            return 255 - import_opencv().inRange(pixels, *[(self._file.nodata,) * 3] * 2)
        return self._file.read_masks(1, out_shape=shape, **window) if self._has_mask else np.full(shape, 255, np.uint8)

    def _remember(self, rect: Rect, pixels: np.ndarray, mask: np.ndarray) -> None:
        small = (0, 0, *self._is_read.shape[::-1])
        x1, y1, x2, y2 = stretch_boxes(np.array(rect), (0, 0, *self.size_wh), small).round().astype(int).tolist()
        place, cv2 = np.s_[y1:y2, x1:x2], import_opencv()
        if not self._is_read[place].all() and pixels.shape[1] >= x2 - x1:
            self._overview[place][..., :3] = resized(
                cv2.resize(pixels, (2 * (x2 - x1), 2 * (y2 - y1))), (x2 - x1, y2 - y1)
            )
            self._overview[place][..., 3] = cv2.resize(mask, (x2 - x1, y2 - y1), interpolation=cv2.INTER_NEAREST_EXACT)
            self._is_read[place] = True

    @cached_property
    def overview(self) -> np.ndarray:
        """RGBA, of all of it. Without a stated mask, pure black or white that reaches the border is no data."""
        (width, height), shrink = self.size_wh, max(self._is_read.shape) / max(self.size_wh)
        for top in range(0, height, OVERVIEW_WINDOW):
            for left in range(0, width, OVERVIEW_WINDOW):
                rect = left, top, min(left + OVERVIEW_WINDOW, width), min(top + OVERVIEW_WINDOW, height)
                x1, y1, x2, y2 = (round(value * shrink) for value in rect)
                if not self._is_read[y1:y2, x1:x2].all():
                    self.read(rect, (x2 - x1 + 1, y2 - y1 + 1))
        if not self._has_mask:
            cv2, colours = import_opencv(), np.ascontiguousarray(self._overview[..., :3])
            blank = cv2.inRange(colours, (0, 0, 0), (1, 1, 1)) | cv2.inRange(colours, (254,) * 3, (255,) * 3)
            patches = cv2.connectedComponents(np.pad(blank, 1, constant_values=255))[1]
            self._overview[patches[1:-1, 1:-1] == patches[0, 0], 3] = 0
        return self._overview

    def outline(self) -> shapely.Geometry:
        """Of where it has data, in its pixels."""
        valid = (self.overview[..., 3] > 0).astype(np.uint8)
        # Single pixels of deep shadow often have the value that stands for no data.
        valid = rasterio.features.sieve(valid, 16) if valid.size > 16 else valid
        parts = shapely.MultiPolygon([shapely.geometry.shape(part) for part, _ in shapes(valid, valid > 0)])
        return shapely.transform(
            parts.simplify(0.7), lambda points: points * np.divide(self.size_wh, valid.shape[::-1])
        )
