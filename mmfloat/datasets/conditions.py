"""Other light, water and cameras for a training canvas: tint, contrast, glare and motion blur."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

# At strength 1: the most that the logarithms of contrast and of each channel's gain change, and levels of brightness.
CONTRAST, CHANNEL_GAIN, BRIGHTNESS = 0.5, 0.2, 50
LONGEST_BLUR = 9
GLOW_CELL, SPARKLE_CELL = 96, 3


@dataclass(frozen=True)
class Conditions:
    gains: np.ndarray  # (3,)
    offsets: np.ndarray  # (3,)
    blur_xy: tuple[float, float] | None  # how far the scene moves during the exposure
    glare_seed: int | None

    @classmethod
    def draw(cls, rng: np.random.Generator, tint: float, blur_share: float, glare_share: float) -> Self:
        # Squaring keeps most canvases near the data's own look.
        strength = tint * rng.random() ** 2
        contrast = math.exp(rng.uniform(-1, 1) * CONTRAST * strength)
        colour = np.exp(rng.uniform(-1, 1, 3) * CHANNEL_GAIN * strength)
        offsets = colour * (128 * (1 - contrast) + rng.uniform(-1, 0.6) * BRIGHTNESS * strength)
        length, angle = rng.uniform(2, LONGEST_BLUR), rng.uniform(0, math.pi)
        blur = (length * math.cos(angle), length * math.sin(angle)) if rng.random() < blur_share else None
        return cls(colour * contrast, offsets, blur, int(rng.integers(2**31)) if rng.random() < glare_share else None)

    def apply(self, canvas: Tensor) -> None:
        """In place, on (3, H, W) floats in 0-255."""
        if self.glare_seed is not None:
            canvas.lerp_(canvas.new_tensor(255), _glare(np.random.default_rng(self.glare_seed), canvas))
        if self.blur_xy:
            canvas.copy_(motion_blurred(canvas, self.blur_xy))
        gains, offsets = (canvas.new_tensor(values)[:, None, None] for values in (self.gains, self.offsets))
        canvas.mul_(gains).add_(offsets).clamp_(0, 255)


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


def _glare(rng: np.random.Generator, canvas: Tensor) -> Tensor:
    """How white each pixel turns: broad glows, with sparkles where they are strongest."""

    def noise(cell: int) -> Tensor:
        coarse = rng.standard_normal((1, 1, *(side // cell + 2 for side in canvas.shape[1:])), np.float32)
        return F.interpolate(torch.from_numpy(coarse).to(canvas.device), canvas.shape[1:], mode="bilinear")[0]

    glow = noise(GLOW_CELL).clamp_(0, 1.5) * rng.uniform(0.2, 0.5)
    return (glow + (noise(SPARKLE_CELL) + 2 * glow - 2).clamp_(min=0)).clamp_(max=1)
