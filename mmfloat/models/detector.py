"""MMYOLO's detector with mmfloat's one path from pixels to boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from mmdet.registry import MODELS as MMDET_MODELS
from mmdet.structures import DetDataSample
from mmengine import ConfigDict, DefaultScope
from mmengine.dist import get_world_size
from mmengine.model import initialize
from mmengine.structures import InstanceData
from mmyolo.models.dense_heads import YOLOv5Head
from mmyolo.models.detectors import YOLODetector
from mmyolo.registry import MODELS
from torch import Tensor

from mmfloat.models.build import components, refuse_unfit, with_classes
from mmfloat.models.heads import stock
from mmfloat.models.heads.aligned import AlignedHead
from mmfloat.models.preprocessor import CanvasPreprocessor
from mmfloat.ops.detections import Detections
from mmfloat.ops.placement import PAD_VALUE, SIZE_STEP
from mmfloat.ops.postprocessing import Postprocessing
from mmfloat.ops.scales import Scales
from mmfloat.ops.targets import Targets
from mmfloat.ops.views import Views
from mmfloat.upstream.convs import split_strided_pointwise_convs

GPU_TILES_AT_ONCE = 8
# In a state dict's own metadata: its model's `file`, `class_count`, `scales` and `data_preprocessor`.
ORIGIN_KEY = "mmfloat"


@dataclass(frozen=True)
class Lesson:
    """What a teacher gets to see of a training step."""

    canvases: Tensor  # (B, 3, H, W) RGB in 0-255
    levels: Sequence[Tensor]  # of the backbone
    logits: Tensor  # (B, P, classes)
    boxes: Tensor  # (B, P, 4)


# In MMDetection's registry too, since its inferencer looks only there.
@MMDET_MODELS.register_module()
@MODELS.register_module()
class FloatDetector(YOLODetector):
    """Takes any registered `backbone` and `neck`, and as `bbox_head` one of mmfloat's or of MMYOLO's.

    `test_cfg` holds `score_thr`, `iou_threshold`, `max_per_img` and `vote_iou`, and `data_preprocessor` holds `mean`
    and `std` for RGB values from 0 to 255. A `teacher` adds losses in training.
    """

    bbox_head: Any
    data_preprocessor: CanvasPreprocessor

    def __init__(
        self,
        backbone: dict,
        neck: dict | list | None,
        bbox_head: dict,
        test_cfg: dict,
        train_cfg: dict | None = None,
        data_preprocessor: dict | None = None,
        init_cfg: dict | list | None = None,
        use_syncbn: bool = False,
        teacher: dict | None = None,
    ) -> None:
        self._head_settings, self._follows_weights = bbox_head, True
        preprocessor = CanvasPreprocessor.from_settings(data_preprocessor)
        with DefaultScope.overwrite_default_scope("mmyolo"):
            super().__init__(backbone, neck, bbox_head, train_cfg, test_cfg, preprocessor, init_cfg, use_syncbn)
            self.teacher = MODELS.build(teacher) if teacher else None
        if teacher and not isinstance(self.bbox_head, AlignedHead):
            raise ValueError("a teacher needs a student with a LightHead or a FloatYOLOv8Head")
        split_strided_pointwise_convs(self)
        for module in self.modules():
            if isinstance(module, torch.nn.SiLU):
                module.inplace = False  # its gradient needs its input, which torch would copy first
        self.to(memory_format=torch.channels_last)

    def start_run(self, canvas_size: int, iterations: int) -> None:
        """Initialises the weights for training on canvases of this size."""
        self._follows_weights = False
        self.init_weights()
        for module in self.modules():
            if hasattr(module, "set_canvas_size"):
                module.set_canvas_size(canvas_size)
        # That has set the head's biases, also where they were to come from a file.
        for module in (self.bbox_head, self):
            steps = components(getattr(module, "init_cfg", None))
            initialize(module, [step for step in steps if step["type"] == "Pretrained"])
        self.set_run_length(iterations)

    def set_run_length(self, iterations: int) -> None:
        for module in self.modules():
            if module is not self and hasattr(module, "set_run_length"):
                module.set_run_length(iterations)

    def _load_from_state_dict(self, state_dict: dict, prefix: str, local_metadata: dict, *others: Any) -> None:
        """MMDetection's functions build a config as it stands, and go on with random weights where a file differs."""
        if self._follows_weights and (origin := local_metadata.get(ORIGIN_KEY)):
            if origin["class_count"] != self.bbox_head.num_classes:
                with DefaultScope.overwrite_default_scope("mmyolo"):
                    self.bbox_head = MODELS.build(ConfigDict(with_classes(self._head_settings, origin["class_count"])))
            refuse_unfit(self, state_dict, origin["file"])
            device = self.data_preprocessor.device
            self.data_preprocessor = CanvasPreprocessor.from_settings(origin["data_preprocessor"]).to(device)
            self.data_preprocessor.scales = Scales(**origin["scales"])
        torch.nn.Module._load_from_state_dict(self, state_dict, prefix, local_metadata, *others)

    def _padded(self, inputs: Tensor) -> Tensor:
        """Canvases come in steps of 32, which is too fine for a head with a coarser level."""
        step = max(getattr(self.bbox_head, "featmap_strides", None) or getattr(self.bbox_head, "strides", [SIZE_STEP]))
        if step <= SIZE_STEP:
            return inputs
        below, right = ((step - side % step) % step for side in inputs.shape[2:])
        grey = self.data_preprocessor.scaled(inputs.new_full((1, 3, 1, 1), PAD_VALUE))
        return F.pad(inputs - grey, (0, right, 0, below)) + grey

    def extract_feat(self, batch_inputs: Tensor) -> Sequence[Tensor]:
        return super().extract_feat(self._padded(batch_inputs))

    def loss(self, batch_inputs: Tensor, batch_data_samples: Targets) -> dict[str, Tensor]:
        batch_inputs = self._padded(batch_inputs)
        levels, head = self.backbone(batch_inputs), self.bbox_head
        features = self.neck(levels) if self.with_neck else levels
        if isinstance(head, YOLOv5Head):  # from which all of MMYOLO's heads derive
            return stock.loss(head, features, batch_data_samples)
        if self.teacher is None:
            return head.loss(features, batch_data_samples)
        logits, codes = head(features)
        lesson = Lesson(self.data_preprocessor.unscaled(batch_inputs), levels, logits, head.all_boxes(codes, features))
        # As the head's own are, since DDP averages over the ranks.
        taught = {name: loss * get_world_size() for name, loss in self.teacher(lesson).items()}
        return head.loss(features, batch_data_samples, (logits, codes)) | taught

    def decode(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Dense boxes (B, P, 4) in canvas pixels and scores (B, P, classes)."""
        features = self.extract_feat(inputs)
        if isinstance(self.bbox_head, YOLOv5Head):
            return stock.decode(self.bbox_head, features)
        return self.bbox_head.decode(features)

    @torch.no_grad()
    def search(self, canvases: Tensor, views: Views, postprocessing: Postprocessing) -> Detections:
        """One image's detections, from the normalised canvases of its views."""
        per_view: list[Detections] = []
        for batch in canvases.split(1 if canvases.is_cpu else GPU_TILES_AT_ONCE):
            for boxes, scores in zip(*(dense.cpu().numpy() for dense in self.decode(batch)), strict=True):
                per_view.append(postprocessing.in_view(boxes, scores, views, len(per_view)))
        return postprocessing.in_image(per_view, views)

    def predict(self, batch_inputs: Sequence[Tensor], batch_data_samples: list[DetDataSample]) -> list[DetDataSample]:
        """Adds `pred_instances`, in the image's pixels, to each sample. Its input is the canvases of its `views`."""
        for sample, canvases in zip(batch_data_samples, batch_inputs, strict=True):
            found = self.search(canvases, sample.views, Postprocessing.from_test_cfg(self.test_cfg))
            boxes, scores, labels = map(torch.from_numpy, (found.boxes, found.scores, found.labels))
            sample.pred_instances = InstanceData(bboxes=boxes, scores=scores, labels=labels)
        return batch_data_samples
