"""The body of a backbone stage, chosen by config."""

from mmdet.models.layers import CSPLayer
from mmyolo.models.layers import CSPLayerWithTwoConv
from mmyolo.registry import MODELS
from torch import nn

CSP_BLOCKS = {"C2f": CSPLayerWithTwoConv, "C3": CSPLayer}


def build_stage_body(
    block: str | dict, channels: int, depth: int, norm_cfg: dict, act_cfg: dict, in_channels: int | None = None
) -> nn.Module:
    """'C2f' or 'C3' with `depth` residual bottlenecks, or `depth` copies of any block that takes `in_channels`."""
    if isinstance(block, dict):
        return nn.Sequential(*(MODELS.build({**block, "in_channels": channels}) for _ in range(depth)))
    if block not in CSP_BLOCKS:
        raise ValueError(f"a stage block is 'C2f', 'C3' or dict(type=...), not {block!r}")
    return CSP_BLOCKS[block](in_channels or channels, channels, num_blocks=depth, norm_cfg=norm_cfg, act_cfg=act_cfg)
