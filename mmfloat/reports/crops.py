"""Pictures to embed in a page, as data URLs."""

import base64
import io

import numpy as np
import simplejpeg
from PIL import Image

from mmfloat.media.images import resized
from mmfloat.ops.boxes import centres, sides
from mmfloat.ops.placement import Rect, stretch_boxes
from mmfloat.upstream.opencv import import_opencv

# A crop is this many times its object's size, and at least so many pixels, so that a wheel shows its car.
SIDE, QUALITY, CONTEXT, MIN_PIXELS = 176, 60, 5, 160
# This many make a page of about 20 to 40 MB.
MAX_CROPS = 5000
BOX_COLOUR = (255, 212, 0)


def data_url(content: bytes, format: str = "jpeg") -> str:
    return f"data:image/{format};base64,{base64.b64encode(content).decode()}"


def surroundings(box: np.ndarray, size_wh: tuple[int, int], least: int = MIN_PIXELS) -> Rect:
    side = int(min(max(sides(box).max() * CONTEXT, least), *size_wh))
    left, top = (centres(box) - side / 2).clip(0, np.subtract(size_wh, side)).astype(int).tolist()
    return left, top, left + side, top + side


def crop_jpeg(pixels: np.ndarray, rect: Rect, box: np.ndarray, side: int = SIDE) -> bytes:
    """`pixels` show `rect` of an image. The box is drawn just outside its object."""
    crop = np.array(resized(pixels, (side, side)))
    x1, y1, x2, y2 = (
        (stretch_boxes(box, rect, (0, 0, side, side)) + np.array([-3, -3, 3, 3])).round().astype(int).tolist()
    )
    import_opencv().rectangle(crop, (x1, y1), (x2, y2), BOX_COLOUR, 2)
    return jpeg(crop)


def cut_out(pixels: np.ndarray, box: np.ndarray, side: int = SIDE) -> bytes:
    """As `crop_jpeg`, from the whole image."""
    left, top, right, bottom = rect = surroundings(box, (pixels.shape[1], pixels.shape[0]))
    # Averaging areas would take four times as long as all the rest, for every detection of a video.
    return crop_jpeg(import_opencv().resize(pixels[top:bottom, left:right], (side, side)), rect, box, side)


def jpeg(pixels: np.ndarray, quality: int = QUALITY) -> bytes:
    return simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), quality, colorsubsampling="420")


def layer_url(rgba: np.ndarray) -> str:
    file = io.BytesIO()
    Image.fromarray(rgba).save(file, "WEBP", quality=70, method=1)
    return data_url(file.getvalue(), "webp")
