"""Transforms that move boxes."""

from dataclasses import dataclass, replace

import numpy as np
from mmyolo.registry import TRANSFORMS

from mmfloat.datasets.transforms.base import CanvasTransform, ChanceTransform, Draw, Sample
from mmfloat.errors import UserError

_BY_BOX = ("boxes", "labels", "loose", "ignore_regions")


@TRANSFORMS.register_module()
@dataclass
class CanvasFlip(CanvasTransform):
    """Mirrors a share `horizontal` of the canvases from left to right, and a share `vertical` from top to bottom."""

    horizontal: float = 0.5
    vertical: float = 0.0

    def __call__(self, sample: Sample, draw: Draw) -> Sample:
        flips_xy = draw.rng.random() < self.horizontal, draw.rng.random() < self.vertical
        if not any(flips_xy):
            return sample
        far_edges = np.tile(sample.canvas.shape[:0:-1], 2)

        def flipped(boxes: np.ndarray) -> np.ndarray:
            return np.where(flips_xy * 2, far_edges - boxes[:, [2, 3, 0, 1]], boxes)

        canvas = sample.canvas.flip([axis for axis, flip in zip((2, 1), flips_xy, strict=True) if flip])
        return replace(
            sample, canvas=canvas, boxes=flipped(sample.boxes), ignore_regions=flipped(sample.ignore_regions)
        )


@TRANSFORMS.register_module()
@dataclass
class CanvasTranspose(ChanceTransform):
    """Swaps x and y of a share `prob` of the canvases. With both flips, that gives all quarter turns."""

    def apply(self, sample: Sample, draw: Draw) -> Sample:
        boxes, regions = (each[:, [1, 0, 3, 2]] for each in (sample.boxes, sample.ignore_regions))
        return replace(sample, canvas=sample.canvas.mT, boxes=boxes, ignore_regions=regions)


@TRANSFORMS.register_module()
@dataclass
class CanvasMixUp(ChanceTransform):
    """MixUp (Zhang et al., 2018): blends a share `prob` of the canvases with another, and keeps the boxes of both.

    The blend's weight is drawn from Beta(`alpha`, `alpha`); YOLOv5's 32 keeps it near a half.
    """

    prob: float = 0.1
    alpha: float = 32.0

    def apply(self, sample: Sample, draw: Draw) -> Sample:
        other = draw.another()
        if other.canvas.shape != sample.canvas.shape:
            raise UserError("CanvasMixUp needs canvases of one size. Add a step such as LetterResize before it.")
        canvas = sample.canvas.float().lerp_(other.canvas.float(), draw.rng.beta(self.alpha, self.alpha))
        both: dict = {name: np.concatenate([vars(sample)[name], vars(other)[name]]) for name in _BY_BOX}
        return replace(sample, canvas=canvas, **both)
