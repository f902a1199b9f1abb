"""Image files as upright 8-bit RGB, whatever their mode and EXIF orientation."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from mmfloat.errors import UserError
from mmfloat.ops.placement import PAD_VALUE, Placement
from mmfloat.upstream import import_opencv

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
def _opened(path: str) -> Iterator[Image.Image]:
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


def read_header(path: str) -> Header:
    with _opened(path) as image:
        header = Header(image.size, _orientation(image))
        # Pillow turns TIFF files upright by itself, and reports that size.
        return header._replace(stored_wh=header.upright_wh) if image.format == "TIFF" else header


def read_image(path: str, size_wh: tuple[int, int] | None = None) -> np.ndarray:
    """(H, W, 3) pixels, resized to `size_wh` if that is given."""
    with _opened(path) as image:
        swap, mirror_x, mirror_y = _UPRIGHT_STEPS[1 if image.format == "TIFF" else _orientation(image)]
        if size_wh:
            size_wh = size_wh[::-1] if swap else size_wh
            # JPEG can decode at a half, a quarter or an eighth. A fraction of a pixel then pads odd sizes.
            image.draft(None, size_wh)
        if image.mode.startswith("I"):
            grey = (np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8)
            pixels = np.repeat(grey[..., None], 3, axis=2)
        else:
            pixels = np.array(image if image.mode == "RGB" else image.convert("RGB"))
    if size_wh and size_wh != pixels.shape[1::-1]:
        cv2 = import_opencv()
        shrinks = size_wh[0] < pixels.shape[1]
        pixels = cv2.resize(pixels, size_wh, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR)
    pixels = pixels.swapaxes(0, 1) if swap else pixels
    return np.ascontiguousarray(pixels[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1])


def read_letterboxed(path: str, size_wh: tuple[int, int], long_side: int) -> tuple[np.ndarray, Placement]:
    """A whole image as a network takes it, and the record that maps boxes back."""
    placement, (width, height) = Placement.letterbox(*size_wh, long_side)
    x1, y1, x2, y2 = placement.target
    canvas = np.full((height, width, 3), PAD_VALUE, np.uint8)
    canvas[y1:y2, x1:x2] = read_image(path, (x2 - x1, y2 - y1))
    return canvas, placement
