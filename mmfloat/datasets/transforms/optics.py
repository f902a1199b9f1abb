"""What light and a moving camera do to a picture."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
import torch.nn.functional as F
from mmyolo.registry import TRANSFORMS
from torch import Tensor

from mmfloat.datasets.transforms.base import ChanceTransform, Draw, Sample

GLOW_CELL, SPARKLE_CELL = 96, 3


def motion_blurred(canvas: Tensor, path_xy: tuple[float, float]) -> Tensor:
    """The mean of copies along a path that is centred on each pixel, so that boxes stay where they are."""
    reach = math.ceil(max(map(abs, path_xy)) / 2)
    height, width = canvas.shape[1:]
    padded = F.pad(canvas[None], [reach] * 4, mode="replicate")[0]
    total = torch.zeros_like(canvas)
    shifts = np.rint(np.linspace(-0.5, 0.5, 2 * reach + 1)[:, None] * path_xy).astype(int) + reach
    for x, y in shifts.tolist():
        total += padded[:, y : y + height, x : x + width]
    return total / len(shifts)


@TRANSFORMS.register_module()
@dataclass
class CanvasMotionBlur(ChanceTransform):
    """Smears a share `prob` of the canvases along a line of 2 to `longest` pixels."""

    prob: float = 0.15
    longest: float = 9.0

    def apply(self, sample: Sample, draw: Draw) -> Sample:
        length, angle = draw.rng.uniform(2, self.longest), draw.rng.uniform(0, math.pi)
        path_xy = length * math.cos(angle), length * math.sin(angle)
        return replace(sample, canvas=motion_blurred(sample.canvas.float(), path_xy))


@TRANSFORMS.register_module()
@dataclass
class CanvasGlare(ChanceTransform):
    """Whitens a share `prob` of the canvases with broad glows, and with sparkles where those are strongest."""

    prob: float = 0.15

    def apply(self, sample: Sample, draw: Draw) -> Sample:
        canvas = sample.canvas.float()

        def noise(cell: int) -> Tensor:
            coarse = draw.rng.standard_normal((1, 1, *(side // cell + 2 for side in canvas.shape[1:])), np.float32)
            return F.interpolate(torch.from_numpy(coarse).to(canvas.device), canvas.shape[1:], mode="bilinear")[0]

        glow = noise(GLOW_CELL).clamp_(0, 1.5) * draw.rng.uniform(0.2, 0.5)
        whiteness = (glow + (noise(SPARKLE_CELL) + 2 * glow - 2).clamp_(min=0)).clamp_(max=1)
        return replace(sample, canvas=canvas.lerp_(canvas.new_tensor(255), whiteness))
