"""How a network sees an image: whole, or as overlapping tiles. Every path from pixels to boxes goes through this."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from mmfloat.errors import UserError
from mmfloat.ops.placement import PAD_VALUE, SIZE_STEP, Placement, fitted_size, round_up

OVERLAP_SHARE = 1 / 8
MAX_TILES, MAX_MAP_TILES = 2048, 20_000


def _spans(length: int, most: int) -> tuple[list[int], int]:
    """The starts and the size of the fewest, smallest tiles that cover a side."""
    if length <= most:
        return [0], length
    overlap = max(most * OVERLAP_SHARE, SIZE_STEP)
    count = math.ceil((length - overlap) / (most - overlap))
    size = round_up((length + (count - 1) * overlap) / count)
    return np.linspace(0, length - size, count).round().astype(int).tolist(), size


@dataclass(frozen=True)
class Views:
    """The image is resized to `scaled_wh`, and each placement puts a part of that on a canvas, unstretched."""

    size_wh: tuple[int, int]
    scaled_wh: tuple[int, int]
    canvas_wh: tuple[int, int]
    placements: tuple[Placement, ...]

    @classmethod
    def plan(cls, size_wh: tuple[int, int], long_side: int, img_scale: int, map_aspect: float | None = None) -> Self:
        """For the image at this `long_side`, on canvases of up to `img_scale`.

        A map is read by the tile, so it may have more. Its pixels are `map_aspect` times as wide as high on the ground.
        """
        width, height = fitted_size(*size_wh, long_side)
        scaled_wh = max(round(width * min(map_aspect or 1, 1)), 1), max(round(height / max(map_aspect or 1, 1)), 1)
        limit = MAX_MAP_TILES if map_aspect else MAX_TILES
        (lefts, width), (tops, height) = (_spans(length, img_scale) for length in scaled_wh)
        if (count := len(lefts) * len(tops)) > limit:
            raise UserError(
                f"An image of {size_wh[0]}x{size_wh[1]} would need {count} tiles, and the limit is {limit}. "
                "Lower the tile scale."
            )
        canvas_wh = round_up(width), round_up(height)
        x, y = (canvas_wh[0] - width) // 2, (canvas_wh[1] - height) // 2
        target = x, y, x + width, y + height
        placements = (Placement((left, top, left + width, top + height), target) for top in tops for left in lefts)
        return cls(size_wh, scaled_wh, canvas_wh, tuple(placements))

    def __len__(self) -> int:
        return len(self.placements)

    @property
    def scaling(self) -> Placement:
        return Placement((0, 0, *self.size_wh), (0, 0, *self.scaled_wh))

    def on_canvas(self, part: np.ndarray) -> np.ndarray:
        """`part` is what a view shows of the scaled image."""
        if part.shape[1::-1] == self.canvas_wh:
            return np.ascontiguousarray(part)
        canvas, (x1, y1, x2, y2) = np.empty((*self.canvas_wh[::-1], 3), np.uint8), self.placements[0].target
        canvas[:y1] = canvas[y2:] = canvas[:, :x1] = canvas[:, x2:] = PAD_VALUE
        canvas[y1:y2, x1:x2] = part
        return canvas

    def canvas(self, scaled_pixels: np.ndarray, index: int) -> np.ndarray:
        left, top, right, bottom = self.placements[index].source
        return self.on_canvas(scaled_pixels[top:bottom, left:right])

    def canvases(self, scaled_pixels: np.ndarray) -> np.ndarray:
        """All of them, as (views, 3, H, W)."""
        return np.stack([self.canvas(scaled_pixels, index) for index in range(len(self))]).transpose(0, 3, 1, 2)
