"""The registered evaluator."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from mmengine.dist import all_gather_object
from mmengine.evaluator import BaseMetric
from mmyolo.registry import METRICS

from mmfloat.datasets.labels import LabelledImage
from mmfloat.evaluation.by_source import evaluate_by_source
from mmfloat.evaluation.scoring import Evaluation, check_protocol
from mmfloat.ops.detections import Detections


def _array(values: Any) -> np.ndarray:
    # Stock pipelines wrap boxes in an object that keeps them in `tensor`.
    return getattr(values, "tensor", values).cpu().numpy()


@METRICS.register_module()
class FloatMetric(BaseMetric):
    """Scores by a `protocol`, 'coco' or 'paper', with at most `max_detections` in an image if that is given.

    It takes labels from the samples and names from the data set, so that the two cannot disagree. Hooks get its
    figures as plain numbers, with `mAP` first; `evaluation` has all of them.
    """

    default_prefix = ""
    results: list

    def __init__(self, protocol: str = "coco", max_detections: int | None = None) -> None:
        super().__init__()
        check_protocol(protocol)
        self.protocol, self.max_detections = protocol, max_detections
        self.model_threshold: float | None = None
        self._latest: Evaluation | None = None

    @property
    def evaluation(self) -> Evaluation:
        assert self._latest, "nothing was scored yet"
        return self._latest

    def figures(self) -> dict[str, float]:
        metrics = self.evaluation.metrics
        figures = {"mAP": None} | metrics | {f"AP/{name}": each["AP"] for name, each in metrics["per_class"].items()}
        return {key: value for key, value in figures.items() if isinstance(value, float)}

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            parts = [sample[key] for key in ("gt_instances", "ignored_instances") if "bboxes" in sample.get(key, ())]
            boxes, labels = (np.concatenate([_array(part[key]) for part in parts]) for key in ("bboxes", "labels"))
            ignored = np.arange(len(labels)) >= len(parts[0]["labels"])
            height, width = sample["ori_shape"][:2]
            image = LabelledImage(sample["img_path"], width, height, boxes.astype(np.float64), labels, ignored)
            image = replace(image, source=sample.get("source", image.source))
            found = Detections(*(_array(sample["pred_instances"][key]) for key in ("bboxes", "scores", "labels")))
            self.results.append((sample["img_id"], image, found))

    def compute_metrics(self, results: list) -> dict[str, Any]:
        # By image, since samplers repeat some to give every rank equally many.
        images, detections = zip(*{key: (image, found) for key, image, found in results}.values(), strict=True)
        self._latest = evaluate_by_source(
            images,
            self.dataset_meta["classes"],
            detections,
            self.protocol,
            self.max_detections,
            self.model_threshold,
        )
        return self.figures()

    def evaluate(self, size: int) -> dict[str, Any]:
        # mmengine gathers through a folder, which machines may not share. The ranks took the images in turn.
        gathered = all_gather_object(self.results)
        self.results = []
        return self.compute_metrics([each for turn in itertools.zip_longest(*gathered) for each in turn if each])
