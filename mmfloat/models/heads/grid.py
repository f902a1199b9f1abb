"""The cells of all of a head's levels, in one flat order: level by level, row by row."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor


@dataclass(frozen=True)
class Grid:
    shapes_hw: tuple[tuple[int, int], ...]
    level_strides: tuple[int, ...]
    # Always float32: bfloat16 has steps of 4 px above 512.
    points: Tensor  # (P, 2): each cell's centre (x, y) in pixels
    strides: Tensor  # (P, 1)
    levels: Tensor  # (L, 4): each level's columns, rows, stride and first cell

    def covered_by(self, regions: Tensor) -> Tensor:
        """(B, P): whether a cell's centre lies in any of (B, R, 4) regions."""
        covered = []
        for (rows, columns), stride in zip(self.shapes_hw, self.level_strides, strict=True):
            x, y = ((torch.arange(count, device=regions.device) + 0.5) * stride for count in (columns, rows))
            in_x = (x >= regions[..., 0:1]) & (x < regions[..., 2:3])  # (B, R, columns)
            in_y = (y >= regions[..., 1:2]) & (y < regions[..., 3:4])
            covered.append((in_y.transpose(1, 2).float() @ in_x.float()).flatten(1) > 0)
        return torch.cat(covered, dim=1)


def cell_centres(
    shapes_hw: Sequence[Sequence[int]], strides: Sequence[int], device: torch.device
) -> tuple[Tensor, Tensor]:
    """A grid's `points` and `strides`, by operations that an exported graph can repeat for any shape."""
    cells = []
    for (rows, columns), stride in zip(shapes_hw, strides, strict=True):
        y, x = ((torch.arange(count, device=device).float() + 0.5) * stride for count in (rows, columns))
        y, x = torch.meshgrid(y, x, indexing="ij")
        cells.append(torch.stack([x, y, torch.full_like(x, stride)], dim=2).flatten(0, 1))
    table = torch.cat(cells)
    return table[:, :2], table[:, 2:]


@lru_cache(maxsize=16)
def make_grid(shapes_hw: tuple[tuple[int, int], ...], strides: tuple[int, ...], device: torch.device) -> Grid:
    levels, first = [], 0
    for (rows, columns), stride in zip(shapes_hw, strides, strict=True):
        levels.append([columns, rows, stride, first])
        first += rows * columns
    return Grid(shapes_hw, strides, *cell_centres(shapes_hw, strides, device), torch.tensor(levels, device=device))
