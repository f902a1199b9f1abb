"""The registered evaluator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmengine.dist import all_gather_object
from mmengine.evaluator import BaseMetric
from mmyolo.registry import METRICS

from mmfloat.datasets.labels import LabelledImage
from mmfloat.evaluation.scoring import MAX_DETECTIONS, Evaluation, check_protocol, evaluate
from mmfloat.ops.detections import Detections


def _array(values: Any) -> np.ndarray:
    # Stock pipelines wrap boxes in an object that keeps them in `tensor`.
    return getattr(values, "tensor", values).cpu().numpy()


@METRICS.register_module()
class FloatMetric(BaseMetric):
    """Takes labels from the samples and names from the data set, so that the two cannot disagree."""

    default_prefix = ""
    results: list

    def __init__(self, protocol: str = "coco", max_detections: int = MAX_DETECTIONS) -> None:
        super().__init__()
        check_protocol(protocol)
        self.protocol, self.max_detections = protocol, max_detections
        self.fallback_threshold: float | None = None
        self.latest: Evaluation | None = None

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            parts = [sample[key] for key in ("gt_instances", "ignored_instances") if "bboxes" in sample.get(key, ())]
            boxes, labels = (np.concatenate([_array(part[key]) for part in parts]) for key in ("bboxes", "labels"))
            ignored = np.arange(len(labels)) >= len(parts[0]["labels"])
            height, width = sample["ori_shape"][:2]
            image = LabelledImage(sample["img_path"], width, height, boxes.astype(np.float64), labels, ignored)
            found = Detections(*(_array(sample["pred_instances"][key]) for key in ("bboxes", "scores", "labels")))
            self.results.append((sample["img_id"], image, found))

    def compute_metrics(self, results: list) -> dict[str, Any]:
        # By image, since samplers repeat some to give every rank equally many.
        by_image = {key: (image, found) for key, image, found in results}
        images, detections = zip(*(by_image[key] for key in sorted(by_image)), strict=True)
        self.latest = evaluate(
            images,
            self.dataset_meta["classes"],
            detections,
            self.protocol,
            self.max_detections,
            self.fallback_threshold,
        )
        return dict(self.latest.metrics)

    def evaluate(self, size: int) -> dict[str, Any]:
        # mmengine gathers through a folder, which machines may not share.
        gathered = all_gather_object(self.results)
        self.results = []
        return self.compute_metrics([result for part in gathered for result in part])
