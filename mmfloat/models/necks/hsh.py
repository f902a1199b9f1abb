"""YOLOv8's neck for any number of levels, with attention on the bottom-up path."""

from mmyolo.models.necks import YOLOv8PAFPN
from mmyolo.models.utils import make_divisible
from mmyolo.registry import MODELS
from torch import nn

from mmfloat.models.layers.stage import layer_settings


@MODELS.register_module()
class HSHNeck(YOLOv8PAFPN):
    """Four `in_channels` add the stride-4 level. `attention` follows the blocks that emit the three coarsest levels."""

    def __init__(
        self,
        in_channels: list[int],
        attention: dict | None = None,
        deepen_factor: float = 0.33,
        widen_factor: float = 0.25,
        num_csp_blocks: int = 3,
        freeze_all: bool = False,
        norm_cfg: dict | None = None,
        act_cfg: dict | None = None,
        init_cfg: dict | list | None = None,
    ) -> None:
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
        if attention is None:
            return
        # The finest level leaves the last top-down block, and each other level a bottom-up block.
        emitters = [(self.top_down_layers, -1), *((self.bottom_up_layers, i) for i in range(len(in_channels) - 1))]
        for (layers, index), channels in zip(emitters[-3:], in_channels[-3:], strict=True):
            block = MODELS.build({**attention, "in_channels": make_divisible(channels, widen_factor)})
            layers[index] = nn.Sequential(layers[index], block)
