"""Building a detector from its settings."""

import copy
from collections.abc import Iterator
from typing import Any

import torch
from mmengine import ConfigDict, DefaultScope
from mmyolo.registry import MODELS

from mmfloat.errors import building
from mmfloat.ops.placement import SIZE_STEP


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


def build_detector(settings: dict) -> Any:
    with building("The model"), DefaultScope.overwrite_default_scope("mmyolo"):
        model = MODELS.build(ConfigDict(copy.deepcopy(settings)))
        # Parts whose widths do not fit each other build without complaint.
        with torch.no_grad():
            model.eval()(torch.zeros(1, 3, 2 * SIZE_STEP, 2 * SIZE_STEP), mode="tensor")
        return model.train()
