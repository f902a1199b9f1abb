"""A tower of convolutions at chosen cells only. Few cells hold litter, so most of a box tower's work is wasted."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Counts are rounded up to this, since a runtime prepares its kernels anew for each count.
CELL_STEP = 16


def best_cells(scores: Tensor, floor: Tensor) -> Tensor:
    """The indices of all of (P, classes) that score above `floor`, and of a few more."""
    best = scores.amax(1)
    count = (((best > floor).sum() // CELL_STEP + 1) * CELL_STEP).clamp(max=best.shape[0])
    # In the map's order, so that with all cells this is the dense head. The exporter must know that there are some.
    return best.topk(torch.sym_max(count.item(), 1), sorted=False)[1].sort()[0]  # type: ignore[arg-type]


def tower_at(tower: nn.Sequential, features: Tensor, cells: Tensor) -> Tensor:
    """What `tower`, 3x3 ConvModules and then a 1x1 convolution, gives at flat cells of one (1, C, H, W) map."""
    *blocks, last = tower
    height, width = features.shape[2:]
    offsets = torch.arange(-len(blocks), len(blocks) + 1, device=cells.device)
    row = cells[:, None, None] // width
    rows, columns = row + offsets[:, None], cells[:, None, None] - row * width + offsets
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)  # (cells, window, window)
    x = features.permute(0, 2, 3, 1).flatten(0, 2)[(rows * width + columns) * inside].permute(0, 3, 1, 2)
    mask = inside[:, None].to(x.dtype)
    for block in blocks:
        # Outside the map each layer sees zeros, as its padding would give.
        x = block.activate(block.norm(F.conv2d(x * mask, block.conv.weight, block.conv.bias)))  # type: ignore
        mask = mask[..., 1:-1, 1:-1]
    return last(x).flatten(1)
