"""The registered data set: one split, served as whole frames or their tiles for scoring."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from mmyolo.registry import DATASETS

from mmfloat.datasets.images import read_image
from mmfloat.datasets.labels import LabelledData
from mmfloat.datasets.prefetch import prefetched
from mmfloat.datasets.reading import read_data
from mmfloat.ops.views import WHOLE, Tiling, Views


@DATASETS.register_module()
class FloatDataset:
    def __init__(self, data: LabelledData | str | Path, split: str, img_scale: int, tiling: Tiling = WHOLE) -> None:
        data = data if isinstance(data, LabelledData) else read_data(data)
        self.split, self.images, self.img_scale = split, data.split(split), img_scale
        self.tiling = tiling
        self.metainfo = {"classes": data.classes}

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> dict[str, Any]:
        image = self.images[index]
        views = Views.plan((image.width, image.height), self.img_scale, self.tiling)
        canvases = views.canvases(read_image(image.path, views.scaled_wh))
        sample = DetDataSample(
            metainfo={
                "img_id": index,
                "img_path": image.path,
                "ori_shape": (image.height, image.width),
                "views": views,
            }
        )
        labelled = InstanceData(bboxes=torch.from_numpy(image.boxes), labels=torch.from_numpy(image.labels))
        ignored = torch.from_numpy(image.ignored)
        sample.gt_instances, sample.ignored_instances = labelled[~ignored], labelled[ignored]
        return {"inputs": torch.from_numpy(canvases), "data_samples": sample}


class FrameBatches:
    """One rank's share of a data set, a frame at a time.

    Frames are never padded to a common size: SSAM sees the padding, so scores would depend on the batching.
    """

    def __init__(self, dataset: FloatDataset, num_workers: int = 2, rank: int = 0, world_size: int = 1) -> None:
        self.dataset, self.num_workers = dataset, num_workers
        self.indices = range(rank, len(dataset), world_size)

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[dict[str, list]]:
        for frame in prefetched(self.dataset.__getitem__, self.indices, self.num_workers):
            yield {key: [value] for key, value in frame.items()}
