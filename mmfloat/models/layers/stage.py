"""The parts of a network stage that a config chooses."""

from mmcv.cnn import ConvModule
from mmdet.models.layers import CSPLayer
from mmyolo.models.layers import CSPLayerWithTwoConv
from mmyolo.registry import MODELS
from torch import nn

CSP_BLOCKS = {"C2f": CSPLayerWithTwoConv, "C3": CSPLayer}


def build_stage_body(
    block: str | dict, in_channels: int, channels: int, depth: int, layer_cfg: dict, residual: bool = True
) -> nn.Module:
    """'C2f' or 'C3' with `depth` bottlenecks, or `depth` copies of any block that takes `in_channels` and keeps them.

    `layer_cfg` holds `norm_cfg` and `act_cfg`.
    """
    if isinstance(block, dict):
        narrowing = [ConvModule(in_channels, channels, 1, **layer_cfg)] if in_channels != channels else []
        return nn.Sequential(*narrowing, *(MODELS.build({**block, "in_channels": channels}) for _ in range(depth)))
    if block not in CSP_BLOCKS:
        raise ValueError(f"a stage block is 'C2f', 'C3' or dict(type=...), not {block!r}")
    return CSP_BLOCKS[block](in_channels, channels, num_blocks=depth, add_identity=residual, **layer_cfg)


def build_downsampling(
    downsampler: dict | None, in_channels: int, channels: int, layer_cfg: dict
) -> tuple[nn.Module, int]:
    """A strided convolution, or one of stride 1 followed by `downsampler`; and the channels that come out."""
    conv = ConvModule(in_channels, channels, 3, stride=1 if downsampler else 2, padding=1, **layer_cfg)
    if not downsampler:
        return conv, channels
    block = MODELS.build({**downsampler, "in_channels": channels})
    return nn.Sequential(conv, block), block.out_channels


def layer_settings(norm_cfg: dict | None, act_cfg: dict | None) -> dict[str, dict]:
    """Those that a config gives. For the others, MMYOLO's defaults hold."""
    return {name: value for name, value in (("norm_cfg", norm_cfg), ("act_cfg", act_cfg)) if value}
