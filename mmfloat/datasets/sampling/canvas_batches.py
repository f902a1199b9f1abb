"""The augmentation engine: draws planned windows of cached frames on the training device."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from mmfloat.datasets.sampling.batches import Drawn, TrainBatches, sample_rng
from mmfloat.datasets.sampling.plans import CanvasSampler, SamplePlan
from mmfloat.datasets.transforms.base import Sample
from mmfloat.ops.placement import PAD_VALUE
from mmfloat.threads import prefetched


def render(plan: SamplePlan, pixels: dict[int, Any], size: int, device: torch.device) -> Sample:
    """Only the windows' own pixels travel to the device."""
    # Only the CPU can interpolate bytes, and it is several times faster at that.
    dtype = torch.uint8 if device.type == "cpu" else torch.float32
    canvas = torch.full((size, size, 3), PAD_VALUE, dtype=dtype, device=device).permute(2, 0, 1)
    for index, placement in plan.windows:
        (left, top, right, bottom), (x1, y1, x2, y2) = placement.source, placement.target
        window = torch.as_tensor(pixels[index][top:bottom, left:right]).to(device, non_blocking=True).permute(2, 0, 1)
        if window.shape[1:] != (y2 - y1, x2 - x1):
            window = F.interpolate(window[None].to(dtype), (y2 - y1, x2 - x1), mode="bilinear")[0]
        canvas[:, y1:y2, x1:x2] = window
    return Sample(canvas, plan.boxes, plan.labels, plan.loose, plan.ignore_regions, plan.varied)


@dataclass(kw_only=True, eq=False)
class CanvasBatches(TrainBatches):
    sampler: CanvasSampler
    cache_on_device: bool = False

    @property
    def canvas_size(self) -> int:
        return self.sampler.canvas_size

    @property
    def samples_per_epoch(self) -> int:
        return self.sampler.samples_per_epoch

    def prepare(self, wait_for_all: Callable[[], None]) -> str:
        place = self.sampler.frames.fill(self.num_workers, wait_for_all)
        if self.cache_on_device and self.sampler.frames.move_to(self.device):
            place = f"on {self.device}"
        return f"The training frames are {place}."

    def _planned(self, number: int, rng: np.random.Generator) -> tuple[SamplePlan, dict[int, Any]]:
        plan = self.sampler.plan(self.epoch, number, rng)
        return plan, {index: self.sampler.frames.pixels(index) for index in dict(plan.windows)}

    def _sample(self, number: int, rng: np.random.Generator) -> Sample:
        return render(*self._planned(number, rng), self.canvas_size, self.device)

    def _drawn(self) -> Iterator[list[Drawn]]:
        def load(step: int) -> list[tuple[SamplePlan, dict[int, Any], np.random.Generator]]:
            rngs = {number: sample_rng(self.seed, self.epoch, number) for number in self._numbers(step)}
            return [(*self._planned(number, rng), rng) for number, rng in rngs.items()]

        threads = 0 if self.sampler.frames.is_complete else self.num_workers
        for loaded in prefetched(load, itertools.count(), threads):
            yield [(render(plan, pixels, self.canvas_size, self.device), rng) for plan, pixels, rng in loaded]
