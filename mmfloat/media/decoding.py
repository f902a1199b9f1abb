"""Pixels as they are stored, by decoders that report damage and keep what a deep image shows."""

import re
import warnings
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


def _is_damage(complaint: str, content: bytes) -> bool:
    if not (left_over := _LEFT_OVER.search(complaint)):
        return bool(_LOST_PIXELS.search(complaint))
    end = content.rfind(b"\xff\xd9")
    return len(content[max(end - int(left_over[1]), 0) : end].strip(b"\0\xff")) > HARMLESS_BYTES


def jpeg_pixels(image: Image.Image, path: str, wanted_wh: tuple[int, int]) -> np.ndarray:
    """At a half, a quarter or an eighth if that is enough. Pillow and OpenCV fill in lost parts without a word."""
    # A side that does not divide would be padded, which would shift the boxes.
    sides = list(zip(image.size, wanted_wh, strict=True))
    part = next((n for n in (8, 4, 2) if all(side >= n * wanted and side % n == 0 for side, wanted in sides)), 1)
    content = Path(path).read_bytes()
    try:
        return simplejpeg.decode_jpeg(content, min_width=image.width // part, min_height=image.height // part)
    except ValueError as complaint:
        if _is_damage(str(complaint), content):
            raise OSError(f"it is truncated or damaged: {complaint}") from complaint
    return rgb_of(image)


def as_bytes(deep: np.ndarray) -> np.ndarray:
    """Sensors store 10, 12 or 14 bits in 16, so the depth is that of the values. The top one may mean 'no data'."""
    bits = int(deep.max(where=deep < 65535, initial=255)).bit_length()
    return (deep.clip(0) >> bits + bits % 2 - 8).clip(max=255).astype(np.uint8)


def rgb_of(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I"):
        return as_bytes(np.asarray(image))[..., None].repeat(3, axis=2)
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def has_deep_colour(image: ImageFile.ImageFile) -> bool:
    """Whether it may have over 8 bits in each colour, of which Pillow would keep only the top ones."""
    if image.format == "TIFF":
        return image.mode.startswith("RGB") and np.max(image.getexif().get(Base.BitsPerSample, 8)) > 8
    if image.format == "PNG":
        return image.mode.startswith("RGB") and ";16" in str(image.tile[0].args)
    return image.format == "JPEG2000" and image.mode.startswith("RGB")


def deep_pixels(path: str) -> np.ndarray:
    import rasterio

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        with rasterio.MemoryFile(Path(path).read_bytes()) as file, file.open() as raster:
            bands = raster.read([1, 2, 3] if raster.count >= 3 else [1, 1, 1])
    return np.ascontiguousarray(as_bytes(bands).transpose(1, 2, 0))
