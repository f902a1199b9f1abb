"""A training sample, and what a transform of it must do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from mmyolo.registry import TRANSFORMS
from torch import Tensor


@dataclass(frozen=True)
class Sample:
    canvas: Tensor  # (3, H, W) RGB in 0-255 on the training device, as bytes or floats
    boxes: np.ndarray  # (N, 4): x1, y1, x2, y2 on the canvas
    labels: np.ndarray  # (N,)
    loose: np.ndarray  # (N,): whether a box says only where its object is, and not how large
    ignore_regions: np.ndarray  # (R, 4)
    varied: bool = True  # whether the sampler chose it for `OnVariedCanvases`


@dataclass(frozen=True)
class Draw:
    """What a transform may draw on. With only `rng` for chance, a resumed run sees what an unbroken one sees."""

    rng: np.random.Generator
    classes: Sequence[str]
    another: Callable[[], Sample]  # a further sample, before any transform


class CanvasTransform(ABC):
    @abstractmethod
    def __call__(self, sample: Sample, draw: Draw) -> Sample:
        """It may change the canvas in place, but not its size."""


@dataclass
class ChanceTransform(CanvasTransform, ABC):
    """One that is applied to a share `prob` of the samples."""

    prob: float = 0.5

    def __post_init__(self) -> None:
        if not 0 <= self.prob <= 1:
            raise ValueError(f"prob must be from 0 to 1, not {self.prob}")

    def __call__(self, sample: Sample, draw: Draw) -> Sample:
        return self.apply(sample, draw) if draw.rng.random() < self.prob else sample

    @abstractmethod
    def apply(self, sample: Sample, draw: Draw) -> Sample: ...


def apply_all(transforms: Sequence[CanvasTransform], sample: Sample, draw: Draw) -> Sample:
    for transform in transforms:
        sample = transform(sample, draw)
    return sample


@TRANSFORMS.register_module()
class OnVariedCanvases(CanvasTransform):
    """Applies `transforms` to the canvases that `AdaptiveCropSampler` varies. Other samplers vary all."""

    def __init__(self, transforms: Sequence[dict]) -> None:
        self.transforms = [TRANSFORMS.build(settings) for settings in transforms]

    def __call__(self, sample: Sample, draw: Draw) -> Sample:
        return apply_all(self.transforms, sample, draw) if sample.varied else sample
