"""Image files as upright 8-bit RGB, whatever their mode and EXIF orientation."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from mmfloat.errors import UserError
from mmfloat.upstream.opencv import import_opencv

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".jfif", ".png", ".bmp", ".tif", ".tiff", ".webp"})
MAX_PIXELS = 150_000_000

# MAX_PIXELS is the limit; Pillow would start to warn below it.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

# Per EXIF orientation, what makes stored pixels upright: swap the axes, then mirror x, then mirror y.
_UPRIGHT_STEPS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


class ImageError(UserError):
    def __init__(self, path: str, cause: str) -> None:
        super().__init__(f"{path}: {cause}")
        self.cause = cause


class Header(NamedTuple):
    stored_wh: tuple[int, int]
    orientation: int

    @property
    def upright_wh(self) -> tuple[int, int]:
        return self.stored_wh[::-1] if _UPRIGHT_STEPS[self.orientation][0] else self.stored_wh

    def upright_boxes(self, stored_boxes: np.ndarray) -> np.ndarray:
        swap, *mirrors = _UPRIGHT_STEPS[self.orientation]
        boxes = stored_boxes[:, [1, 0, 3, 2]] if swap else stored_boxes.copy()
        for axis, (mirror, length) in enumerate(zip(mirrors, self.upright_wh, strict=True)):
            if mirror:
                boxes[:, [axis, axis + 2]] = length - boxes[:, [axis + 2, axis]]
        return boxes


@contextmanager
def opened(path: str) -> Iterator[Image.Image]:
    too_large = f"the image is over the limit of {MAX_PIXELS // 10**6} megapixels; cut it into parts"
    try:
        with Image.open(path) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ImageError(path, too_large)
            if image.mode == "F":
                raise ImageError(path, "its pixels are floating-point, of no fixed range; save it with 8 or 16 bits")
            yield image
    except Image.DecompressionBombError as error:
        raise ImageError(path, too_large) from error
    except (OSError, SyntaxError, ValueError) as error:
        raise ImageError(path, f"the image cannot be read ({error}); replace or remove it") from error


def _orientation(image: Image.Image) -> int:
    # The base method, since PNG's would decode all pixels to look for a tag behind them.
    value = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
    return value if value in _UPRIGHT_STEPS else 1


def header_of(image: Image.Image) -> Header:
    header = Header(image.size, _orientation(image))
    # Pillow turns TIFF files upright by itself, and reports that size.
    return header._replace(stored_wh=header.upright_wh) if image.format == "TIFF" else header


def read_header(path: str) -> Header:
    with opened(path) as image:
        return header_of(image)


def resized(pixels: np.ndarray, size_wh: tuple[int, int]) -> np.ndarray:
    if size_wh == pixels.shape[1::-1]:
        return pixels
    cv2 = import_opencv()
    # Down to half size, bilinear interpolation passes over no pixel, and is nine times as fast as area averaging.
    halves = max(size_wh) * 2 <= max(pixels.shape[:2])
    return cv2.resize(pixels, size_wh, interpolation=cv2.INTER_AREA if halves else cv2.INTER_LINEAR)


def _rgb(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I"):
        grey = (np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8)
        return np.repeat(grey[..., None], 3, axis=2)
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def _decode_jpeg(path: str, stored_wh: tuple[int, int], wanted_wh: tuple[int, int]) -> np.ndarray:
    """At a half, a quarter or an eighth if that is enough. OpenCV takes half the time that Pillow does."""
    cv2 = import_opencv()
    reductions = {
        8: cv2.IMREAD_REDUCED_GRAYSCALE_8,
        4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
        2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
    }
    # A side that does not divide would be padded, which would shift the boxes.
    fits = (
        f
        for n, f in reductions.items()
        if all(s >= n * w and s % n == 0 for s, w in zip(stored_wh, wanted_wh, strict=True))
    )
    pixels = cv2.imdecode(
        np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION | next(fits, 0)
    )
    if pixels is None:
        raise OSError("it is truncated or damaged")
    return pixels


def _upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    swap, mirror_x, mirror_y = _UPRIGHT_STEPS[orientation]
    pixels = pixels.swapaxes(0, 1) if swap else pixels
    return np.ascontiguousarray(pixels[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1])


def read_image(path: str, size_wh: tuple[int, int] | None = None) -> np.ndarray:
    """(H, W, 3) pixels, resized to `size_wh` if that is given."""
    with opened(path) as image:
        orientation = 1 if image.format == "TIFF" else _orientation(image)
        wanted = image.size if size_wh is None else size_wh[::-1] if _UPRIGHT_STEPS[orientation][0] else size_wh
        pixels = _decode_jpeg(path, image.size, wanted) if image.format in ("JPEG", "MPO") else _rgb(image)
    return _upright(resized(pixels, wanted) if size_wh else pixels, orientation)


def pixels_of(image: Any) -> np.ndarray:
    """A PIL image, or an RGB or grey array or tensor of bytes or of floats from 0 to 1, as (H, W, 3) bytes."""
    if isinstance(image, Image.Image):
        return _rgb(ImageOps.exif_transpose(image))
    is_tensor = hasattr(image, "detach")
    if is_tensor:
        image = (image.float() if image.is_floating_point() else image).detach().cpu()
    pixels = np.asarray(image)
    shape, channels = pixels.shape, (1, 3, 4)
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels[0] if pixels.ndim == 4 and len(pixels) == 1 else pixels
    if (
        pixels.ndim == 3
        and len(shape) > 2
        and len(pixels) in channels
        and (is_tensor or pixels.shape[2] not in channels)
    ):
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim != 3 or pixels.shape[2] not in channels or not 0 < pixels[..., 0].size <= MAX_PIXELS:
        raise UserError(f"An image is (H, W, 3) or (3, H, W), of up to {MAX_PIXELS // 10**6} megapixels, not {shape}.")
    if pixels.dtype != np.uint8:
        if pixels.dtype.kind != "f" or not (pixels.min() >= 0 and pixels.max() <= 1):
            raise UserError(f"Pixels are uint8, or floats from 0 to 1. These are {pixels.dtype} up to {pixels.max()}.")
        pixels = (pixels * 255).round().astype(np.uint8)
    return np.ascontiguousarray(pixels.repeat(3, axis=2) if pixels.shape[2] == 1 else pixels[..., :3])
