"""YOLOv5's neck with YOLOW's downsampling."""

from mmyolo.models.necks import YOLOv5PAFPN
from mmyolo.models.utils import make_divisible, make_round
from mmyolo.registry import MODELS
from torch import nn

from mmfloat.models.layers.stage import build_downsampling, build_stage_body, layer_settings


@MODELS.register_module()
class YOLOWNeck(YOLOv5PAFPN):
    """`block` is the body of each level. Without `downsampler`, the convolutions on the way up are strided."""

    def __init__(
        self,
        in_channels: list[int],
        block: str | dict = "C3",
        downsampler: dict | None = None,
        deepen_factor: float = 0.33,
        widen_factor: float = 0.5,
        num_csp_blocks: int = 3,
        freeze_all: bool = False,
        norm_cfg: dict | None = None,
        act_cfg: dict | None = None,
        init_cfg: dict | list | None = None,
    ) -> None:
        self.block, self.downsampler = block, downsampler
        self._downsampled_channels: dict[int, int] = {}
        super().__init__(
            in_channels,
            in_channels,
            deepen_factor,
            widen_factor,
            num_csp_blocks,
            freeze_all,
            init_cfg=init_cfg,
            **layer_settings(norm_cfg, act_cfg),
        )

    @property
    def _layer_cfg(self) -> dict:
        return {"norm_cfg": self.norm_cfg, "act_cfg": self.act_cfg}

    def _width(self, level: int) -> int:
        return make_divisible(self.in_channels[level], self.widen_factor)

    def _body(self, in_channels: int, level: int) -> nn.Module:
        depth = make_round(self.num_csp_blocks, self.deepen_factor)
        return build_stage_body(self.block, in_channels, self._width(level), depth, self._layer_cfg, residual=False)

    def build_top_down_layer(self, idx: int) -> nn.Module:
        body = self._body(2 * self._width(idx - 1), idx - 1)
        # All but the finest are followed by the stock 1x1 convolution that narrows them for the next level.
        return body if idx == 1 else nn.Sequential(body, super().build_top_down_layer(idx)[1])

    def build_downsample_layer(self, idx: int) -> nn.Module:
        width = self._width(idx)
        layer, self._downsampled_channels[idx] = build_downsampling(self.downsampler, width, width, self._layer_cfg)
        return layer

    def build_bottom_up_layer(self, idx: int) -> nn.Module:
        return self._body(self._downsampled_channels[idx] + self._width(idx), idx + 1)
