"""A small picture of an object, to embed in a page."""

import base64
import io

import numpy as np
from PIL import Image

from mmfloat.media.images import resized
from mmfloat.ops.boxes import centres, sides

SIDE, QUALITY, CONTEXT, MIN_PIXELS = 72, 65, 1.6, 24


def encoded_crop(pixels: np.ndarray, box: np.ndarray) -> str:
    """A JPEG file in base64."""
    extent = np.array(pixels.shape[1::-1])
    side = int(min(max(sides(box).max() * CONTEXT, MIN_PIXELS), *extent))
    left, top = (centres(box) - side / 2).clip(0, extent - side).astype(int)
    file = io.BytesIO()
    crop = resized(pixels[top : top + side, left : left + side], (min(side, SIDE),) * 2)
    Image.fromarray(crop).save(file, "JPEG", quality=QUALITY, optimize=True)
    return base64.b64encode(file.getvalue()).decode()
