"""Fitting a run into a given time: its epochs are equal slices of what remains, whatever the machine does meanwhile."""

import itertools
import math
import time
from typing import Any

import torch
from mmengine.dist import broadcast_object_list

from mmfloat.datasets.dataset import FrameBatches
from mmfloat.errors import UserError
from mmfloat.models.detector import FloatDetector

EPOCHS_PER_MINUTE, MIN_EPOCHS = 5, 4
# After validation's pass over the images: matching, plots, saving, and the interpreter's exit.
CLOSING_SECONDS = 5.0
VALIDATION_MARGIN, RUN_MARGIN = 1.3, 0.01
TIMED_FRAMES = 3
CHECKS_PER_EPOCH = 10


def epochs_within(minutes: float, max_epochs: int) -> int:
    return min(max_epochs, max(math.ceil(minutes * EPOCHS_PER_MINUTE), MIN_EPOCHS))


def from_first_rank(value: Any) -> Any:
    broadcast_object_list(holder := [value])
    return holder[0]


def validation_seconds(detector: FloatDetector, frames: FrameBatches) -> float:
    """An estimate from a few frames. The first is left out, since it prepares the kernels."""
    detector.eval()
    times = [time.monotonic()]
    for batch in itertools.islice(frames, 1 + TIMED_FRAMES):
        with torch.no_grad():
            detector.test_step(batch)
        times.append(time.monotonic())
    times = times[1:] if len(times) > 2 else times
    return (times[-1] - times[0]) / max(len(times) - 1, 1) * len(frames)


class TimeBudget:
    def __init__(self, minutes: float) -> None:
        self.seconds = minutes * 60
        self._training_ends = math.inf

    def reserve(self, elapsed: float, validation: float, further: float, is_new_run: bool) -> None:
        closing = CLOSING_SECONDS + validation * VALIDATION_MARGIN + further + self.seconds * RUN_MARGIN
        left = from_first_rank(self.seconds - elapsed - closing)
        if left <= 0 and is_new_run:
            raise UserError(
                f"Loading and scoring this data take {(self.seconds - left) / 60:.2f} minutes here, which leaves none "
                f"of the {self.seconds / 60:g} for training. Raise --minutes."
            )
        self._training_ends = time.monotonic() + left

    @property
    def is_spent(self) -> bool:
        return from_first_rank(time.monotonic() >= self._training_ends)

    def start_epoch(self, epochs_left: int) -> None:
        self._epoch_ends = time.monotonic() + (self._training_ends - time.monotonic()) / epochs_left
        self._next_check = 2

    def epoch_length(self, done: int, planned: int) -> int:
        """After each batch: how many the epoch will have. The same on all ranks, and at least one more."""
        now = time.monotonic()
        if done == 1:  # which may have included compiling
            self._first_done = now
        if done < self._next_check or done == planned:
            return planned
        pace = max((now - self._first_done) / (done - 1), 1e-4)
        planned = from_first_rank(done + max(int((self._epoch_ends - now) / pace), 1))
        # Early checks come sooner, while the pace is least certain, and the last may still lengthen the epoch.
        self._next_check = min(done + max(min(done, planned // CHECKS_PER_EPOCH), 1), planned - 1)
        return planned
