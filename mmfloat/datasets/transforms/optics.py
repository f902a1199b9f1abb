"""What light and a moving camera do to a picture."""

import math
from dataclasses import dataclass, replace

import numpy as np
import simplejpeg
import torch
import torch.nn.functional as F
from mmyolo.registry import TRANSFORMS
from torch import Tensor

from mmfloat.datasets.transforms.base import ChanceTransform, Draw, Sample

GLOW_CELL, SPARKLE_CELL = 96, 3
_OUTWARD = np.array([-1, -1, 1, 1])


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


@TRANSFORMS.register_module()
@dataclass
class CanvasRipples(ChanceTransform):
    """Makes a share `prob` of the canvases look mirrored in water, as trees and buildings do from a low boat.

    Pixels sway by up to `sway`, in waves that are wider than high. Labelled objects stay as they are.
    """

    prob: float = 0.15
    sway: float = 8.0

    def apply(self, sample: Sample, draw: Draw) -> Sample:
        rng, canvas = draw.rng, sample.canvas.float()
        height, width = canvas.shape[1:]
        cell = rng.uniform(3, 12)

        def waves() -> Tensor:
            coarse = rng.standard_normal((1, 1, int(height / cell) + 2, int(width / cell / 5) + 2), np.float32)
            return F.interpolate(torch.from_numpy(coarse).to(canvas.device), (height, width), mode="bilinear")[0, 0]

        free = canvas.new_ones(height, width)
        for x1, y1, x2, y2 in (np.concatenate([sample.boxes, sample.ignore_regions]) + 2 * self.sway * _OUTWARD).clip(
            0
        ):
            free[int(y1) : int(y2), int(x1) : int(x2)] = 0
        y, x = torch.meshgrid(*(torch.arange(n, device=canvas.device) + 0.5 for n in (height, width)), indexing="ij")
        sway, slope = rng.uniform(0.2, 1) * self.sway / 2, waves().clamp_(-2, 2)
        places = (x + waves().clamp_(-2, 2) * sway * free) / width, (y + slope * sway * free) / height
        swayed = F.grid_sample(canvas[None], torch.stack(places, -1)[None] * 2 - 1, "bilinear", "border", False)[0]
        return replace(sample, canvas=swayed.mul_(1 + slope * rng.uniform(0, 0.08)).clamp_(0, 255))


@TRANSFORMS.register_module()
@dataclass
class CanvasJpeg(ChanceTransform):
    """Compresses a share `prob` of the canvases at one of `qualities`, as cameras do. That also hides pasted edges."""

    prob: float = 0.3
    qualities: tuple[int, int] = (35, 95)

    def apply(self, sample: Sample, draw: Draw) -> Sample:
        pixels = sample.canvas.clamp(0, 255).byte().permute(1, 2, 0).contiguous().cpu().numpy()
        content = simplejpeg.encode_jpeg(pixels, int(draw.rng.integers(*self.qualities)), colorsubsampling="420")
        return replace(sample, canvas=sample.canvas.new_tensor(simplejpeg.decode_jpeg(content)).permute(2, 0, 1))
