"""Plans for training samples: which windows of which frames go where on a canvas, and the boxes that result.

A plan depends only on the seed, the epoch and the sample's number, so a resumed run sees what an unbroken one sees.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from mmyolo.registry import DATA_SAMPLERS

from mmfloat.datasets.cache import FrameCache
from mmfloat.datasets.conditions import Conditions
from mmfloat.ops.boxes import area, sides
from mmfloat.ops.placement import Placement, carry, clip_to, round_up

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
    transposed: bool = False  # after the flips
    conditions: Conditions | None = None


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
    transpose: float = 0.0  # with both flips, this gives all quarter turns
    tint: float = 0.0  # the strength of changes in colour, contrast and brightness
    blur_share: float = 0.0
    glare_share: float = 0.0
    min_visible: float = 0.1  # the share of a box's area that must be on the canvas
    ignore_cut: bool = False  # whether what shows of the other boxes is ignored, or taught as background
    min_box_size: float = 0.0  # in canvas pixels; YOLOv8 drops boxes up to 2

    @property
    @abstractmethod
    def canvas_size(self) -> int: ...

    @property
    @abstractmethod
    def samples_per_epoch(self) -> int: ...

    @abstractmethod
    def windows(self, epoch: int, number: int, rng: np.random.Generator) -> list[tuple[int, Placement | None]]: ...

    def is_varied(self, epoch: int, number: int) -> bool:
        """Whether this sample may be transposed, tinted, blurred and dazzled."""
        return True

    def plan(self, epoch: int, number: int) -> SamplePlan:
        rng = np.random.default_rng([self.seed, epoch, number, 1])
        windows = [(index, placement) for index, placement in self.windows(epoch, number, rng) if placement]
        flips = bool(rng.random() < self.horizontal_flip), bool(rng.random() < self.vertical_flip)
        gains = 1 + rng.uniform(-1, 1, 3) * self.hsv_gains

        shown, labels, keep, ignore = self._boxes_in(windows)
        varied = self.is_varied(epoch, number)
        transposed = varied and bool(rng.random() < self.transpose)
        turned = self._flipped(shown, flips)[:, [1, 0, 3, 2] if transposed else slice(None)]
        changes = self.tint, self.blur_share, self.glare_share
        conditions = Conditions.draw(rng, *changes) if varied and any(changes) else None
        return SamplePlan(windows, flips, gains, turned[keep], labels[keep], turned[ignore], transposed, conditions)

    def _boxes_in(self, windows: list[Window]) -> tuple[np.ndarray, ...]:
        """The windows' frames' boxes, cut to what shows; their labels; which to learn; and which to ignore."""
        if not windows:
            return np.zeros((0, 4)), np.zeros(0, np.int64), np.zeros(0, bool), np.zeros(0, bool)
        images = [self.frames.images[index] for index, _ in windows]
        rects = np.repeat([(each.source, each.target) for _, each in windows], [len(i.labels) for i in images], axis=0)
        source, target = rects[:, 0], rects[:, 1]
        whole = carry(np.concatenate([self.frames.boxes[index] for index, _ in windows]), source, target)
        shown = clip_to(whole, target)
        size, ignored = sides(shown), np.concatenate([image.ignored for image in images])
        # Where cut objects are ignored, one that is larger than the canvas must still be learnt from what fits.
        fitting = sides(whole).clip(max=self.canvas_size if self.ignore_cut else np.inf)
        cut = area(shown) <= self.min_visible * fitting.prod(1)
        keep = ~ignored & ~cut & (size.min(1) > self.min_box_size) & (size.max(1) < MAX_ASPECT_RATIO * size.min(1))
        ignore = (ignored | (cut & self.ignore_cut)) & (area(shown) > 0)
        return shown, np.concatenate([image.labels for image in images]), keep, ignore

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


@dataclass(kw_only=True, eq=False)
class ObjectSampler(CanvasSampler, ABC):
    """Small windows, `object_share` of them placed at random around a random object and the rest anywhere."""

    crops_per_epoch: int = 800
    object_share: float = 0.75
    scale_range: tuple[float, float] = (1.0, 1.0)

    def __post_init__(self) -> None:
        kept = [boxes[~image.ignored] for boxes, image in zip(self.frames.boxes, self.frames.images, strict=True)]
        self._objects = np.concatenate(kept)
        self._owners = np.repeat(np.arange(len(kept)), [len(boxes) for boxes in kept])

    def crop_around(
        self,
        index: int,
        box: np.ndarray | None,
        scale: float,
        at_xy: tuple[int, int],
        size: int,
        rng: np.random.Generator,
    ) -> tuple[int, Placement | None]:
        """A window of a frame that holds `box` at a random position, or that is anywhere."""
        size_wh, corner = self.frames.sizes_wh[index], []
        for axis, share in enumerate(rng.random(2).tolist()):
            slack = size - size_wh[axis] * scale
            if box is None:
                shift = share * slack
            else:
                low, high = float(box[axis]) * scale, float(box[axis + 2]) * scale
                shift = share * (size - (high - low)) - low
            corner.append(round(min(max(shift, min(slack, 0)), max(slack, 0))) + at_xy[axis])
        return index, Placement.visible_part(size_wh, scale, corner, (*at_xy, at_xy[0] + size, at_xy[1] + size))


@DATA_SAMPLERS.register_module()
@dataclass(kw_only=True, eq=False)
class CropSampler(ObjectSampler):
    """Crops of one size."""

    # Crops along each side of a canvas. On a lone crop, a wide kernel at stride 32 sees mostly padding, and its
    # output is then several times too large on a whole frame.
    grid: int = 1
    crop_size: int | None = None  # by default 192, or more where that would cut the larger objects

    def __post_init__(self) -> None:
        super().__post_init__()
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
        scale = float(np.exp(rng.uniform(*np.log(self.scale_range))))
        around_object = len(self._objects) and rng.random() < self.object_share
        chosen = rng.integers(len(self._objects) if around_object else len(self.frames))
        index = int(self._owners[chosen] if around_object else chosen)
        return self.crop_around(
            index, self._objects[chosen] if around_object else None, scale, (left, top), self._size, rng
        )
