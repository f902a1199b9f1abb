"""A picture of what the network is shown, in which a wrong label or transform is seen at a glance."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from mmyolo.registry import HOOKS

from mmfloat.engine import work_dir
from mmfloat.engine.hooks.base import FloatHook
from mmfloat.media.drawing import Panel, class_legend, draw_sheet, label_marks
from mmfloat.ops.targets import Targets

if TYPE_CHECKING:
    from mmfloat.engine.runner import FloatRunner

COLUMNS, LONG_SIDE = 4, 480


def _samples(batch: dict) -> Iterator[tuple[Any, Any, Any, Any]]:
    """Each one's RGB canvas, boxes, labels and ignore regions, from mmfloat's batches and the two stock forms."""
    labelled = batch["data_samples"]
    for index, canvas in enumerate(batch["inputs"]):
        if isinstance(labelled, Targets):
            real, padded = labelled.valid[index], labelled.ignore_regions
            regions = () if padded is None else padded[index][padded[index][:, 2] > 0].cpu().numpy()
            yield canvas, labelled.boxes[index][real], labelled.labels[index][real], regions
        elif isinstance(labelled, dict):
            rows = labelled["bboxes_labels"][labelled["bboxes_labels"][:, 0] == index]
            yield canvas.flip(0), rows[:, 2:6], rows[:, 1].long(), ()
        else:
            truth = labelled[index].gt_instances
            yield canvas.flip(0), getattr(truth.bboxes, "tensor", truth.bboxes)[:, :4], truth.labels, ()


@HOOKS.register_module()
class FirstBatchesHook(FloatHook):
    """Draws the run's first `count` samples with their boxes to train_batches.jpg, on the stock runner too."""

    def __init__(self, count: int = 8) -> None:
        self.count = count
        self._panels: list[Panel] = []

    def before_train_iter(self, runner: "FloatRunner", batch_idx: int, data_batch: Any = None) -> None:
        if runner.rank or runner.epoch or len(self._panels) >= self.count:
            return
        classes = runner.train_dataloader.dataset.metainfo["classes"]
        for canvas, boxes, labels, regions in _samples(data_batch):
            pixels = np.ascontiguousarray(canvas.permute(1, 2, 0).byte().cpu().numpy())
            marks = label_marks(boxes.cpu().numpy(), labels.cpu().numpy(), regions, classes)
            self._panels.append(Panel(pixels, f"batch {batch_idx + 1}: {len(labels)} boxes", marks))
        if len(self._panels) >= self.count or batch_idx + 1 == len(runner.train_dataloader):
            path = Path(runner.work_dir, work_dir.FIRST_BATCHES)
            draw_sheet(path, self._panels[: self.count], class_legend(classes), COLUMNS, LONG_SIDE)
