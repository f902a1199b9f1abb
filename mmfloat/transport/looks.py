"""What a fixed camera showed: one look for each frame that was searched."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from mmfloat.ops.boxes import area, centres
from mmfloat.ops.detections import Detections

# Boxes are no more exact than this, however small their objects.
MIN_SIZE_PX = 8
# Following takes time as the square of this, and more are a mat in which single objects cannot be told apart.
MOST_IN_A_LOOK = 400


@dataclass(frozen=True, eq=False)
class Look:
    name: str  # as in detections.csv
    number: int  # of the frame in its clip, or of the still, from 0
    seconds: float
    found: Detections
    pictures: Sequence[bytes] = ()  # none, or for each detection a JPEG file or nothing


@dataclass(frozen=True, eq=False)
class Spots:
    """The detections of some looks, as columns in order of time."""

    times: np.ndarray  # of every look, also of the empty ones
    looks: np.ndarray  # indices into those
    rows: np.ndarray  # in the look's detections
    xy: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, looks: Sequence[Look]) -> Self:
        boxes, counts = np.vstack([look.found.boxes for look in looks]).astype(float), [len(x.found) for x in looks]
        return cls(
            np.array([look.seconds for look in looks]),
            np.repeat(np.arange(len(looks)), counts),
            np.concatenate([np.arange(count) for count in counts]),
            centres(boxes),
            np.sqrt(area(boxes)).clip(min=MIN_SIZE_PX),
        )

    def __len__(self) -> int:
        return len(self.looks)

    def __getitem__(self, chosen: np.ndarray) -> Self:
        return type(self)(self.times, self.looks[chosen], self.rows[chosen], self.xy[chosen], self.sizes[chosen])

    @property
    def interval(self) -> float:
        """The usual seconds from one look to the next."""
        return max(float(np.median(np.diff(self.times))), 1e-3) if len(self.times) > 1 else 1.0

    @cached_property
    def by_look(self) -> list[np.ndarray]:
        return np.split(np.arange(len(self)), np.searchsorted(self.looks, np.arange(1, len(self.times))))
