"""The user's cut-outs, each as (H, W, 4) RGBA bytes."""

from pathlib import Path

import numpy as np

from mmfloat.errors import UserError
from mmfloat.media.images import opened, resized
from mmfloat.media.sources import find_photos
from mmfloat.ops.placement import fitted_size

LONGEST_KEPT = 384


def trimmed(pixels: np.ndarray) -> np.ndarray:
    rows, columns = np.nonzero(pixels[..., 3] > 127)
    return np.ascontiguousarray(pixels[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1])


def read_cutouts(folder: str) -> list[tuple[str, np.ndarray]]:
    """Each with the name of the folder that it lies in, and trimmed to what is not transparent."""
    cutouts = []
    for path in find_photos(folder, "cut-outs"):
        with opened(path) as image:
            pixels, has_alpha = np.array(image.convert("RGBA")), image.has_transparency_data
        if not (has_alpha and (pixels[..., 3] > 127).any()):
            raise UserError(f"{path} is no cut-out. Save an object as a PNG with a transparent background.")
        pixels = trimmed(pixels)
        size_wh = fitted_size(pixels.shape[1], pixels.shape[0], min(max(pixels.shape[:2]), LONGEST_KEPT))
        cutouts.append((Path(path).parent.name, resized(pixels, size_wh)))
    return cutouts
