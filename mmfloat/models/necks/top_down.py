"""A feature pyramid (Lin et al., 2017) that sums instead of concatenating, and has no path back up."""

from collections.abc import Sequence
from itertools import pairwise

import torch.nn.functional as F
from mmengine.model import BaseModule
from mmyolo.registry import MODELS
from torch import Tensor, nn

from mmfloat.models.layers.folding import FoldingBlock, conv_norm


@MODELS.register_module()
class TopDownNeck(BaseModule):
    """Takes the backbone's last `len(in_channels)` levels, finest first, and keeps their widths."""

    def __init__(self, in_channels: Sequence[int], depth: int = 1, init_cfg: dict | list | None = None) -> None:
        super().__init__(init_cfg)
        self.narrow = nn.ModuleList(conv_norm(coarse, fine, 1) for fine, coarse in pairwise(in_channels))
        self.mix = nn.ModuleList(
            nn.Sequential(*(FoldingBlock(width) for _ in range(depth))) for width in in_channels[:-1]
        )

    def forward(self, levels: Sequence[Tensor]) -> tuple[Tensor, ...]:
        outputs = [levels[-1]]
        for level, narrow, mix in zip(levels[-2::-1], self.narrow[::-1], self.mix[::-1], strict=False):
            outputs.append(mix(level + F.interpolate(narrow(outputs[-1]), scale_factor=2.0)))
        return tuple(outputs[::-1])
