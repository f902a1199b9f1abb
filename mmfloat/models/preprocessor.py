"""From bytes to a network's input."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from mmengine.model import BaseDataPreprocessor
from torch import Tensor

from mmfloat.media.images import resized
from mmfloat.ops.scales import Scales
from mmfloat.ops.targets import Targets
from mmfloat.ops.views import Views

_STOCK_TYPES = ("DetDataPreprocessor", "YOLOv5DetDataPreprocessor", "PPYOLOEDetDataPreprocessor")
# What those do to batches of images of several sizes. Canvases come padded.
PADDING_KEYS = ("pad_size_divisor", "pad_value", "pad_mask", "mask_pad_value", "boxtype2tensor", "non_blocking")


class CanvasPreprocessor(BaseDataPreprocessor):
    """`model.data_preprocessor`: the network sees (pixel - mean) / std, in RGB unless `bgr_to_rgb` is off."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, mean: Sequence[float] = (0, 0, 0), std: Sequence[float] = (255, 255, 255), bgr_to_rgb: bool = True
    ) -> None:
        super().__init__()
        if len(mean) != 3 or len(std) != 3 or min(std) <= 0:
            raise ValueError(f"mean and std are three numbers each, with std above 0, not {mean} and {std}")
        for name, values in (("mean", mean), ("std", std)):
            self.register_buffer(name, torch.tensor(values, dtype=torch.float32).view(3, 1, 1), persistent=False)
        self._is_rgb, self._has_mean = bgr_to_rgb, any(mean)
        # One number divides faster, and folds into the first convolution of an exported graph.
        self._common_std = std[0] if len(set(std)) == 1 else None
        # How a whole image from MMDetection's pipeline is seen. Loading a model's weights sets the model's own.
        self.scales = Scales(1024)

    @classmethod
    def from_settings(cls, settings: dict | None) -> Self:
        """Also from those of a stock preprocessor, whose defaults differ."""
        options = dict(settings or {})
        if kind := options.pop("type", None):
            if str(kind).rpartition(".")[2] not in _STOCK_TYPES or options.pop("batch_augments", None):
                raise ValueError(f"a data_preprocessor is one of {_STOCK_TYPES} without batch_augments, not {settings}")
            options = {key: value for key, value in options.items() if key not in PADDING_KEYS and value is not None}
            options = {"std": (1, 1, 1), "bgr_to_rgb": False} | options
        return cls(**options)

    def forward(self, data: dict, training: bool = False) -> dict:
        inputs, samples = data["inputs"], data.get("data_samples")
        if samples is None:  # as from a tool that counts operations
            return {"inputs": self.normalised(torch.stack(list(inputs))), "data_samples": None}
        if isinstance(samples, Targets):
            return {"inputs": self.normalised(inputs), "data_samples": samples}
        canvases = [
            each if "views" in sample else self._canvases_of(each, sample)
            for each, sample in zip(inputs, samples, strict=True)
        ]
        return {"inputs": [self.normalised(each) for each in canvases], "data_samples": samples}

    def _canvases_of(self, bgr: Tensor, sample: Any) -> Tensor:
        """Also gives the sample its `views`, which lead back to the image as it was before the pipeline."""
        size_wh = tuple(sample.ori_shape[1::-1])
        views = Views.plan(size_wh, self.scales.unseen(size_wh).long_side, self.scales.img_scale)
        sample.set_metainfo({"views": views})
        pixels = bgr.flip(0).permute(1, 2, 0).contiguous().numpy()
        return torch.from_numpy(views.canvases(resized(pixels, views.scaled_wh)))

    def normalised(self, canvases: Tensor) -> Tensor:
        """From (B, 3, H, W) RGB in 0-255, on any device."""
        return self.scaled(canvases.to(self.device, non_blocking=True).contiguous(memory_format=torch.channels_last))

    def scaled(self, canvases: Tensor) -> Tensor:
        canvases = canvases if self._is_rgb else canvases.flip(1)
        return (canvases - self.mean if self._has_mean else canvases) / (self._common_std or self.std)

    def unscaled(self, inputs: Tensor) -> Tensor:
        canvases = inputs * self.std + self.mean
        return canvases if self._is_rgb else canvases.flip(1)
