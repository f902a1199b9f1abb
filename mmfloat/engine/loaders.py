"""A run's batches, from its config and data."""

import os
from collections.abc import Mapping
from typing import Any

from mmengine import Config
from mmengine.dist import get_dist_info
from mmyolo.registry import DATA_SAMPLERS, DATASETS, TRANSFORMS

from mmfloat.datasets.dataset import FloatDataset, FrameBatches
from mmfloat.datasets.labels import LabelledData
from mmfloat.datasets.sampling.batches import TrainBatches, sample_rng
from mmfloat.datasets.sampling.canvas_batches import CanvasBatches
from mmfloat.datasets.sampling.frames import FrameCache, default_budget
from mmfloat.datasets.sampling.pipeline_batches import PipelineBatches, PipelineDataset, completed
from mmfloat.datasets.transforms.base import CanvasTransform
from mmfloat.engine import hardware
from mmfloat.engine.config.checking import find_component
from mmfloat.errors import UserError, building
from mmfloat.models.build import components


def _dataset(settings: dict, cfg: Config, data: LabelledData, long_sides: Mapping[str, int]) -> FloatDataset:
    return DATASETS.build({**settings, "data": data, "img_scale": cfg.img_scale, "long_sides": long_sides})


def split_pipeline(pipeline: list[dict]) -> tuple[list[dict], list[dict]]:
    """The stock steps, which work on one image in a worker, and the canvas transforms after them."""
    classes = [find_component(step["type"], [TRANSFORMS]) for step in pipeline]
    on_canvas = [isinstance(each, type) and issubclass(each, CanvasTransform) for each in classes]
    if on_canvas != sorted(on_canvas):
        raise UserError(
            f"'{pipeline[on_canvas.index(True)]['type']}' works on finished canvases. "
            "Move it behind the stock steps of 'train_dataloader.dataset.pipeline'."
        )
    return pipeline[: on_canvas.count(False)], pipeline[on_canvas.count(False) :]


def add_pasting(cfg: Config, folder: str) -> None:
    """Gives the pipeline's `PasteCutouts` this folder, or puts one before its other canvas transforms."""
    pipeline = cfg.train_dataloader.dataset.setdefault("pipeline", [])
    steps = [step for step in components(pipeline) if step["type"] == "PasteCutouts"]
    for step in steps:
        step["folder"] = folder
    if not steps:
        pipeline.insert(len(split_pipeline(pipeline)[0]), {"type": "PasteCutouts", "folder": folder})


def frame_batches(cfg: Config, data: LabelledData, long_sides: Mapping[str, int]) -> FrameBatches:
    loader = cfg.val_dataloader
    return FrameBatches(_dataset(loader.dataset, cfg, data, long_sides), loader.get("num_workers", 0), *get_dist_info())


def train_batches(cfg: Config, data: LabelledData, long_sides: Mapping[str, int], seed: int) -> TrainBatches:
    loader, (rank, world_size) = cfg.train_dataloader, get_dist_info()
    dataset = _dataset(loader.dataset, cfg, data, long_sides)
    stock_steps, canvas_steps = split_pipeline(list(dataset.pipeline))
    common: dict[str, Any] = {"batch_size": loader.batch_size, "num_workers": loader.get("num_workers", 0)}
    common |= {"seed": seed, "device": hardware.training_device(), "rank": rank, "world_size": world_size}
    with building("The pipeline"):
        common["transforms"] = [TRANSFORMS.build(step) for step in canvas_steps]
        if stock_steps:
            images = PipelineDataset(dataset.images, data.classes, completed(stock_steps, cfg.img_scale))
            batches = PipelineBatches(dataset=images, **common)
            batches.canvas_size  # noqa: B018  (which runs the pipeline once)
            return batches

    budget = default_budget(int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    frames = FrameCache(dataset.images, long_sides, budget)
    given = {"frames": frames, "img_scale": cfg.img_scale, "seed": seed, "max_epochs": cfg.train_cfg.max_epochs}
    with building("The sampler"):
        sampler = DATA_SAMPLERS.build({**loader.sampler, **given})
        sampler.plan(0, 0, sample_rng(seed, 0, 0))
    return CanvasBatches(
        dataset=dataset, sampler=sampler, cache_on_device=loader.get("cache_on_device", False), **common
    )
