"""Building a detector from its settings."""

import copy
import inspect
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
from mmengine import ConfigDict, DefaultScope
from mmyolo.registry import MODELS

from mmfloat.errors import UserError, building
from mmfloat.ops.placement import SIZE_STEP
from mmfloat.upstream.registries import registered_class

_FOR_TRAINING = ("train_cfg", "init_cfg", "pretrained", "use_syncbn", "teacher")
TRAINING_TENSORS = ("bbox_head.loss_", "teacher.")


def components(settings: Any) -> Iterator[dict]:
    """Every dict with a `type` in nested settings."""
    if isinstance(settings, dict):
        if "type" in settings:
            yield settings
        settings = list(settings.values())
    if isinstance(settings, list | tuple):
        for value in settings:
            yield from components(value)


def with_classes(settings: dict, count: int) -> dict:
    """A copy with `count` in every component that has a `num_classes`."""
    settings = copy.deepcopy(settings)
    for component in components(settings):
        if "num_classes" in component:
            component["num_classes"] = count
    return settings


def for_inference(settings: dict) -> dict:
    """A copy without what only training reads: losses, assigners, teachers, and where the first weights came from."""
    settings = copy.deepcopy(settings)
    for component in list(components(settings)):
        found = registered_class(MODELS, str(component["type"]))
        parameters = inspect.signature(found).parameters if found else {}
        needed = {name for name, parameter in parameters.items() if parameter.default is parameter.empty}
        for key in component.keys() - needed:
            if key in _FOR_TRAINING or (key.startswith("loss_") and isinstance(component[key], dict)):
                del component[key]
    return settings


def refuse_unfit(model: Any, weights: Mapping[str, torch.Tensor], path: Path | str) -> None:
    """Where mmengine would warn and go on with random weights. What only training uses may be missing on one side."""
    own = model.state_dict()
    unfit = [
        name
        for name in {**own, **weights}
        if not name.startswith(TRAINING_TENSORS)
        and (name not in own or name not in weights or own[name].shape != weights[name].shape)
    ]
    if unfit:
        raise UserError(
            f"{path} is for another network: {len(unfit)} tensors do not fit, such as {unfit[0]}. "
            "Use the config that it was trained with."
        )


def load_weights(model: Any, weights: Mapping[str, torch.Tensor], path: Path) -> None:
    refuse_unfit(model, weights, path)
    model.load_state_dict(weights, strict=False)


def build_detector(settings: dict) -> Any:
    with building("The model"), DefaultScope.overwrite_default_scope("mmyolo"):
        model = MODELS.build(ConfigDict(copy.deepcopy(settings)))
        # Parts whose widths do not fit each other build without complaint.
        with torch.no_grad():
            model.eval()(torch.zeros(1, 3, 2 * SIZE_STEP, 2 * SIZE_STEP), mode="tensor")
        model.train()
        return model
