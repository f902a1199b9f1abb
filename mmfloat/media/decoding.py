"""Pixels as they are stored, by decoders that report damage and keep what a deep image shows."""

import re
import warnings
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
import simplejpeg
from PIL import Image, ImageFile
from PIL.ExifTags import Base

# What libjpeg says when pixels are lost. It also warns of harmless quirks, such as bytes between header segments.
_LOST_PIXELS = re.compile(r"premature end|bad (huffman|arithmetic) code|instead of RST", re.IGNORECASE)
_LEFT_OVER = re.compile(r"(\d+) extraneous bytes before marker 0xd[0-79]")
# Some cameras leave a few bytes after the last block.
HARMLESS_BYTES = 16
_MARKER, _START_OF_DATA, _END = re.compile(rb"\xff[\xc0-\xcf\xda-\xfe]"), b"\xff\xda", b"\xff\xd9"
_LOST_CLUSTER, HOT_SHARE = bytes(4096), 2e-5


def _without_extras(content: bytes) -> bytes:
    """The first picture's tables and data. libjpeg stops at its first complaint, so a quirk would hide damage."""
    kept, at = [content[:2]], 2
    while (marker := _MARKER.search(content, at)) and marker[0] != _START_OF_DATA:
        at = marker.end() + int.from_bytes(content[marker.end() : marker.end() + 2])
        if not 0xE0 <= marker[0][1] < 0xEE:
            kept.append(content[marker.start() : at])
    return b"".join([*kept, content[marker.start() if marker else at :].partition(_END)[0], _END])


def _is_damage(complaint: str, content: bytes) -> bool:
    if not (left_over := _LEFT_OVER.search(complaint)):
        return bool(_LOST_PIXELS.search(complaint))
    return len(content[-2 - int(left_over[1]) : -2].strip(b"\0\xff")) > HARMLESS_BYTES


def jpeg_pixels(image: Image.Image, path: str, wanted_wh: tuple[int, int]) -> np.ndarray:
    """At a half, a quarter or an eighth if that is enough. Pillow and OpenCV fill in lost parts without a word."""
    # A side that does not divide would be padded, which would shift the boxes.
    sides = list(zip(image.size, wanted_wh, strict=True))
    part = next((n for n in (8, 4, 2) if all(side >= n * wanted and side % n == 0 for side, wanted in sides)), 1)
    decode = partial(simplejpeg.decode_jpeg, min_width=image.width // part, min_height=image.height // part)
    with suppress(ValueError):
        return decode(content := Path(path).read_bytes())
    try:
        return decode(content := _without_extras(content))
    except ValueError as complaint:
        if _is_damage(str(complaint), content):
            raise OSError(f"it is truncated or damaged: {complaint}") from complaint
    return rgb_of(image)


def refuse_lost_clusters(image: Image.Image, path: str) -> None:
    """HEIC's and WebP's decoders make a picture of any bytes, but neither format's data has a cluster of zeros."""
    if image.format in ("HEIF", "WEBP") and _LOST_CLUSTER not in (image.info.get("exif") or b""):
        content = Path(path).read_bytes()
        start = content.find(b"mdat" if image.format == "HEIF" else b"VP8 ")
        if start >= 0 and _LOST_CLUSTER in content[start:].rstrip(b"\0"):
            raise OSError("it is damaged: a part of it is zeros")


def brightest(deep: np.ndarray) -> int:
    """But for a few hot pixels, and for the values that stand for no data."""
    counts = np.bincount(deep.clip(0, 65535).ravel(), minlength=65536)
    counts[[32767, 65535]] = 0
    return max(int(counts.cumsum().searchsorted(counts.sum() * (1 - HOT_SHARE))), 255)


def as_bytes(deep: np.ndarray, top: int | None = None) -> np.ndarray:
    """Sensors store 10 to 14 bits in 16, so the depth is that of the values."""
    bits = (top or brightest(deep)).bit_length()
    return (deep.clip(0) >> (8 if bits > 14 else bits - 8)).clip(max=255).astype(np.uint8)


def rgb_of(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I"):
        return as_bytes(np.asarray(image))[..., None].repeat(3, axis=2)
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def has_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Whether it may have over 8 bits in each colour, of which Pillow would keep only the top ones."""
    if image.format == "TIFF":
        bits, is_rgb = np.max(image.getexif().get(Base.BitsPerSample, 8)), image.mode.startswith("RGB")
        # GDAL calls three bands grey unless told otherwise, and Pillow then reads only the first.
        return bits > 8 if is_rgb else len(image.getbands()) < 3 <= image.getexif().get(Base.SamplesPerPixel, 1)
    if image.format == "PNG":
        return image.mode.startswith("RGB") and ";16" in str(image.tile[0].args)
    if image.format == "PPM":
        return image.mode == "RGB" and "65535" in str(image.tile[0].args)
    return image.format == "JPEG2000" and image.mode.startswith("RGB")


def deep_pixels(path: str, most_pixels: int) -> np.ndarray:
    import rasterio

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.MemoryFile(Path(path).read_bytes()) as file, file.open() as raster:
            if raster.dtypes[0] not in ("uint8", "uint16") or raster.width * raster.height > most_pixels:
                raise OSError(f"it has {raster.width}x{raster.height} pixels of {raster.dtypes[0]}")
            bands = raster.read([1, 2, 3] if raster.count >= 3 else [1, 1, 1])
    return np.ascontiguousarray(as_bytes(bands).transpose(1, 2, 0))
