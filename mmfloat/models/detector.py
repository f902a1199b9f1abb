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
from mmfloat.ops.nms import select_detections


class CanvasPreprocessor(BaseDataPreprocessor):
    """Turns RGB canvases in 0-255, as one tensor or a list of equal ones, into the network's input."""

    def forward(self, data: dict, training: bool = False) -> dict:
        inputs = data["inputs"] if isinstance(data["inputs"], Tensor) else torch.stack(data["inputs"])
        inputs = inputs.to(self.device, non_blocking=True).contiguous(memory_format=torch.channels_last)
        return {"inputs": inputs / 255, "data_samples": data["data_samples"]}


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
            if hasattr(module, "set_run_length"):
                module.set_run_length(iterations)

    def decode(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Dense boxes (B, P, 4) in canvas pixels and scores (B, P, classes)."""
        return self.bbox_head.decode(self.extract_feat(inputs))

    def predict(self, batch_inputs: Tensor, batch_data_samples: list[DetDataSample], rescale: bool = True) -> Any:
        """Adds `pred_instances` to each sample; with `rescale`, in the image's pixels, by the sample's `placement`."""
        settings = self.test_cfg
        for sample, dense_boxes, dense_scores in zip(batch_data_samples, *self.decode(batch_inputs), strict=True):
            found = select_detections(
                dense_boxes, dense_scores, settings["score_thr"], settings["iou_threshold"], settings["max_per_img"]
            )
            boxes, scores, labels = (values.detach().cpu() for values in found)
            if rescale:
                boxes = torch.from_numpy(sample.placement.to_image(boxes.numpy()))
            on_image = (boxes[:, 2:] > boxes[:, :2]).all(1)
            sample.pred_instances = InstanceData(bboxes=boxes, scores=scores, labels=labels)[on_image]
        return batch_data_samples
