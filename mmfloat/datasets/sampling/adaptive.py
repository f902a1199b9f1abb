"""A crop sampler that sets itself up from the data's boxes and classes, and from the model's false alarms."""

from dataclasses import dataclass

import numpy as np
from mmyolo.registry import DATA_SAMPLERS

from mmfloat.datasets.sampling.crops import ObjectSampler
from mmfloat.datasets.sampling.odds import Odds, shared_out
from mmfloat.ops.boxes import sides
from mmfloat.ops.placement import Placement, round_up

# The canvas leaves the largest objects this much room, as a multiple of their long sides.
LARGEST_OBJECT_ROOM = 1.25
# Coarse levels need a canvas this many crops wide, or they would see mostly padding.
CROPS_ACROSS = 4
# Its multiples spread evenly between 0 and 1.
GOLDEN_RATIO = 0.6180339887


@DATA_SAMPLERS.register_module()
@dataclass(kw_only=True, eq=False)
class AdaptiveCropSampler(ObjectSampler):
    """Each canvas is a grid of equal crops around objects of like size: many small ones, or one large one."""

    crop_size: int = 96  # the smallest, in which `crops_per_epoch` counts
    max_canvas: int | None = None  # by default the input size; of a larger object, only a part is shown
    context: float = 2.0  # a crop's least side, in long sides of its object
    class_balance: float = 0.5  # 0 picks every object equally often, 1 every class
    false_alarm_share: float = 0.5  # of the background crops, once there are false alarms
    # Of the canvases, how many are scaled and otherwise varied; and of the epochs, how many at the end are not.
    varied_share: float = 1.0
    plain_share: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        long_sides = sides(self._objects).max(1)
        labels = np.concatenate([image.object_labels for image in self.frames.images])
        # By class, or a rare class of large objects would never fit.
        largest = max(np.percentile(long_sides[labels == label], 99.5) for label in np.unique(labels))
        limit = min(self.img_scale, self.max_canvas or self.img_scale)
        self._canvas = round_up(min(max(CROPS_ACROSS * self.crop_size, largest * LARGEST_OBJECT_ROOM), limit))
        self._finest = finest = max(self._canvas // self.crop_size, 1)
        grids = (self._canvas // (long_sides * self.context)).clip(1, finest).astype(int)

        weights = shared_out(self._object_sources, np.bincount(labels)[labels] ** -float(self.class_balance))
        self._grids = np.unique(grids).tolist()
        self._members = [np.flatnonzero(grids == grid) for grid in self._grids]
        self._member_odds = [Odds(weights[members]) for members in self._members]
        # Seeing every object equally often would take canvases in proportion to 1 / grid^2, nearly all of them for
        # large objects. This is halfway, by ratio, to sharing the canvases out by count.
        self._grid_odds = Odds(np.bincount(grids, weights)[self._grids] / self._grids)
        # Rows of a frame's index and a box in it. `FalseAlarmHook` replaces them between epochs.
        self.false_alarms = np.zeros((0, 5))

    @property
    def canvas_size(self) -> int:
        return self._canvas

    @property
    def samples_per_epoch(self) -> int:
        return -(-self.crops_per_epoch // self._finest**2)

    def is_varied(self, epoch: int, number: int) -> bool:
        return epoch < self.max_epochs * (1 - self.plain_share) and number * GOLDEN_RATIO % 1 < self.varied_share

    def windows(self, epoch: int, number: int, rng: np.random.Generator) -> list[tuple[int, Placement | None]]:
        tier = int(self._grid_odds.at(rng.random()))
        grid = self._grids[tier]
        objects = self._members[tier][self._member_odds[tier].at(rng.random(grid**2))]
        indices, boxes = self._owners[objects], self._objects[objects]

        background = rng.random(grid**2) >= self._share_around_objects
        indices[background] = self.frame_odds.draw(rng, background.sum())
        boxes[background] = np.nan
        if len(self.false_alarms):
            aimed = background & (rng.random(grid**2) < self.false_alarm_share)
            alarms = self.false_alarms[rng.integers(len(self.false_alarms), size=aimed.sum())]
            indices[aimed], boxes[aimed] = alarms[:, 0], alarms[:, 1:]

        size = self._canvas // grid
        least, most = np.log(self.scale_range) if self.is_varied(epoch, number) else (0, 0)
        scales = np.exp(rng.uniform(least, most, grid**2)).tolist()
        return [
            self.crop_around(
                index, None if np.isnan(box[0]) else box, scale, (cell % grid * size, cell // grid * size), size, rng
            )
            for cell, (index, box, scale) in enumerate(zip(indices.tolist(), boxes, scales, strict=True))
        ]
