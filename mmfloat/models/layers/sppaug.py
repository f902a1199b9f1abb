"""SPPAUG, YOLOW's pooling block. YOLOv7's SPPCSPC with serial pools fits the paper's words and parameter count.

It holds a third of YOLOW's parameters, all at stride 32, where small objects have long vanished.
"""

from mmyolo.models.layers import SPPFCSPBlock
from mmyolo.registry import MODELS


@MODELS.register_module()
class SPPAUG(SPPFCSPBlock):
    """Three max-pools of `kernel_size` in a row, inside a cross-stage block. It keeps `in_channels`."""

    def __init__(self, in_channels: int, kernel_size: int = 5) -> None:
        super().__init__(in_channels, in_channels, kernel_sizes=kernel_size)
