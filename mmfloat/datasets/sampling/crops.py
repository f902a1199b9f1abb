"""Small windows around objects, since nearly all of a frame is empty water."""

from abc import ABC
from dataclasses import dataclass

import numpy as np
from mmyolo.registry import DATA_SAMPLERS

from mmfloat.datasets.sampling.odds import Odds, shared_out
from mmfloat.datasets.sampling.plans import CanvasSampler
from mmfloat.ops.boxes import sides
from mmfloat.ops.placement import Placement, round_up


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
        sources = [image.source for image in self.frames.images]
        self._object_sources = [sources[index] for index in self._owners.tolist()]
        self._object_odds = Odds(shared_out(self._object_sources))
        # A source without objects spends all of its share on crops that are anywhere.
        labelled = set(self._object_sources)
        anywhere = np.array([1 - self.object_share if source in labelled else 1.0 for source in sources])
        self.frame_odds = Odds(shared_out(sources) * anywhere.clip(min=1e-9))
        weights = [sum(source.weight for source in group) for group in (labelled, set(sources))]
        self._share_around_objects = self.object_share * weights[0] / weights[1]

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
    """Crops of one `crop_size`, `grid` by `grid` on a canvas."""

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
        around_object = len(self._objects) and rng.random() < self._share_around_objects
        chosen = int((self._object_odds if around_object else self.frame_odds).draw(rng))
        index = int(self._owners[chosen] if around_object else chosen)
        return self.crop_around(
            index, self._objects[chosen] if around_object else None, scale, (left, top), self._size, rng
        )
