"""Other colours and exposures."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from mmyolo.registry import TRANSFORMS
from torch import Tensor

from mmfloat.datasets.transforms.base import CanvasTransform, Draw, Sample

# At strength 1: the most that the logarithms of contrast and of each channel's gain change, and levels of brightness.
CONTRAST, CHANNEL_GAIN, BRIGHTNESS = 0.5, 0.2, 50
# On a CPU, colour is done in strips that stay in the cache.
CPU_STRIP_PIXELS = 1 << 17


def scale_hsv(rgb: Tensor, gains: Tensor) -> Tensor:
    """Multiplies hue, saturation and value of (B, 3, H, W) pixels in 0-255 by (B, 3) gains."""
    hue_gain, saturation_gain, value_gain = gains[..., None, None].unbind(1)
    red, green, blue = rgb.unbind(1)
    value, floor = red.maximum(green).maximum(blue), red.minimum(green).minimum(blue)
    chroma = value - floor
    # Hue in sixths of a turn. The two halves of the circle mirror each other, with green and blue swapped.
    half = (green + blue).sub_(floor, alpha=2).add_(value).sub_(red).div_(chroma.clamp(min=1e-6))
    hue = torch.where(green >= blue, half, 6 - half).mul_(hue_gain)

    saturation = (chroma / value.clamp(min=1e-6)).mul_(saturation_gain).clamp_(max=1)
    value = (value * value_gain).clamp_(max=255)
    phase = hue[:, None] + torch.arange(5, 0, -2, device=rgb.device).view(3, 1, 1)
    phase -= (phase / 6).floor_().mul_(6)
    fade = (2 - phase.sub_(2).abs_()).clamp_(0, 1)
    return value[:, None] - fade.mul_((value * saturation)[:, None])


@TRANSFORMS.register_module()
@dataclass
class CanvasHSV(CanvasTransform):
    """Multiplies hue, saturation and value by factors that are at most `gains` away from 1, as YOLOv5 does."""

    gains: tuple[float, float, float] = (0.015, 0.7, 0.4)

    def __call__(self, sample: Sample, draw: Draw) -> Sample:
        canvas = sample.canvas.float()
        gains = canvas.new_tensor(1 + draw.rng.uniform(-1, 1, 3) * self.gains)[None]
        rows = max(1, CPU_STRIP_PIXELS // canvas.shape[2]) if canvas.is_cpu else canvas.shape[1]
        for strip in canvas[None].split(rows, dim=2):
            strip.copy_(scale_hsv(strip, gains))
        return replace(sample, canvas=canvas)


@TRANSFORMS.register_module()
@dataclass
class CanvasTint(CanvasTransform):
    """Changes colour, contrast and brightness, as other water and cameras would, by up to `strength`."""

    strength: float = 1.0

    def __call__(self, sample: Sample, draw: Draw) -> Sample:
        rng, canvas = draw.rng, sample.canvas.float()
        # Squaring keeps most canvases near the data's own look.
        strength = self.strength * rng.random() ** 2
        contrast = math.exp(rng.uniform(-1, 1) * CONTRAST * strength)
        colour = np.exp(rng.uniform(-1, 1, 3) * CHANNEL_GAIN * strength)
        offset = 128 * (1 - contrast) + rng.uniform(-1, 0.6) * BRIGHTNESS * strength
        gains, offsets = (canvas.new_tensor(colour * value)[:, None, None] for value in (contrast, offset))
        return replace(sample, canvas=canvas.mul_(gains).add_(offsets).clamp_(0, 255))
