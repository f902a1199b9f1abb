"""How large an image is shown to a network: so that its objects have about the size that the network knows.

A scale is stated as the long side that the image is resized to.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from mmfloat.ops.boxes import area
from mmfloat.ops.detections import Detections

# What mmfloat_n finds on Jakarta's frames. It stands in where a model file states none.
USUAL_OBJECT_PX = 23.0
# Training aims at this size, unless the plain input size is within this factor of the scale that gives it.
TRAINING_OBJECT_PX, TRAINING_TOLERANCE = 32.0, 2.0
# Within these factors, the usual scale and the image's own are taken as they are: the measure is no more exact.
NEAR_USUAL, NEAR_OWN = 1.25, 1.12
# The typical size of what is found grows as this power of the scale, since ever smaller things come into view.
SIZE_POWER = 0.6
# For some models it grows far less, and each step towards the known size then falls short.
MOST_STEPS = 5
# A JPEG file decodes faster at these shares of its size. One stands in for a scale up to this much larger.
DECODED_SHARES, NEAR_DECODED = (2, 4, 8), 1.07
# About two clear objects.
MIN_WEIGHT = 0.6
# Objects that are this many times the known size at the usual scale would fall apart at a finer one.
CLOSE_UP = 1.7
NOTHING_SEEN = "since too little was found to judge by"


def _is_near(first: float, second: float, factor: float) -> bool:
    return max(first / second, second / first) <= factor


class Seen(NamedTuple):
    """What a network found at some scale. An object counts by how far its score is above the threshold."""

    weight: float
    object_px: float  # the geometric mean of the sides of squares of their areas

    @classmethod
    def of(cls, found: Detections, threshold: float) -> Self:
        weights = (found.scores - threshold).clip(min=0) / max(1 - threshold, 1e-3)
        sizes = np.log(area(found.boxes).clip(min=1)) / 2
        return cls(float(weights.sum()), math.exp(np.average(sizes, weights=weights)) if weights.any() else math.nan)

    @property
    def is_enough(self) -> bool:
        return self.weight >= MIN_WEIGHT


class Scale(NamedTuple):
    long_side: int
    reason: str


def size_key(size_wh: Sequence[int]) -> str:
    return f"{max(size_wh)}x{min(size_wh)}"


@dataclass(frozen=True)
class Scales:
    """What a model knows about sizes, and the scale that follows from it for an image."""

    img_scale: int
    finest: float | None = None  # the network's pixels per pixel of an image, at most; None shows every image whole
    object_px: float = USUAL_OBJECT_PX
    object_metres: float | None = None
    # By `size_key` of the images that it was validated on: their long side then, and `object_px` in them.
    learnt: Mapping[str, Sequence[float]] = field(default_factory=dict)
    fixed: float | None = None  # the user's, in place of all this
    halves: bool = False  # whether to give up a little size where that spares resizing

    def _limits(self, size_wh: tuple[int, int]) -> tuple[int, int, int]:
        """The coarsest scale, the usual one and the finest."""
        if self.fixed or not self.finest:
            side = max(round(max(size_wh) * self.fixed), 1) if self.fixed else self.img_scale
            return side, side, side
        usual = round(self.learnt.get(size_key(size_wh), [self.img_scale])[0])
        sides = max(size_wh), round(max(size_wh) * self.finest), self.img_scale, usual
        return min(sides[0], *sides[2:]), usual, max(sides[1:])

    def _settled(self, size_wh: tuple[int, int], wanted: float, tolerance: float = NEAR_USUAL) -> int:
        coarsest, usual, finest = self._limits(size_wh)
        wanted = min(max(wanted, coarsest), finest)
        if _is_near(wanted, usual, tolerance):
            return usual
        return next((end for end in (finest, coarsest) if _is_near(wanted, end, NEAR_OWN)), round(wanted))

    def quickest(self, size_wh: tuple[int, int], scale: Scale) -> Scale:
        sides = (max(size_wh) // part for part in DECODED_SHARES if self.halves and not self.fixed)
        side = next((each for each in sides if each < scale.long_side <= each * NEAR_DECODED), scale.long_side)
        return scale._replace(long_side=side)

    def has_choice(self, size_wh: tuple[int, int]) -> bool:
        return self._settled(size_wh, 0) != self._settled(size_wh, math.inf)

    def unseen(self, size_wh: tuple[int, int]) -> Scale:
        """For an image of which only the size is known: at most halved or doubled, which harms least if it is wrong."""
        coarsest, usual, finest = self._limits(size_wh)
        if self.fixed:
            return Scale(usual, "as asked")
        if not self.has_choice(size_wh) or size_key(size_wh) in self.learnt:
            return Scale(usual, "as the model was trained")
        side = self._settled(size_wh, min(max(usual, finest / 2), coarsest * 2) if coarsest < usual else finest / 2)
        return Scale(side, NOTHING_SEEN)

    def for_labels(self, size_wh: tuple[int, int], object_px: float) -> int:
        """The scale to train at, if objects are `object_px` of the image's own pixels across."""
        wanted = max(size_wh) * TRAINING_OBJECT_PX / object_px
        return self._settled(size_wh, wanted, TRAINING_TOLERANCE)

    def on_ground(self, size_wh: tuple[int, int], metres_per_px: float) -> Scale:
        assert self.object_metres
        side = self._settled(size_wh, max(size_wh) * metres_per_px * self.object_px / self.object_metres)
        return Scale(side, f"for {metres_per_px * 100:.2g} cm a pixel on the ground")

    def by_trial(self, size_wh: tuple[int, int], trial: Callable[[int], Seen]) -> Scale:
        """From fine to coarse. At too coarse a scale only the largest objects show, and they look just right."""
        coarsest, usual, side = self._limits(size_wh)
        known_px = self.learnt.get(size_key(size_wh), [0, self.object_px])[1]
        while not trial(side).is_enough:
            if side == coarsest:
                return self.unseen(size_wh)
            side = self._settled(size_wh, side / 2, 1)
        for _ in range(MOST_STEPS):
            wanted = self._settled(size_wh, side * (known_px / trial(side).object_px) ** (1 / SIZE_POWER))
            if wanted == usual or _is_near(wanted, side, NEAR_OWN):
                side = wanted if wanted == usual else side
                break
            side = wanted if trial(wanted).is_enough else side
        if side > usual and trial(usual).is_enough and trial(usual).object_px > CLOSE_UP * known_px:
            side = usual
        return Scale(self._settled(size_wh, side), "by the size of what was found")
