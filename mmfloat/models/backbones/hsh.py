"""YOLOv8's backbone with a choice of block in each stage."""

from collections.abc import Sequence

from mmyolo.models.backbones import YOLOv8CSPDarknet
from mmyolo.models.utils import make_divisible, make_round
from mmyolo.registry import MODELS
from torch import nn

from mmfloat.models.layers.stage import build_stage_body, layer_settings


@MODELS.register_module()
class HSHBackbone(YOLOv8CSPDarknet):
    """`blocks` names the bodies of the stages at strides 4, 8, 16 and 32; `out_indices` count those stages from 1."""

    def __init__(
        self,
        blocks: Sequence[str | dict],
        deepen_factor: float = 0.33,
        widen_factor: float = 0.25,
        last_stage_out_channels: int = 1024,
        out_indices: tuple[int, ...] = (1, 2, 3, 4),
        plugins: list[dict] | None = None,
        frozen_stages: int = -1,
        norm_eval: bool = False,
        norm_cfg: dict | None = None,
        act_cfg: dict | None = None,
        init_cfg: dict | list | None = None,
    ) -> None:
        if len(blocks) != 4:
            raise ValueError(f"blocks needs one entry for each of the 4 stages, not {len(blocks)}")
        self.blocks = list(blocks)
        super().__init__(
            deepen_factor=deepen_factor,
            widen_factor=widen_factor,
            last_stage_out_channels=last_stage_out_channels,
            out_indices=out_indices,
            plugins=plugins,
            frozen_stages=frozen_stages,
            norm_eval=norm_eval,
            init_cfg=init_cfg,
            **layer_settings(norm_cfg, act_cfg),
        )

    def build_stage_layer(self, stage_idx: int, setting: list) -> list[nn.Module]:
        downsample, _, *pooling = super().build_stage_layer(stage_idx, setting)
        channels, depth = make_divisible(setting[1], self.widen_factor), make_round(setting[2], self.deepen_factor)
        layer_cfg = {"norm_cfg": self.norm_cfg, "act_cfg": self.act_cfg}
        body = build_stage_body(self.blocks[stage_idx], channels, channels, depth, layer_cfg)
        return [downsample, body, *pooling]
