"""Teachers: a network that is run beside the one in training, and adds a loss for being unlike it.

A config sets `model.teacher`. No teacher is saved with the run, and a trained model needs none.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.model import BaseModule
from mmyolo.registry import MODELS
from torch import Tensor, nn

from mmfloat.errors import UserError
from mmfloat.inference.model_file import load_model
from mmfloat.models.detector import Lesson
from mmfloat.models.preprocessor import CanvasPreprocessor
from mmfloat.ops.penalties import complete_iou

IMAGENET = {"mean": (123.675, 116.28, 103.53), "std": (58.395, 57.12, 57.375)}


class Teacher(BaseModule):
    """Its frozen network is no child of it, which keeps that out of the optimiser, the average and checkpoints."""

    def __init__(self, network: Any, canvases: int | None) -> None:
        super().__init__()
        self._frozen, self.canvases = [network.requires_grad_(False).eval()], slice(canvases)

    def network_on(self, device: torch.device) -> Any:
        return self._frozen[0].to(device, memory_format=torch.channels_last)


@MODELS.register_module()
class FeatureTeacher(Teacher):
    """Makes the student backbone's levels of `in_channels` predict those of a pretrained `backbone`.

    The loss is the cosine distance at each cell, through a 1x1 convolution. `data_preprocessor` is the teacher's, by
    default ImageNet's. To save time, it may see only the first `canvases` of each batch.
    """

    def __init__(
        self,
        backbone: dict,
        in_channels: Sequence[int],
        loss_weight: float = 1.0,
        data_preprocessor: dict | None = None,
        canvases: int | None = None,
    ) -> None:
        super().__init__(MODELS.build(backbone), canvases)
        self.preprocessor, self.loss_weight = (
            CanvasPreprocessor.from_settings(data_preprocessor or IMAGENET),
            loss_weight,
        )
        with torch.no_grad():
            widths = [level.shape[1] for level in self._frozen[0](torch.zeros(1, 3, 64, 64))]
        if len(widths) != len(in_channels):
            raise ValueError(f"the teacher has {len(widths)} levels, but in_channels has {len(in_channels)}")
        self.adapters = nn.ModuleList(
            nn.Conv2d(own, theirs, 1) for own, theirs in zip(in_channels, widths, strict=True)
        )

    def init_weights(self) -> None:
        self._frozen[0].init_weights()
        self._frozen[0].eval()

    def forward(self, lesson: Lesson) -> dict[str, Tensor]:
        with torch.no_grad():
            wanted = self.network_on(lesson.canvases.device)(self.preprocessor.scaled(lesson.canvases[self.canvases]))
        distances = []
        for adapter, theirs in zip(self.adapters, wanted, strict=True):
            own = [each for each in lesson.levels if each.shape[1:] == (adapter.in_channels, *theirs.shape[2:])]
            if not own:
                raise UserError(f"The backbone has no level of {adapter.in_channels} channels at the teacher's stride.")
            # Without its mean, or every cell of a map after a ReLU would be much like every other.
            centred = theirs.float() - theirs.float().mean((0, 2, 3), keepdim=True)
            distances.append(1 - F.cosine_similarity(adapter(own[0][self.canvases]).float(), centred).mean())
        return {"loss_features": torch.stack(distances).mean() * self.loss_weight * len(lesson.canvases)}


@MODELS.register_module()
class DetectorTeacher(Teacher):
    """Makes the student's scores and boxes follow those of the trained `model` file, cell by cell.

    Both have the same classes and strides. Cells count by how far the scores differ, and boxes by the teacher's score.
    To save time, it may see only the first `canvases` of each batch.
    """

    def __init__(
        self, model: str, loss_cls_weight: float = 0.5, loss_bbox_weight: float = 1.0, canvases: int | None = None
    ) -> None:
        super().__init__(load_model(Path(model))[0], canvases)
        self.model, self.loss_cls_weight, self.loss_bbox_weight = model, loss_cls_weight, loss_bbox_weight

    def forward(self, lesson: Lesson) -> dict[str, Tensor]:
        teacher = self.network_on(lesson.canvases.device)
        with torch.no_grad():
            boxes, scores = teacher.decode(teacher.data_preprocessor.scaled(lesson.canvases[self.canvases]))
        logits, own_boxes = lesson.logits[self.canvases].float(), lesson.boxes[self.canvases]
        if scores.shape != logits.shape:
            raise UserError(f"{self.model} has other classes or strides than this network, so it cannot teach it.")
        entropy = F.binary_cross_entropy_with_logits(logits, scores, reduction="none")
        certainty = scores.amax(2).square()
        scale = len(lesson.canvases) / scores.amax(2).sum().clamp(min=1)
        return {
            "loss_taught_cls": (entropy * (logits.sigmoid() - scores).abs()).sum() * scale * self.loss_cls_weight,
            "loss_taught_bbox": ((1 - complete_iou(own_boxes, boxes)) * certainty).sum()
            * scale
            * self.loss_bbox_weight,
        }
