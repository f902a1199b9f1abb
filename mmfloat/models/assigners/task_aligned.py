"""Task-aligned assignment (Feng et al., 2021) that looks only at the cells inside each box.

It picks what MMYOLO's `BatchTaskAlignedAssigner` picks, without comparing every box with every cell. All shapes
follow from values on the host, so nothing waits for the device.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from mmyolo.registry import TASK_UTILS
from torch import Tensor

from mmfloat.models.heads.grid import Grid
from mmfloat.ops.boxes import centres, sides
from mmfloat.ops.penalties import complete_iou
from mmfloat.ops.targets import Targets, bucket

# Bounds the memory of comparing contested cells with all of a crowded image's boxes.
COMPARISONS_AT_ONCE = 1 << 21
# The least share of a loose box's sides that its object is taken to fill.
TIGHTEST = 0.3


@dataclass(frozen=True)
class Assignment:
    """Slots, each a cell with the box that it must predict. Empty slots have score 0 and harmless indices."""

    cells: Tensor  # (S,): indices into the batch's B * P cells
    boxes: Tensor  # (S,): indices into the batch's B * M boxes
    scores: Tensor  # (S,): the target for the box's class


def _tightened(loose: Tensor, predicted: Tensor) -> Tensor:
    """For each loose box, the box inside it that is most like the prediction, near its middle."""
    size = sides(predicted).clamp(sides(loose) * TIGHTEST, sides(loose))
    slack = (sides(loose) - size) / 4
    centre = centres(predicted).clamp(centres(loose) - slack, centres(loose) + slack)
    return torch.cat([centre - size / 2, centre + size / 2], dim=1)


@TASK_UTILS.register_module()
class NeighbourhoodAssigner:
    """`min_box_size` treats smaller boxes as that large, so that each contains a cell centre; 0 is the stock rule."""

    def __init__(self, topk: int = 10, alpha: float = 0.5, beta: float = 6.0, min_box_size: float = 0.0) -> None:
        self.topk, self.alpha, self.beta, self.min_box_size = topk, alpha, beta, min_box_size

    @torch.no_grad()
    def __call__(self, decode: Callable[[Tensor], Tensor], logits: Tensor, grid: Grid, targets: Targets) -> Assignment:
        """`decode` gives the predicted boxes of flat cell indices, and `logits` is (B, P, classes)."""
        batch_size, per_image = targets.labels.shape
        valid, labels = targets.valid.flatten(), targets.labels.flatten()
        truth = self._enlarged(targets.boxes.flatten(0, 1))
        logits = logits.flatten(0, 1)

        def align(predicted: Tensor, cells: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
            wanted = truth[boxes]
            if targets.loose is not None:
                wanted = torch.where(targets.loose.flatten()[boxes, None], _tightened(wanted, predicted), wanted)
            overlap = complete_iou(predicted, wanted).clamp(min=0)
            return logits[cells, labels[boxes]].float().sigmoid().pow(self.alpha) * overlap.pow(self.beta), overlap

        cells, boxes, real, pair_counts = self._pairs(truth, valid, grid, self._capacity(targets, grid))
        cells = cells + boxes // per_image * len(grid.points)
        predicted = decode(cells)
        metric = (align(predicted, cells, boxes)[0] * real).nan_to_num()
        picks, positive = self._best_pairs(metric, boxes, pair_counts)
        cells, boxes, predicted = cells[picks], boxes[picks], predicted[picks]

        # A cell that several boxes picked keeps one slot, for the box that its prediction overlaps most.
        slots = torch.arange(len(cells), device=cells.device)
        claims = cells.new_zeros(len(logits)).index_add_(0, cells, positive.long())
        keeper = cells.new_zeros(len(logits)).scatter_reduce_(0, cells, slots * positive, "amax")
        positive &= keeper[cells] == slots
        contested = (positive & (claims[cells] > 1)).view(batch_size, -1)
        boxes = self._settle(contested, predicted, boxes, truth.view(batch_size, -1, 4), targets.valid)

        metric, overlap = (value * positive for value in align(predicted, cells, boxes))
        top_metric, top_overlap = (
            value.new_zeros(len(truth)).scatter_reduce_(0, boxes, value, "amax") for value in (metric, overlap)
        )
        return Assignment(cells, boxes, metric * top_overlap[boxes] / (top_metric[boxes] + 1e-9))

    def _enlarged(self, boxes: Tensor) -> Tensor:
        if not self.min_box_size:
            return boxes
        centre, half = centres(boxes), sides(boxes).clamp(min=self.min_box_size) / 2
        return torch.cat([centre - half, centre + half], dim=1)

    def _capacity(self, targets: Targets, grid: Grid) -> int:
        """An upper bound on the number of (box, cell inside it) pairs."""
        box_sides = np.maximum(targets.host_sides, self.min_box_size) + 0.01  # room for float32 rounding
        return bucket(int(sum(np.ceil(box_sides / stride).prod(1).sum() for stride in grid.level_strides)))

    @staticmethod
    def _pairs(truth: Tensor, valid: Tensor, grid: Grid, capacity: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Box by box, the cells whose centres are strictly inside: cell, box, whether real, and each box's count."""
        extent, stride, first_cell = grid.levels[:, :2], grid.levels[:, 2:3], grid.levels[:, 3]
        start = ((truth[:, None, :2] / stride - 0.5).floor().long() + 1).clamp(min=0)  # (boxes, L, 2)
        stop = (truth[:, None, 2:] / stride - 0.5).ceil().long().minimum(extent)
        span = (stop - start).clamp(min=0) * valid[:, None, None]
        counts = span.prod(-1)
        ends = counts.flatten().cumsum(0)

        pair = torch.arange(capacity, device=truth.device)
        real = pair < ends[-1]
        block = torch.searchsorted(ends, pair, right=True).clamp(max=len(ends) - 1)
        within = pair - (ends - counts.flatten())[block]
        start, columns = start.flatten(0, 1)[block], span.flatten(0, 1)[block, 0].clamp(min=1)
        level = block % len(extent)
        row, column = start[:, 1] + within // columns, start[:, 0] + within % columns
        cells = (first_cell[level] + row * extent[level, 0] + column) * real
        return cells, block // len(extent), real, counts.sum(1)

    def _best_pairs(self, metric: Tensor, boxes: Tensor, pair_counts: Tensor) -> tuple[Tensor, Tensor]:
        """Each box's `topk` pairs, and which of those exist and have a metric above 0."""
        # Non-negative floats order as their bit patterns do, so one integer sort orders by box, then best first.
        order = ((boxes << 32) - metric.view(torch.int32)).argsort(stable=True)
        rank = torch.arange(self.topk, device=metric.device)
        position = (pair_counts.cumsum(0) - pair_counts)[:, None] + rank
        picks = order[position.clamp(max=len(order) - 1)].flatten()
        return picks, (rank < pair_counts[:, None]).flatten() & (metric[picks] > 0)

    @staticmethod
    def _settle(contested: Tensor, predicted: Tensor, boxes: Tensor, truth: Tensor, valid: Tensor) -> Tensor:
        batch_size, per_image = valid.shape
        boxes, predicted = boxes.view(batch_size, -1), predicted.view(batch_size, -1, 4)
        first_box = torch.arange(batch_size, device=boxes.device)[:, None] * per_image
        # Each contested cell was picked at least twice, so at most half of the slots hold one.
        most = contested.shape[1] // 2
        if contested.is_cpu:  # where asking for the real count costs no wait
            most = int(contested.sum(1).max())
        candidates = contested.byte().argsort(dim=1, descending=True, stable=True)[:, :most]
        for slots in candidates.split(max(1, COMPARISONS_AT_ONCE // valid.numel()), dim=1):
            rivals = predicted.gather(1, slots[..., None].expand(-1, -1, 4))
            overlaps = complete_iou(rivals[:, :, None], truth[:, None]).clamp(min=0) * valid[:, None]
            winners = torch.where(contested.gather(1, slots), first_box + overlaps.argmax(2), boxes.gather(1, slots))
            boxes = boxes.scatter(1, slots, winners)
        return boxes.flatten()
