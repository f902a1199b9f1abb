"""A model's detections on labelled images, by the path that validation takes."""

from collections.abc import Iterator
from typing import Any

import torch

from mmfloat.datasets.dataset import FloatDataset, FrameBatches
from mmfloat.ops.detections import Detections


def predict_frames(model: Any, dataset: FloatDataset) -> Iterator[Detections]:
    for batch in FrameBatches(dataset):
        with torch.no_grad():
            found = model.test_step(batch)[0].pred_instances
        yield Detections(found.bboxes.numpy(), found.scores.numpy(), found.labels.numpy())
