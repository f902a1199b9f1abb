"""MMYOLO's detector with mmfloat's one path from pixels to boxes."""

from typing import Any

import torch
from mmdet.structures import DetDataSample
from mmengine.model import BaseDataPreprocessor
from mmengine.structures import InstanceData
from mmyolo.models.detectors import YOLODetector
from mmyolo.registry import MODELS
from torch import Tensor

from mmfloat import upstream
from mmfloat.ops.detections import Detections
from mmfloat.ops.selection import Selection
from mmfloat.ops.views import Views

GPU_TILES_AT_ONCE = 8


class CanvasPreprocessor(BaseDataPreprocessor):
    """Turns RGB canvases in 0-255, as one batch or a list of them, into the network's input."""

    def forward(self, data: dict, training: bool = False) -> dict:
        inputs = data["inputs"] if isinstance(data["inputs"], Tensor) else torch.cat(data["inputs"])
        return {"inputs": self.normalised(inputs), "data_samples": data["data_samples"]}

    def normalised(self, canvases: Tensor) -> Tensor:
        return canvases.to(self.device, non_blocking=True).contiguous(memory_format=torch.channels_last) / 255


@MODELS.register_module()
class FloatDetector(YOLODetector):
    def __init__(
        self,
        backbone: dict,
        neck: dict,
        bbox_head: dict,
        test_cfg: dict,
        train_cfg: dict | None = None,
        use_syncbn: bool = False,
    ) -> None:
        super().__init__(backbone, neck, bbox_head, train_cfg, test_cfg, CanvasPreprocessor(), use_syncbn=use_syncbn)
        upstream.split_strided_pointwise_convs(self)
        self.to(memory_format=torch.channels_last)

    def fit_to_run(self, canvas_size: int, iterations: int) -> None:
        """Tells the parts that depend on them the training canvas's size and the run's length."""
        for module in self.modules():
            if hasattr(module, "set_canvas_size"):
                module.set_canvas_size(canvas_size)
        self.set_run_length(iterations)

    def set_run_length(self, iterations: int) -> None:
        for module in self.modules():
            if module is not self and hasattr(module, "set_run_length"):
                module.set_run_length(iterations)

    def decode(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Dense boxes (B, P, 4) in canvas pixels and scores (B, P, classes)."""
        return self.bbox_head.decode(self.extract_feat(inputs))

    @torch.no_grad()
    def search(self, canvases: Tensor, views: Views, selection: Selection) -> Detections:
        """One image's detections, from the normalised canvases of its views."""
        per_view: list[Detections] = []
        for batch in canvases.split(1 if canvases.is_cpu else GPU_TILES_AT_ONCE):
            for boxes, scores in zip(*(dense.cpu().numpy() for dense in self.decode(batch)), strict=True):
                per_view.append(selection.in_view(boxes, scores, views, len(per_view)))
        return selection.in_image(per_view, views)

    def predict(self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample], rescale: bool = True) -> Any:
        """Adds `pred_instances`, in the image's pixels, to each sample. The inputs are the canvases of its `views`."""
        counts = [len(sample.views) for sample in batch_data_samples]
        for sample, canvases in zip(batch_data_samples, batch_inputs.split(counts), strict=True):
            found = self.search(canvases, sample.views, Selection(**self.test_cfg))
            boxes, scores, labels = map(torch.from_numpy, (found.boxes, found.scores, found.labels))
            sample.pred_instances = InstanceData(bboxes=boxes, scores=scores, labels=labels)
        return batch_data_samples
