"""An epoch's training batches, from any source of samples.

A sample depends only on the seed, the epoch and its number, so a resumed run sees what an unbroken one sees.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from mmfloat.datasets.transforms.base import CanvasTransform, Draw, Sample, apply_all
from mmfloat.ops.placement import PAD_VALUE, round_up
from mmfloat.ops.targets import Targets

# A sample, and the generator from which its transforms go on drawing.
Drawn = tuple[Sample, np.random.Generator]


def sample_rng(seed: int, epoch: int, number: int) -> np.random.Generator:
    return np.random.default_rng([seed, epoch, number, 1])


@dataclass(kw_only=True, eq=False)
class TrainBatches(ABC):
    """One rank's batches. Every batch is full, and every rank has equally many."""

    dataset: Any
    transforms: Sequence[CanvasTransform]
    batch_size: int
    seed: int
    device: torch.device
    num_workers: int = 0
    rank: int = 0
    world_size: int = 1

    def __post_init__(self) -> None:
        self.epoch = 0
        # A timed run changes this, even during an epoch.
        self.length = -(-self.samples_per_epoch // (self.batch_size * self.world_size))

    @property
    @abstractmethod
    def canvas_size(self) -> int: ...

    @property
    @abstractmethod
    def samples_per_epoch(self) -> int: ...

    @abstractmethod
    def prepare(self, wait_for_all: Callable[[], None]) -> str:
        """Before the first epoch. It refuses damaged images, and returns a sentence on where the samples come from."""

    @abstractmethod
    def _drawn(self) -> Iterator[list[Drawn]]:
        """This epoch's samples, a batch at a time and without end."""

    @abstractmethod
    def _sample(self, number: int, rng: np.random.Generator) -> Sample: ...

    def _numbers(self, step: int) -> range:
        first = (step * self.world_size + self.rank) * self.batch_size
        return range(first, first + self.batch_size)

    def _another(self, rng: np.random.Generator) -> Sample:
        return self._sample(int(rng.integers(self.samples_per_epoch)), rng)

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[dict[str, Any]]:
        classes = self.dataset.metainfo["classes"]
        for step, drawn in enumerate(self._drawn()):
            if step >= self.length:
                return
            draws = ((sample, Draw(rng, classes, partial(self._another, rng))) for sample, rng in drawn)
            yield batch_of([apply_all(self.transforms, *each) for each in draws], self.device)


def batch_of(samples: Sequence[Sample], device: torch.device) -> dict[str, Any]:
    """Smaller canvases are padded at the right and the bottom."""
    shapes = {sample.canvas.shape[1:] for sample in samples}
    height, width = (round_up(max(sides)) for sides in zip(*shapes, strict=True))
    inputs = torch.empty((len(samples), height, width, 3), device=device).permute(0, 3, 1, 2)
    if shapes != {(height, width)}:
        inputs.fill_(PAD_VALUE)
    for slot, sample in zip(inputs, samples, strict=True):
        slot[:, : sample.canvas.shape[1], : sample.canvas.shape[2]] = sample.canvas
    boxes, labels, regions, loose = (
        [getattr(sample, name) for sample in samples] for name in ("boxes", "labels", "ignore_regions", "loose")
    )
    return {"inputs": inputs, "data_samples": Targets.from_images(boxes, labels, regions, device, loose)}
