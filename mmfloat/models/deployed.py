"""A trained detector in the form that runs fastest: bytes in, dense boxes and scores out."""

import copy
from typing import Any

from mmyolo.models.layers import RepVGGBlock
from torch import Tensor, nn

from mmfloat.models.layers.folding import FoldingBlock


def _fold(parent: nn.Module, for_int8: bool) -> None:
    for name, child in parent.named_children():
        # An identity in a kernel would stretch its range, and leave few steps for the learnt weights.
        if callable(folded := getattr(child, "folded", None)) and not (for_int8 and isinstance(child, FoldingBlock)):
            setattr(parent, name, folded())
        elif isinstance(child, RepVGGBlock):
            child.switch_to_deploy()
        else:
            _fold(child, for_int8)


class DeployedDetector(nn.Module):
    """A copy in which each block with a `folded()` method is replaced by what that returns."""

    def __init__(self, detector: Any, for_int8: bool = False) -> None:
        super().__init__()
        self.detector = copy.deepcopy(detector).eval()
        _fold(self.detector, for_int8)
        self.eval().requires_grad_(False)

    def forward(self, canvases: Tensor, floor: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """From (B, H, W, 3) RGB bytes to boxes (B, P, 4) in canvas pixels and scores (B, P, classes).

        With a `floor`, which needs a head with `decode_above`, cells that score under it may be left out.
        """
        inputs = self.detector.data_preprocessor.scaled(canvases.permute(0, 3, 1, 2).float())
        if floor is None:
            return self.detector.decode(inputs)
        return self.detector.bbox_head.decode_above(self.detector.extract_feat(inputs), floor)
