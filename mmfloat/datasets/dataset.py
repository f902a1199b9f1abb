"""The registered data set: one split, served as whole frames or their tiles for scoring."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from mmdet.structures import DetDataSample
from mmengine.structures import InstanceData
from mmyolo.registry import DATASETS

from mmfloat.datasets.formats.coco_index import image_ids
from mmfloat.datasets.labels import LabelledData
from mmfloat.errors import UserError
from mmfloat.media.drawing import dataset_meta
from mmfloat.media.images import read_image
from mmfloat.ops.views import Views
from mmfloat.threads import prefetched


@DATASETS.register_module()
class FloatDataset:
    """A `split` of the config's `data`. For training, `pipeline` lists the transforms.

    The runner gives `data`, `img_scale`, and by path the `long_sides` that images are resized to. MMDetection's
    functions build one with `lazy_init`, for no more than its `metainfo`.
    """

    def __init__(
        self,
        split: str = "val",
        pipeline: Sequence[dict] = (),
        data: LabelledData | None = None,
        img_scale: int = 0,
        long_sides: Mapping[str, int] | None = None,
        lazy_init: bool = False,
    ) -> None:
        if data is None and not lazy_init:
            raise UserError(
                "This tool needs a stock config's data set. For an mmfloat config's data, use 'mmfloat data check', "
                "or look at a run's train_batches.jpg."
            )
        self.split, self.pipeline, self.img_scale = split, pipeline, img_scale
        self.images = data.split(split) if data else []
        self.long_sides = long_sides or dict.fromkeys((image.path for image in self.images), img_scale)
        self.metainfo = dataset_meta(data.classes) if data else {}
        self.image_ids = image_ids(self.images)

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> dict[str, Any]:
        image = self.images[index]
        views = Views.plan((image.width, image.height), self.long_sides[image.path], self.img_scale)
        canvases = views.canvases(read_image(image.path, views.scaled_wh))
        sample = DetDataSample(
            metainfo={
                "img_id": self.image_ids[index],
                "img_path": image.path,
                "ori_shape": (image.height, image.width),
                "views": views,
                "source": image.source,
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
