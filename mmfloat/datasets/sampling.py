"""Plans for training samples: which windows of which frames go where on a canvas, and the boxes that result.

A plan depends only on the seed, the epoch and the sample's number, so a resumed run sees what an unbroken one sees.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from mmyolo.registry import DATA_SAMPLERS

from mmfloat.datasets.cache import FrameCache
from mmfloat.ops.boxes import area, sides
from mmfloat.ops.placement import Placement, clip_to, round_up

Window = tuple[int, Placement]  # a frame's index, and where part of that frame goes

MAX_ASPECT_RATIO = 100


@dataclass(frozen=True)
class SamplePlan:
    windows: list[Window]
    flips_xy: tuple[bool, bool]
    hsv_gains: np.ndarray  # (3,)
    boxes: np.ndarray  # on the flipped canvas
    labels: np.ndarray
    ignore_regions: np.ndarray


@dataclass(kw_only=True, eq=False)
class CanvasSampler(ABC):
    """What all ways of choosing windows share: flips, colour and the box filter."""

    frames: FrameCache
    img_scale: int
    seed: int
    max_epochs: int
    horizontal_flip: float = 0.5
    vertical_flip: float = 0.0
    hsv_gains: tuple[float, float, float] = (0.0, 0.0, 0.0)
    min_visible: float = 0.1  # the share of a box's area that must be on the canvas
    min_box_size: float = 0.0  # in canvas pixels; YOLOv8 drops boxes up to 2

    @property
    @abstractmethod
    def canvas_size(self) -> int: ...

    @property
    @abstractmethod
    def samples_per_epoch(self) -> int: ...

    @abstractmethod
    def windows(self, epoch: int, number: int, rng: np.random.Generator) -> list[tuple[int, Placement | None]]: ...

    def plan(self, epoch: int, number: int) -> SamplePlan:
        rng = np.random.default_rng([self.seed, epoch, number, 1])
        windows = [(index, placement) for index, placement in self.windows(epoch, number, rng) if placement]
        flips = bool(rng.random() < self.horizontal_flip), bool(rng.random() < self.vertical_flip)
        gains = 1 + rng.uniform(-1, 1, 3) * self.hsv_gains

        boxes, labels, regions = [np.zeros((0, 4))], [np.zeros(0, np.int64)], [np.zeros((0, 4))]
        for index, placement in windows:
            image = self.frames.images[index]
            whole = placement.to_canvas(self.frames.boxes[index])
            shown = clip_to(whole, placement.target)
            size = sides(shown)
            keep = (
                ~image.ignored
                & (area(shown) > self.min_visible * area(whole))
                & (size.min(1) > self.min_box_size)
                & (size.max(1) < MAX_ASPECT_RATIO * size.min(1))
            )
            boxes.append(shown[keep])
            labels.append(image.labels[keep])
            regions.append(shown[image.ignored & (area(shown) > 0)])
        flipped_boxes, flipped_regions = (self._flipped(np.concatenate(rows), flips) for rows in (boxes, regions))
        return SamplePlan(windows, flips, gains, flipped_boxes, np.concatenate(labels), flipped_regions)

    def _flipped(self, boxes: np.ndarray, flips_xy: tuple[bool, bool]) -> np.ndarray:
        return np.where(flips_xy * 2, self.canvas_size - boxes[:, [2, 3, 0, 1]], boxes)


@lru_cache(maxsize=2)
def _epoch_order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)


@DATA_SAMPLERS.register_module()
@dataclass(kw_only=True, eq=False)
class MosaicSampler(CanvasSampler):
    """YOLOv8's augmentation: four frames around a random point, scaled and shifted. Each frame leads once an epoch."""

    plain_epochs: int = 10  # the last epochs, at most half of the run, show one frame instead of four
    scale_range: tuple[float, float] = (0.5, 1.5)
    translate: float = 0.1

    @property
    def canvas_size(self) -> int:
        return self.img_scale

    @property
    def samples_per_epoch(self) -> int:
        return len(self.frames)

    def uses_mosaic(self, epoch: int) -> bool:
        return epoch < self.max_epochs - min(self.plain_epochs, self.max_epochs // 2)

    def windows(self, epoch: int, number: int, rng: np.random.Generator) -> list[tuple[int, Placement | None]]:
        size, count = self.canvas_size, len(self.frames)
        indices = [int(_epoch_order(self.seed, epoch, count)[number % count])]
        # Corners are laid out around the origin, on a sheet twice the canvas's size.
        if self.uses_mosaic(epoch):
            indices += rng.integers(count, size=3).tolist()
            meeting = rng.uniform(-size / 2, size / 2, 2)
            quadrants = ((1, 1), (0, 1), (1, 0), (0, 0))
            corners = [
                meeting - np.multiply(self.frames.sizes_wh[i], q) for i, q in zip(indices, quadrants, strict=True)
            ]
        else:
            corners = [np.divide(self.frames.sizes_wh[indices[0]], -2)]
        scale = rng.uniform(*self.scale_range)
        origin = rng.uniform(0.5 - self.translate, 0.5 + self.translate, 2) * size
        sheet = np.concatenate([origin - size * scale, origin + size * scale]).round().clip(0, size)
        view = tuple(sheet.astype(int).tolist())
        return [
            (index, Placement.visible_part(self.frames.sizes_wh[index], scale, origin + corner * scale, view))
            for index, corner in zip(indices, corners, strict=True)
        ]


@DATA_SAMPLERS.register_module()
@dataclass(kw_only=True, eq=False)
class CropSampler(CanvasSampler):
    """Small windows, `object_share` of them placed at random around a random object and the rest anywhere."""

    crops_per_epoch: int = 800
    # Crops along each side of a canvas. On a lone crop, a wide kernel at stride 32 sees mostly padding, and its
    # output is then several times too large on a whole frame.
    grid: int = 1
    object_share: float = 0.75
    crop_size: int | None = None  # by default 192, or more where that would cut the larger objects
    scale_range: tuple[float, float] = (1.0, 1.0)

    def __post_init__(self) -> None:
        kept = [boxes[~image.ignored] for boxes, image in zip(self.frames.boxes, self.frames.images, strict=True)]
        self._objects = np.concatenate(kept)
        self._owners = np.repeat(np.arange(len(kept)), [len(boxes) for boxes in kept])
        large = np.percentile(sides(self._objects).max(1), 99) if len(self._objects) else 0
        self._size = round_up(self.crop_size or min(max(192, 1.5 * large), self.img_scale))

    @property
    def canvas_size(self) -> int:
        return self._size * self.grid

    @property
    def samples_per_epoch(self) -> int:
        return -(-self.crops_per_epoch // self.grid**2)

    def windows(self, epoch: int, number: int, rng: np.random.Generator) -> list[tuple[int, Placement | None]]:
        starts = range(0, self.canvas_size, self._size)
        return [self._crop(left, top, rng) for top in starts for left in starts]

    def _crop(self, left: int, top: int, rng: np.random.Generator) -> tuple[int, Placement | None]:
        size = self._size
        scale = float(np.exp(rng.uniform(*np.log(self.scale_range))))
        around_object = len(self._objects) and rng.random() < self.object_share
        chosen = rng.integers(len(self._objects) if around_object else len(self.frames))
        index = int(self._owners[chosen] if around_object else chosen)
        slack = size - np.multiply(self.frames.sizes_wh[index], scale)
        if around_object:
            box = self._objects[chosen] * scale
            corner = rng.random(2) * (size - sides(box)) - box[:2]
        else:
            corner = rng.random(2) * slack
        corner = corner.clip(np.minimum(slack, 0), np.maximum(slack, 0)).round() + np.array([left, top])
        view = left, top, left + size, top + size
        return index, Placement.visible_part(self.frames.sizes_wh[index], scale, corner, view)
