"""What watching a recording yields, in order, besides `Gap`, `Path` and each searched `Frame`. Times are its own."""

from typing import NamedTuple

import numpy as np

from mmfloat.transport.looks import Look


class Observed(NamedTuple):
    """A stretch whose finished tracks have all been yielded."""

    start: float
    end: float
    looks: int
    moving: int  # detections that lie on nothing fixed
    crowded: int  # looks that had too many detections to keep all


class Sighted(NamedTuple):
    """What floats in a look that is too far from the next to track."""

    look: Look
    rows: np.ndarray
    metres: float  # that the water moves in the time that the look stands for


class Moved(NamedTuple):
    seconds: float


class Scene(NamedTuple):
    picture: bytes  # a JPEG file, or empty
    arrows: list[list[float]]  # x, y and the flow there in px/s
    steps: int  # that the flow was learnt from
