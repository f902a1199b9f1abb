"""The record of where part of an image went on a canvas, used in both directions."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from mmfloat.ops.boxes import sides

Rect = tuple[int, int, int, int]  # x1, y1, x2, y2

PAD_VALUE = 114
# The coarsest stride of any shipped network: canvas sides are multiples of it.
SIZE_STEP = 32
_CORNERS = [0, 1, 0, 1]


def fitted_size(width: int, height: int, long_side: int) -> tuple[int, int]:
    scale = long_side / max(width, height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def round_up(length: float) -> int:
    return int(-(-length // SIZE_STEP)) * SIZE_STEP


def stretch_boxes(boxes: np.ndarray, start: Rect | np.ndarray, end: Rect | np.ndarray) -> np.ndarray:
    """Boxes as they lie once the rectangle `start` is stretched to `end`. There may be a rectangle for each box."""
    start, end = np.asarray(start), np.asarray(end)
    scale = (sides(end) / sides(start))[..., _CORNERS]
    return (boxes - start[..., _CORNERS]) * scale + end[..., _CORNERS]


def clip_to(boxes: np.ndarray, rect: Rect | np.ndarray) -> np.ndarray:
    rect = np.asarray(rect)
    return boxes.clip(rect[..., _CORNERS], rect[..., 2:][..., _CORNERS])


@dataclass(frozen=True)
class Placement:
    """The image's pixels in `source` are stretched to fill `target` on the canvas."""

    source: Rect
    target: Rect

    @classmethod
    def visible_part(
        cls, size_wh: tuple[int, int], scale: float, corner_xy: Iterable[float], view: Rect
    ) -> Self | None:
        """What shows within `view` of an image that is scaled and put with its top left at `corner_xy`."""
        spans = []
        # In plain numbers, since training asks this for every crop.
        for length, corner, low, high in zip(size_wh, corner_xy, view[:2], view[2:], strict=True):
            start, stop = (min(max(round(edge * scale + corner), low), high) for edge in (0, length))
            first, last = (min(max(round((edge - corner) / scale), 0), length) for edge in (start, stop))
            if stop <= start or last <= first:
                return None
            spans.append((first, last, start, stop))
        (left, right, x1, x2), (top, bottom, y1, y2) = spans
        return cls((left, top, right, bottom), (x1, y1, x2, y2))

    def to_canvas(self, boxes: np.ndarray) -> np.ndarray:
        return stretch_boxes(boxes, self.source, self.target)

    def to_image(self, boxes: np.ndarray) -> np.ndarray:
        """Canvas boxes in the image's pixels, clipped to the part that was shown."""
        return clip_to(stretch_boxes(boxes, self.target, self.source), self.source)
