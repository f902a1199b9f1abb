"""Any network of the timm library as a backbone."""

import importlib.util
from collections.abc import Sequence
from typing import Any

from mmengine.model import BaseModule
from mmyolo.registry import MODELS
from torch import Tensor

from mmfloat.errors import UserError, suggest


@MODELS.register_module()
class TimmBackbone(BaseModule):
    """`model_name` is timm's, such as 'resnet18.a1_in1k', and `out_indices` choose among its feature maps.

    `pretrained` weights are downloaded when training starts, and never to load a trained model. They expect the
    `data_preprocessor` that they were trained with, for most ImageNet's mean and std.
    """

    def __init__(
        self,
        model_name: str,
        pretrained: bool = False,
        out_indices: Sequence[int] = (2, 3, 4),
        init_cfg: dict | list | None = None,
    ) -> None:
        super().__init__(init_cfg)
        if importlib.util.find_spec("timm") is None:
            raise UserError(f"The backbone '{model_name}' needs timm. Run 'pip install timm'.")
        import timm

        # A name with a source before it would make timm read files or ask a server.
        if ":" in model_name or not timm.is_model(model_name):
            raise UserError(f"timm has no model '{model_name}'. {suggest(model_name, timm.list_models())}")
        self.model_name, self.pretrained, self.out_indices = model_name, pretrained, tuple(out_indices)
        self.network = self._create(pretrained=False)

    def _create(self, pretrained: bool) -> Any:
        import timm

        return timm.create_model(self.model_name, pretrained, features_only=True, out_indices=self.out_indices)

    def init_weights(self) -> None:
        if self.pretrained:
            try:
                self.network.load_state_dict(self._create(pretrained=True).state_dict())
            except Exception as error:  # the hub's client and timm share no base
                raise UserError(f"The weights of '{self.model_name}' cannot be fetched: {error}") from error
        super().init_weights()

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        # Transformers among them put the channels last.
        channels_last = getattr(self.network, "output_fmt", "NCHW") == "NHWC"
        return tuple(level.permute(0, 3, 1, 2) if channels_last else level for level in self.network(x))
