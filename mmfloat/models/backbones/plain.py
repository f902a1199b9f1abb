"""mmfloat's own backbone: dense 3x3 convolutions and ReLU, which CPUs run near their peak rate, in int8 too."""

from collections.abc import Sequence
from itertools import pairwise

from mmengine.model import BaseModule
from mmyolo.registry import MODELS
from torch import Tensor, nn

from mmfloat.models.layers.contrast_stem import ContrastStem
from mmfloat.models.layers.folding import conv_norm_relu


@MODELS.register_module()
class PlainBackbone(BaseModule):
    """One stage for each width, at strides 4, 8, ..., with `depths` blocks after its downsampling."""

    def __init__(
        self,
        stem_width: int,
        widths: Sequence[int],
        depths: Sequence[int],
        block: dict | None = None,
        contrast: bool = True,
        init_cfg: dict | list | None = None,
    ) -> None:
        super().__init__(init_cfg)
        first = ContrastStem(stem_width) if contrast else conv_norm_relu(3, stem_width, stride=2)
        stem = nn.Sequential(first, conv_norm_relu(stem_width, widths[0], stride=2))
        entries = [stem, *(conv_norm_relu(narrow, wide, stride=2) for narrow, wide in pairwise(widths))]
        block = block or {"type": "FoldingBlock"}
        self.stages = nn.ModuleList(
            nn.Sequential(entry, *(MODELS.build({**block, "in_channels": width}) for _ in range(depth)))
            for entry, width, depth in zip(entries, widths, depths, strict=True)
        )

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        return tuple(x := stage(x) for stage in self.stages)
