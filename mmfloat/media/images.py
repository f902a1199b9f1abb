"""Image files as upright 8-bit RGB, whatever their mode and EXIF orientation."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps, ImageSequence, UnidentifiedImageError

from mmfloat.errors import UserError
from mmfloat.media.decoding import deep_pixels, has_deep_colour, jpeg_pixels, refuse_lost_clusters, rgb_of
from mmfloat.upstream.opencv import import_opencv

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".bmp", ".tif", ".tiff", ".webp", ".avif", ".heic", ".heif"}
    | {".hif", ".jp2", ".j2k", ".gif", ".ppm", ".pgm"}
)
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
MAX_PIXELS = 150_000_000
RAW_ADVICE = "this format cannot be read; save the photo as JPEG"
_TOO_LARGE = "the image is over the limit of {} megapixels; cut it into parts"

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


@cache
def _formats() -> tuple[str, ...]:
    """Those of photos. Some of Pillow's others would take any bytes, or start a program."""
    from pillow_heif import register_heif_opener

    register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
    return "TIFF", "WEBP", "AVIF", "HEIF", "JPEG2000", "BMP", "GIF", "PPM", "QOI", "PSD"


def identified(path: str) -> ImageFile.ImageFile:
    """By its content. Raises `UnidentifiedImageError` for what is no photo."""
    try:
        return Image.open(path, formats=("JPEG", "PNG"))  # which saves loading the other decoders
    except UnidentifiedImageError:
        try:
            return Image.open(path, formats=_formats())
        except UnidentifiedImageError:
            with open(path, "rb") as file:
                if not file.read(4).startswith(TIFF_STARTS):
                    raise
    # GDAL writes TIFF files whose bands Pillow does not know.
    decoded: Any = Image.fromarray(deep_pixels(path, MAX_PIXELS))
    return decoded


def _whole_pictures(image: Any) -> int:
    """Those that are more than previews, masks or depth maps."""
    if image.format != "TIFF":
        return getattr(image, "n_frames", 1) if image.format in ("PNG", "WEBP", "AVIF", "GIF") else 1
    count = sum(not image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 0b101 for _ in ImageSequence.Iterator(image))
    image.seek(0)
    return count


def _refuse_unfit(image: ImageFile.ImageFile, path: str) -> None:
    if image.width * image.height > MAX_PIXELS:
        raise ImageError(path, _TOO_LARGE.format(MAX_PIXELS // 10**6))
    if image.mode == "F":
        raise ImageError(path, "its pixels are floating-point, of no fixed range; save it with 8 or 16 bits")
    if (count := _whole_pictures(image)) != 1:
        raise ImageError(path, f"it holds {count} pictures; save each as a file" if count else RAW_ADVICE)


@contextmanager
def opened(path: str) -> Iterator[ImageFile.ImageFile]:
    try:
        with identified(path) as image:
            _refuse_unfit(image, path)
            yield image
    except Image.DecompressionBombError as error:
        raise ImageError(path, _TOO_LARGE.format(MAX_PIXELS // 10**6)) from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError, TypeError) as error:  # as decoders differ
        # Without its path, since the cause is shown in reports.
        cause = (
            "it is in no known format"
            if isinstance(error, UnidentifiedImageError)
            else getattr(error, "strerror", None)
        )
        raise ImageError(path, f"the image cannot be read ({cause or error}); replace or remove it") from error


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
    halves = size_wh[0] * 2 <= pixels.shape[1] or size_wh[1] * 2 <= pixels.shape[0]
    return cv2.resize(pixels, size_wh, interpolation=cv2.INTER_AREA if halves else cv2.INTER_LINEAR)


def upright(pixels: np.ndarray, swap: bool, mirror_x: bool, mirror_y: bool) -> np.ndarray:
    pixels = pixels.swapaxes(0, 1) if swap else pixels
    return np.ascontiguousarray(pixels[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1])


def read_image(path: str, size_wh: tuple[int, int] | None = None) -> np.ndarray:
    """(H, W, 3) pixels, resized to `size_wh` if that is given."""
    with opened(path) as image:
        refuse_lost_clusters(image, path)
        is_deep = has_deep_colour(image)
        steps = _UPRIGHT_STEPS[1 if image.format == "TIFF" and not is_deep else _orientation(image)]
        wanted = size_wh and (size_wh[::-1] if steps[0] else size_wh)
        if image.format in ("JPEG", "MPO"):
            pixels = jpeg_pixels(image, path, wanted or image.size)
        else:
            pixels = deep_pixels(path, MAX_PIXELS) if is_deep else rgb_of(image)
    return upright(resized(pixels, wanted) if wanted else pixels, *steps)


def pixels_of(image: Any) -> np.ndarray:
    """A PIL image, or an RGB or grey array or tensor of bytes or of floats from 0 to 1, as (H, W, 3) bytes."""
    if isinstance(image, Image.Image):
        return rgb_of(ImageOps.exif_transpose(image))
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
