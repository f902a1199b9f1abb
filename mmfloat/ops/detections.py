"""What a detector found in one image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Detections:
    boxes: np.ndarray  # (N, 4): x1, y1, x2, y2 in the upright original's pixels
    scores: np.ndarray  # (N,)
    labels: np.ndarray  # (N,): indices into the class names

    def __post_init__(self) -> None:
        shapes = self.boxes.shape, self.scores.shape, self.labels.shape
        if shapes != ((count := self.scores.size, 4), (count,), (count,)) or self.labels.dtype.kind not in "iu":
            raise ValueError(
                f"Detections are (N, 4) boxes, (N,) scores and (N,) whole labels, not {shapes}, {self.labels.dtype}."
            )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Detections) and all(map(np.array_equal, vars(self).values(), vars(other).values()))

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros((0, 4)), np.zeros(0), np.zeros(0, np.int64))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in ("boxes", "scores", "labels")))

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.boxes[rows], self.scores[rows], self.labels[rows])

    def best_first(self) -> Self:
        return self[np.argsort(-self.scores, kind="stable")]
