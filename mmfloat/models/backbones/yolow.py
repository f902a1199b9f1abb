"""YOLOv5's backbone with YOLOW's three changes, each a switch."""

from mmyolo.models.backbones import YOLOv5CSPDarknet
from mmyolo.models.utils import make_divisible, make_round
from mmyolo.registry import MODELS
from torch import nn

from mmfloat.models.layers.stage import build_downsampling, build_stage_body, layer_settings


@MODELS.register_module()
class YOLOWBackbone(YOLOv5CSPDarknet):
    """Without `downsampler` the convolutions are strided, and without `pooling` the last block is SPPF."""

    def __init__(
        self,
        block: str | dict = "C3",
        downsampler: dict | None = None,
        pooling: dict | None = None,
        deepen_factor: float = 0.33,
        widen_factor: float = 0.5,
        plugins: list[dict] | None = None,
        frozen_stages: int = -1,
        norm_eval: bool = False,
        norm_cfg: dict | None = None,
        act_cfg: dict | None = None,
        init_cfg: dict | list | None = None,
    ) -> None:
        self.block, self.downsampler, self.pooling = block, downsampler, pooling
        super().__init__(
            deepen_factor=deepen_factor,
            widen_factor=widen_factor,
            plugins=plugins,
            frozen_stages=frozen_stages,
            norm_eval=norm_eval,
            init_cfg=init_cfg,
            **layer_settings(norm_cfg, act_cfg),
        )

    def build_stage_layer(self, stage_idx: int, setting: list) -> list[nn.Module]:
        layer_cfg = {"norm_cfg": self.norm_cfg, "act_cfg": self.act_cfg}
        in_channels, channels = (make_divisible(width, self.widen_factor) for width in setting[:2])
        downsample, widened = build_downsampling(self.downsampler, in_channels, channels, layer_cfg)
        body = build_stage_body(self.block, widened, channels, make_round(setting[2], self.deepen_factor), layer_cfg)
        pooling = super().build_stage_layer(stage_idx, setting)[2:]
        if pooling and self.pooling:
            pooling = [MODELS.build({**self.pooling, "in_channels": channels})]
        return [downsample, body, *pooling]
