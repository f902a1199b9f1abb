"""A batch's boxes in padded tensors, so that a training step has fixed shapes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor


def bucket(count: int) -> int:
    """The next of 8, 12, 16, 24, 32, ...: few distinct shapes, little padding, and never a box dropped."""
    power = 1 << max(count - 1, 7).bit_length()
    return power * 3 // 4 if 8 < count <= power * 3 // 4 else power


def _pad(rows: Sequence[np.ndarray], dtype: type, device: torch.device) -> Tensor:
    padded: np.ndarray = np.zeros((len(rows), bucket(max(map(len, rows))), *rows[0].shape[1:]), dtype)
    for slot, values in zip(padded, rows, strict=True):
        slot[: len(values)] = values
    return torch.from_numpy(padded).to(device, non_blocking=True)


@dataclass(frozen=True)
class Targets:
    boxes: Tensor  # (B, M, 4): x1, y1, x2, y2 on the canvas; padding is all zeros
    labels: Tensor  # (B, M)
    ignore_regions: Tensor | None  # (B, R, 4), padded likewise
    host_sides: np.ndarray  # (N, 2): the real boxes' sizes, from which shapes follow without asking the device
    loose: Tensor | None = None  # (B, M): boxes that say where an object is, but not how large

    @classmethod
    def from_images(
        cls,
        boxes: Sequence[np.ndarray],
        labels: Sequence[np.ndarray],
        ignore_regions: Sequence[np.ndarray],
        device: torch.device,
        loose: Sequence[np.ndarray] = (),
    ) -> Self:
        joined = np.concatenate(boxes)
        return cls(
            _pad(boxes, np.float32, device),
            _pad(labels, np.int64, device),
            _pad(ignore_regions, np.float32, device) if any(map(len, ignore_regions)) else None,
            joined[:, 2:] - joined[:, :2],
            _pad(loose, np.bool_, device) if any(map(np.any, loose)) else None,
        )

    @property
    def valid(self) -> Tensor:
        return self.boxes[..., 2] > self.boxes[..., 0]
