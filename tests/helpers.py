import csv
import json
from pathlib import Path

import numpy as np
import pytest
import torch

from mmfloat.datasets.labels import LabelledImage
from mmfloat.datasets.sampling.batches import sample_rng
from mmfloat.engine.config.loading import load_config
from mmfloat.engine.runner import FloatRunner
from mmfloat.ops.detections import Detections
from mmfloat.ops.targets import Targets

ROOT = Path(__file__).parent.parent
CPU = torch.device("cpu")
# Options that make the crop recipe take a second.
QUICK = ["--img-size", "128", "--epochs", "1", "--cfg-options", "train_cfg.val_interval=1"]
QUICK += ["train_dataloader.sampler.crops_per_epoch=16", "train_dataloader.sampler.crop_size=64"]


def labelled(boxes, labels=None, ignored=None, path="image.jpg", size=(1000, 1000)):
    boxes = np.array(boxes, float).reshape(-1, 4)
    labels = np.array([0] * len(boxes) if labels is None else labels, np.int64)
    return LabelledImage(str(path), *size, boxes, labels, np.array(ignored or [False] * len(boxes), bool))


def detected(boxes, scores, labels=None):
    labels = np.array([0] * len(scores) if labels is None else labels, np.int64)
    return Detections(np.array(boxes, float).reshape(-1, 4), np.array(scores, float), labels)


def random_boxes(rng, count, extent, smallest, largest):
    size = rng.uniform(smallest, largest, (count, 2))
    corner = rng.random((count, 2)) * (extent - size)
    return np.hstack([corner, corner + size])


def targets_of(boxes, labels=None, regions=None):
    boxes = [np.array(rows, float).reshape(-1, 4) for rows in boxes]
    labels = labels or [np.zeros(len(rows), np.int64) for rows in boxes]
    regions = [np.array(rows, float).reshape(-1, 4) for rows in regions or [[]] * len(boxes)]
    return Targets.from_images(boxes, labels, regions, CPU)


def plan_of(sampler, epoch, number):
    return sampler.plan(epoch, number, sample_rng(0, epoch, number))


def make_runner(config, data, overrides=None, folder="run"):
    settings = {"data.root": str(data), "work_dir": str(folder), "img_scale": 64, "batch_size": 4, "max_epochs": 1}
    return FloatRunner.from_cfg(load_config(config, settings | (overrides or {})))


def child(text, base="mmfloat::mmfloat_n.py", name="child.py"):
    Path(name).write_text(f"_base_ = {base!r}\n{text}\n")
    return name


def read_rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def edit_json(path, change):
    document = json.loads(Path(path).read_text())
    change(document)
    Path(path).write_text(json.dumps(document))


def assert_same(first, second, where="checkpoint"):
    """Exactly equal nested data, tensors included."""
    if isinstance(first, dict):
        assert first.keys() == second.keys(), where
        for key in first:
            assert_same(first[key], second[key], f"{where}.{key}")
    elif isinstance(first, torch.Tensor):
        assert torch.equal(first, second), where
    else:
        assert first == second, where


def as_validated(detector):
    """With a row for each class of a box, as scoring has."""
    detector.pipeline = detector.scoring
    return detector


def slow(*cases):
    return [pytest.param(case, marks=pytest.mark.slow) for case in cases]
