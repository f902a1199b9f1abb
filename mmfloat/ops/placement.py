"""The record of where part of an image went on a canvas, used in both directions."""

from dataclasses import dataclass
from typing import Self

import numpy as np

Rect = tuple[int, int, int, int]  # x1, y1, x2, y2

PAD_VALUE = 114
# The coarsest stride of any shipped network: canvas sides are multiples of it.
SIZE_STEP = 32


def fitted_size(width: int, height: int, long_side: int) -> tuple[int, int]:
    scale = long_side / max(width, height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def round_up(length: float) -> int:
    return int(-(-length // SIZE_STEP)) * SIZE_STEP


def _carry(boxes: np.ndarray, start: Rect, end: Rect) -> np.ndarray:
    scale = [(end[2] - end[0]) / (start[2] - start[0]), (end[3] - end[1]) / (start[3] - start[1])]
    return (boxes - start[:2] * 2) * (scale * 2) + end[:2] * 2


def clip_to(boxes: np.ndarray, rect: Rect) -> np.ndarray:
    return boxes.clip(rect[:2] * 2, rect[2:] * 2)


@dataclass(frozen=True)
class Placement:
    """The image's pixels in `source` are stretched to fill `target` on the canvas."""

    source: Rect
    target: Rect

    @classmethod
    def letterbox(cls, width: int, height: int, long_side: int) -> tuple[Self, tuple[int, int]]:
        """A whole image, centred on the smallest canvas that a network accepts, and that canvas's (width, height)."""
        inner_w, inner_h = fitted_size(width, height, long_side)
        outer_w, outer_h = round_up(inner_w), round_up(inner_h)
        left, top = (outer_w - inner_w) // 2, (outer_h - inner_h) // 2
        return cls((0, 0, width, height), (left, top, left + inner_w, top + inner_h)), (outer_w, outer_h)

    @classmethod
    def visible_part(cls, size_wh: tuple[int, int], scale: float, corner_xy: np.ndarray, view: Rect) -> Self | None:
        """What shows within `view` of an image that is scaled and put with its top left at `corner_xy`."""
        whole = (0, 0, *size_wh)
        corner = np.tile(corner_xy, 2)
        target = clip_to(np.rint(np.multiply(whole, scale) + corner), view)
        source = clip_to(np.rint((target - corner) / scale), whole)
        if (target[2:] <= target[:2]).any() or (source[2:] <= source[:2]).any():
            return None
        return cls(tuple(source.astype(int).tolist()), tuple(target.astype(int).tolist()))

    def to_canvas(self, boxes: np.ndarray) -> np.ndarray:
        return _carry(boxes, self.source, self.target)

    def to_image(self, boxes: np.ndarray) -> np.ndarray:
        """Canvas boxes in the image's pixels, clipped to the part that was shown."""
        return clip_to(_carry(boxes, self.target, self.source), self.source)
