"""Objects to paste: the user's cut-outs, and made-up things that are no litter. Each is (H, W, 4) RGBA bytes."""

from pathlib import Path
from typing import Any

import numpy as np

from mmfloat.errors import UserError
from mmfloat.media.images import opened, resized
from mmfloat.media.sources import find_sources
from mmfloat.ops.placement import fitted_size
from mmfloat.upstream.opencv import import_opencv

LONGEST_KEPT, DECOY_SIDE = 384, 64
_STONES = ((150, 145, 138), (176, 165, 145), (110, 105, 100), (196, 192, 184), (140, 115, 95))
_LEAVES = ((80, 130, 50), (135, 165, 70), (190, 165, 60), (150, 95, 45), (175, 150, 110))
_STICKS = ((95, 75, 55), (165, 145, 115), (60, 50, 40), (195, 180, 150))


def read_cutouts(folder: str) -> list[tuple[str, np.ndarray]]:
    """Each with the name of the folder that it lies in, and trimmed to what is not transparent."""
    cutouts = []
    for source in find_sources([folder]):
        with opened(source.path) as image:
            pixels, has_alpha = np.array(image.convert("RGBA")), image.has_transparency_data
        rows, columns = np.nonzero(pixels[..., 3] > 127)
        if not (has_alpha and len(rows)):
            raise UserError(f"{source.path} is no cut-out. Save an object as a PNG with a transparent background.")
        pixels = pixels[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
        size_wh = fitted_size(*pixels.shape[1::-1], min(max(pixels.shape[:2]), LONGEST_KEPT))
        cutouts.append((Path(source.path).parent.name, resized(np.ascontiguousarray(pixels), size_wh)))
    return cutouts


def smooth_noise(rng: np.random.Generator, shape_hw: tuple[int, ...], cell: float) -> np.ndarray:
    """Of about unit spread, with features of about `cell` pixels."""
    cv2 = import_opencv()
    coarse = rng.standard_normal([int(side / cell) + 2 for side in shape_hw], np.float32)
    return cv2.resize(coarse, shape_hw[::-1], interpolation=cv2.INTER_CUBIC)


def made_up_decoy(rng: np.random.Generator) -> np.ndarray:
    """A stone, a leaf, a stick or a patch of foam."""
    y, x = np.mgrid[-1 : 1 : DECOY_SIDE * 1j, -1 : 1 : DECOY_SIDE * 1j]  # type: ignore[misc]

    def noise(cell: float) -> Any:
        return smooth_noise(rng, x.shape, cell)

    kind, grain = rng.integers(4), 0.04 * noise(2) + 0.06 * noise(9)
    if kind == 0:
        inside = 0.8 - np.hypot(x, y / rng.uniform(0.55, 1)) + 0.08 * noise(24)
        colours: Any = _STONES
        light = 0.75 + 0.35 * np.sqrt(inside.clip(0)) + 0.2 * x + 1.5 * grain
    elif kind == 1:
        inside = (
            rng.uniform(0.2, 0.6) * (1 - (x / 0.95) ** 2) - abs(y - rng.uniform(-0.2, 0.2) * x**2) + 0.02 * noise(9)
        )
        colours, light = _LEAVES, 1 + 0.12 * np.sign(y) - 0.2 * (abs(y) < 0.03) + grain
    elif kind == 2:
        bend = rng.uniform(-0.25, 0.25) * np.sin(x * rng.uniform(1, 3) + rng.uniform(0, 6))
        inside = rng.uniform(0.03, 0.1) * (1 + 0.3 * x) - abs(y - bend)
        colours, light = _STICKS, 1 + 2 * (y - bend).clip(-0.1, 0.1) + 2 * grain
    else:
        inside = 0.06 * (noise(3) + noise(10) + 1.2 - 4 * np.hypot(x, y / rng.uniform(0.3, 1)) ** 2)
        colours, light = ((235, 235, 228),), 1 + grain
    colour = np.array(colours[rng.integers(len(colours))]) * rng.uniform(0.92, 1.08, 3)
    pixels = np.dstack([colour * light[..., None], 255 * (0.5 + inside * (5 if kind == 3 else DECOY_SIDE / 2))])
    return pixels.clip(0, 255).astype(np.uint8)
