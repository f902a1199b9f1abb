"""The augmentation engine: draws a batch of planned samples on the training device."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mmfloat.datasets.dataset import FloatDataset
from mmfloat.datasets.prefetch import prefetched
from mmfloat.datasets.sampling import CanvasSampler, SamplePlan
from mmfloat.ops.placement import PAD_VALUE
from mmfloat.ops.targets import Targets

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


def render(plans: Sequence[SamplePlan], pixels: dict[int, Any], size: int, device: torch.device) -> Tensor:
    """(B, 3, size, size) canvases in 0-255. Only the windows' own pixels travel to the device."""
    canvases = torch.full(
        (len(plans), size, size, 3),
        PAD_VALUE,
        dtype=torch.uint8 if device.type == "cpu" else torch.float32,
        device=device,
    )
    canvases = canvases.permute(0, 3, 1, 2)
    for canvas, plan in zip(canvases, plans, strict=True):
        flip_x, flip_y = plan.flips_xy
        for index, placement in plan.windows:
            (left, top, right, bottom), (x1, y1, x2, y2) = placement.source, placement.target
            window = torch.as_tensor(pixels[index][top:bottom, left:right]).to(device, non_blocking=True)
            window = window.permute(2, 0, 1)[None]
            if window.shape[2:] != (y2 - y1, x2 - x1):
                # Only the CPU can interpolate bytes, and it is several times faster at that.
                window = F.interpolate(window if window.is_cpu else window.float(), (y2 - y1, x2 - x1), mode="bilinear")
            if flip_x:
                window, x1, x2 = window.flip(3), size - x2, size - x1
            if flip_y:
                window, y1, y2 = window.flip(2), size - y2, size - y1
            (canvas.mT if plan.transposed else canvas)[:, y1:y2, x1:x2] = window[0]

    canvases = canvases.float()
    for canvas, plan in zip(canvases, plans, strict=True):
        if plan.conditions:
            plan.conditions.apply(canvas)
    host_gains = np.stack([plan.hsv_gains for plan in plans]).astype(np.float32)
    if (host_gains != 1).any():
        gains = torch.from_numpy(host_gains).to(device, non_blocking=True)
        rows = max(1, CPU_STRIP_PIXELS // (len(plans) * size)) if canvases.is_cpu else size
        for strip in canvases.split(rows, dim=2):
            strip.copy_(scale_hsv(strip, gains))
    return canvases


class TrainBatches:
    """One rank's batches for an epoch. Every batch is full, and every rank has equally many."""

    def __init__(
        self,
        dataset: FloatDataset,
        sampler: CanvasSampler,
        batch_size: int,
        device: torch.device,
        num_workers: int = 0,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        self.dataset, self.sampler, self.batch_size, self.device = dataset, sampler, batch_size, device
        self.num_workers, self.rank, self.world_size = num_workers, rank, world_size
        self.epoch = 0
        # A timed run changes this, even during an epoch.
        self.length = -(-sampler.samples_per_epoch // (batch_size * world_size))

    def __len__(self) -> int:
        return self.length

    def _load(self, step: int) -> tuple[list[SamplePlan], dict[int, Any]]:
        first = (step * self.world_size + self.rank) * self.batch_size
        plans = [self.sampler.plan(self.epoch, number) for number in range(first, first + self.batch_size)]
        indices = {index for plan in plans for index, _ in plan.windows}
        return plans, {index: self.sampler.frames.pixels(index) for index in indices}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        threads = 0 if self.sampler.frames.is_complete else self.num_workers
        for step, (plans, pixels) in enumerate(prefetched(self._load, itertools.count(), threads)):
            if step >= self.length:
                return
            targets = Targets.from_images(
                [plan.boxes for plan in plans],
                [plan.labels for plan in plans],
                [plan.ignore_regions for plan in plans],
                self.device,
            )
            yield {"inputs": render(plans, pixels, self.sampler.canvas_size, self.device), "data_samples": targets}
