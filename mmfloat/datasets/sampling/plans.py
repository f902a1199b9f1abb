"""Plans for training samples: which windows of which frames go where on a canvas, and the boxes that result."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from mmfloat.datasets.sampling.frames import FrameCache
from mmfloat.datasets.sampling.odds import Odds, shared_out
from mmfloat.ops.boxes import area, sides
from mmfloat.ops.placement import Placement, clip_to, stretch_boxes

Window = tuple[int, Placement]  # a frame's index, and where part of that frame goes

MAX_ASPECT_RATIO = 100


@dataclass(frozen=True)
class SamplePlan:
    windows: list[Window]
    boxes: np.ndarray
    labels: np.ndarray
    ignore_regions: np.ndarray
    varied: bool
    loose: np.ndarray  # for each box, whether its source's boxes are


@dataclass(kw_only=True, eq=False)
class CanvasSampler(ABC):
    """What all ways of choosing windows share: the box filter. The runner gives the first four fields."""

    frames: FrameCache
    img_scale: int
    seed: int
    max_epochs: int
    min_visible: float = 0.1  # the share of a box's area that must be on the canvas
    ignore_cut: bool = False  # whether what shows of the other boxes is ignored, or taught as background
    min_box_size: float = 0.0  # in canvas pixels; YOLOv8 drops boxes up to 2

    def __post_init__(self) -> None:
        self.frame_odds = Odds(shared_out([image.source for image in self.frames.images]))

    @property
    @abstractmethod
    def canvas_size(self) -> int: ...

    @property
    @abstractmethod
    def samples_per_epoch(self) -> int: ...

    @abstractmethod
    def windows(self, epoch: int, number: int, rng: np.random.Generator) -> list[tuple[int, Placement | None]]: ...

    def is_varied(self, epoch: int, number: int) -> bool:
        """Whether this sample is one for `OnVariedCanvases`."""
        return True

    def plan(self, epoch: int, number: int, rng: np.random.Generator) -> SamplePlan:
        windows = [(index, placement) for index, placement in self.windows(epoch, number, rng) if placement]
        shown, labels, keep, ignore = self._boxes_in(windows)
        images = [self.frames.images[index] for index, _ in windows]
        loose = np.repeat([image.source.loose_boxes for image in images], [len(image.labels) for image in images]) > 0
        return SamplePlan(windows, shown[keep], labels[keep], shown[ignore], self.is_varied(epoch, number), loose[keep])

    def _boxes_in(self, windows: list[Window]) -> tuple[np.ndarray, ...]:
        """The windows' frames' boxes, cut to what shows; their labels; which to learn; and which to ignore."""
        if not windows:
            return np.zeros((0, 4)), np.zeros(0, np.int64), np.zeros(0, bool), np.zeros(0, bool)
        images = [self.frames.images[index] for index, _ in windows]
        rects = np.repeat([(each.source, each.target) for _, each in windows], [len(i.labels) for i in images], axis=0)
        source, target = rects[:, 0], rects[:, 1]
        whole = stretch_boxes(np.concatenate([self.frames.boxes[index] for index, _ in windows]), source, target)
        shown = clip_to(whole, target)
        size, ignored = sides(shown), np.concatenate([image.ignored for image in images])
        # Where cut objects are ignored, one that is larger than the canvas must still be learnt from what fits.
        fitting = sides(whole).clip(max=self.canvas_size if self.ignore_cut else np.inf)
        cut = area(shown) <= self.min_visible * fitting.prod(1)
        keep = ~ignored & ~cut & (size.min(1) > self.min_box_size) & (size.max(1) < MAX_ASPECT_RATIO * size.min(1))
        ignore = (ignored | (cut & self.ignore_cut)) & (area(shown) > 0)
        return shown, np.concatenate([image.labels for image in images]), keep, ignore
