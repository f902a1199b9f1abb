"""MMYOLO without a compiled mmcv."""

import importlib.machinery
import importlib.util
import sys
import types
from collections.abc import Callable
from typing import Any

from mmfloat.errors import UserError


class _MissingOps(types.ModuleType):
    """Stands in for `mmcv._ext`, which MMYOLO imports but mmcv-lite does not have."""

    @staticmethod
    def nms(boxes: Any, scores: Any, iou_threshold: float, offset: int) -> Any:
        from torchvision.ops import nms

        return nms(boxes + boxes.new_tensor([0, 0, offset, offset]), scores, iou_threshold)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("__"):
            raise AttributeError(name)

        def missing(*args: Any, **kwargs: Any) -> Any:
            raise UserError(f"The operator '{name}' needs the compiled mmcv 2.0.1; mmcv-lite does not have it.")

        return missing


def provide_mmcv_ops() -> None:
    name = "mmcv._ext"
    if importlib.util.find_spec(name) is None:
        module = sys.modules[name] = _MissingOps(name)
        module.__spec__ = importlib.machinery.ModuleSpec(name, loader=None)
