"""Whole frames, four to a canvas or alone."""

from dataclasses import dataclass

import numpy as np
from mmyolo.registry import DATA_SAMPLERS

from mmfloat.datasets.sampling.plans import CanvasSampler
from mmfloat.ops.placement import Placement

USUAL_PLAIN_EPOCHS = 10


@DATA_SAMPLERS.register_module()
@dataclass(kw_only=True, eq=False)
class MosaicSampler(CanvasSampler):
    """YOLOv8's augmentation: four frames around a random point, scaled and shifted. Each frame leads once an epoch."""

    prob: float = 1.0  # the share of canvases that are mosaics; the others show one frame
    plain_epochs: int | None = None  # the last ones, without mosaics: by default 10, or half of a shorter run
    scale_range: tuple[float, float] = (0.5, 1.5)
    translate: float = 0.1

    @property
    def canvas_size(self) -> int:
        return self.img_scale

    @property
    def samples_per_epoch(self) -> int:
        return len(self.frames)

    def _is_mosaic(self, epoch: int, rng: np.random.Generator) -> bool:
        plain = min(USUAL_PLAIN_EPOCHS, self.max_epochs // 2) if self.plain_epochs is None else self.plain_epochs
        return epoch < self.max_epochs - plain and (self.prob == 1 or rng.random() < self.prob)

    def windows(self, epoch: int, number: int, rng: np.random.Generator) -> list[tuple[int, Placement | None]]:
        size, indices = self.canvas_size, [self.frame_odds.leader(self.seed, epoch, number)]
        # Corners are laid out around the origin, on a sheet twice the canvas's size.
        if self._is_mosaic(epoch, rng):
            indices += self.frame_odds.draw(rng, 3).tolist()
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
