"""A run's evaluators: mmfloat's own, which the model's threshold and plots come from, and any others."""

import os
from pathlib import Path
from typing import Any

from mmdet.evaluation import CocoMetric
from mmengine import Config
from mmengine.dist import get_rank
from mmengine.evaluator import Evaluator
from mmyolo.registry import METRICS

from mmfloat.datasets.dataset import FloatDataset
from mmfloat.datasets.formats.coco_index import write_coco_index
from mmfloat.engine.config.checking import find_component
from mmfloat.errors import UserError, building
from mmfloat.evaluation.metric import FloatMetric
from mmfloat.evaluation.scoring import MAX_DETECTIONS


def _is(settings: dict, kind: type) -> bool:
    return issubclass(find_component(settings["type"], [METRICS]), kind)


def metric_settings(evaluator: dict | list) -> list[dict]:
    """With `FloatMetric` last, where a config leaves it out. So its keys never hide those that a user asked for."""
    listed = list(evaluator) if isinstance(evaluator, list | tuple) else [evaluator]
    return listed if any(_is(each, FloatMetric) for each in listed) else [*listed, {"type": "FloatMetric"}]


def set_protocol(cfg: Config, protocol: str) -> None:
    for name in ("val_evaluator", "test_evaluator"):
        if cfg.get(name):
            listed = [
                {**each, "protocol": protocol} if _is(each, FloatMetric) else each
                for each in metric_settings(cfg[name])
            ]
            cfg[name] = listed if len(listed) > 1 else listed[0]


def own_metric(evaluator: Evaluator) -> FloatMetric:
    return next(metric for metric in evaluator.metrics if isinstance(metric, FloatMetric))


def _match_coco_file(metric: Any, dataset: FloatDataset, file: str) -> None:
    """`CocoMetric` would take the file's order of categories for the model's, and any image for the one of its id."""
    coco, classes = metric._coco_api, dataset.metainfo["classes"]
    ids = {category["name"]: key for key, category in coco.cats.items()}
    names = [os.path.basename(coco.imgs.get(key, {}).get("file_name", "")) for key in dataset.image_ids]
    has_images = names == [os.path.basename(image.path) for image in dataset.images]
    metric.cat_ids, metric.img_ids = [ids.get(name) for name in classes], dataset.image_ids
    # Its figures by class are named in one order and computed in another.
    if not has_images or None in metric.cat_ids or (metric.classwise and metric.cat_ids != sorted(metric.cat_ids)):
        raise UserError(
            f"{file} does not number the images and classes as the split '{dataset.split}' does. "
            "Remove 'ann_file' from the evaluator, which then gets that split's labels."
        )


def build_evaluator(evaluator: dict | list, dataset: FloatDataset, max_detections: int, folder: Path) -> Evaluator:
    """`folder` is for the labels that a `CocoMetric` reads."""
    metrics = []
    for settings in metric_settings(evaluator):
        if _is(settings, FloatMetric):
            # The usual number is no wish of the user's, and gives way to a crowd.
            settings = {"max_detections": None if max_detections == MAX_DETECTIONS else max_detections, **settings}
        elif _is(settings, CocoMetric) and not settings.get("ann_file"):
            write_coco_index(
                labels := folder / f"labels_{get_rank()}.json", dataset.images, dataset.metainfo["classes"]
            )
            settings = {**settings, "ann_file": str(labels)}
        with building("The evaluator"):
            metrics.append(metric := METRICS.build(settings))
        if isinstance(metric, CocoMetric):
            _match_coco_file(metric, dataset, settings["ann_file"])
    return Evaluator(metrics)
