"""Batches from a pipeline of MMYOLO's or MMDetection's transforms, run by torch's worker processes."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from mmyolo.datasets.yolov5_coco import BatchShapePolicyDataset
from torch.utils.data import DataLoader

from mmfloat.datasets.labels import LabelledImage
from mmfloat.datasets.sampling.batches import Drawn, TrainBatches, sample_rng
from mmfloat.datasets.sampling.frames import FrameCache
from mmfloat.datasets.sampling.odds import Odds, shared_out
from mmfloat.datasets.transforms.base import Sample
from mmfloat.errors import UserError
from mmfloat.ops.placement import SIZE_STEP, round_up
from mmfloat.threads import available_threads


def completed(pipeline: Sequence[dict], img_scale: int) -> list[dict]:
    """With the steps that load and pack an image, unless it has its own. One that is loaded here is resized too."""
    names = [str(step["type"]).rpartition(".")[2] for step in pipeline]
    loading: list[dict] = [
        {"type": "LoadImageFromFile"},
        {"type": "LoadAnnotations", "with_bbox": True},
        {"type": "mmdet.Resize", "scale": (img_scale, img_scale), "keep_ratio": True},
    ]
    first = [] if any(name.startswith("LoadImage") for name in names) else loading
    last = [] if any(name.startswith("Pack") for name in names) else [{"type": "mmdet.PackDetInputs", "meta_keys": ()}]
    # A step that mixes in other images loads those itself.
    mixing = {"Mosaic", "Mosaic9", "YOLOv5MixUp", "YOLOXMixUp"}
    steps = [
        {"pre_transform": first, **step} if first and name in mixing else step
        for step, name in zip(pipeline, names, strict=True)
    ]
    return [*first, *steps, *last]


class PipelineDataset(BatchShapePolicyDataset):
    """Labelled images as one of MMYOLO's data sets."""

    def __init__(self, images: Sequence[LabelledImage], classes: Sequence[str], pipeline: Sequence[dict]) -> None:
        if odd := [image.source.name for image in images if image.source.loose_boxes or image.source.scale != 1]:
            raise UserError(f"A stock pipeline cannot follow the 'scale' or 'loose_boxes' of {odd[0]}. Remove them.")
        self.images, self.odds = images, Odds(shared_out([image.source for image in images]))
        super().__init__(metainfo={"classes": tuple(classes)}, pipeline=pipeline)

    def load_data_list(self) -> list[dict]:
        def instances(image: LabelledImage) -> list[dict]:
            rows = zip(image.boxes.tolist(), image.labels.clip(0).tolist(), image.ignored.tolist(), strict=True)
            return [{"bbox": box, "bbox_label": label, "ignore_flag": int(flag)} for box, label, flag in rows]

        return [
            {
                "img_id": n,
                "img_path": image.path,
                "width": image.width,
                "height": image.height,
                "instances": instances(image),
            }
            for n, image in enumerate(self.images)
        ]


@dataclass(frozen=True)
class _SeededSamples:
    """Stock transforms draw from the global generators, so each sample seeds those."""

    dataset: PipelineDataset
    seed: int
    epoch: int

    def __getitem__(self, number: int) -> Drawn:
        rng = sample_rng(self.seed, self.epoch, number)
        return self.sample(number, rng), rng

    def sample(self, number: int, rng: np.random.Generator) -> Sample:
        random.seed(seed := int(rng.integers(2**32)))
        np.random.seed(seed)
        packed = self.dataset[self.dataset.odds.leader(self.seed, self.epoch, number)]
        labelled, ignored = packed["data_samples"].gt_instances, packed["data_samples"].ignored_instances

        def boxes_of(instances: Any) -> np.ndarray:
            boxes = instances.get("bboxes", np.zeros((0, 4)))
            return np.asarray(getattr(boxes, "tensor", boxes), np.float64)

        labels, loose = labelled.labels.numpy(), np.zeros(len(labelled), bool)
        return Sample(packed["inputs"].flip(0), boxes_of(labelled), labels, loose, boxes_of(ignored))


@dataclass(kw_only=True, eq=False)
class PipelineBatches(TrainBatches):
    dataset: PipelineDataset

    @cached_property
    def canvas_size(self) -> int:
        return round_up(max(_SeededSamples(self.dataset, self.seed, 0)[0][0].canvas.shape[1:]))

    @property
    def samples_per_epoch(self) -> int:
        return len(self.dataset)

    def prepare(self, wait_for_all: Callable[[], None]) -> str:
        FrameCache(self.dataset.images, SIZE_STEP, budget=0).check(self.num_workers)
        return "The pipeline has stock transforms, so it shows whole images, without the sampler or tiles."

    def _on_device(self, sample: Sample) -> Sample:
        return replace(sample, canvas=sample.canvas.to(self.device, non_blocking=True))

    def _sample(self, number: int, rng: np.random.Generator) -> Sample:
        return self._on_device(_SeededSamples(self.dataset, self.seed, self.epoch).sample(number, rng))

    def _drawn(self) -> Iterator[list[Drawn]]:
        # New workers in each epoch, which see the pipeline as a hook may have switched it.
        samples: Any = _SeededSamples(self.dataset, self.seed, self.epoch)
        steps: Any = map(self._numbers, itertools.count())
        workers = min(self.num_workers, available_threads())
        for drawn in DataLoader(samples, batch_sampler=steps, num_workers=workers, collate_fn=list):
            yield [(self._on_device(sample), rng) for sample, rng in drawn]
