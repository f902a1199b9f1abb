"""Building the optimiser and its wrapper from a config, with each parameter in a group."""

import inspect
import logging
from dataclasses import dataclass
from typing import Any

from mmengine.logging import MMLogger
from mmengine.optim import DefaultOptimWrapperConstructor, OptimWrapper, build_optim_wrapper
from mmyolo.registry import OPTIM_WRAPPER_CONSTRUCTORS, OPTIM_WRAPPERS, OPTIMIZERS
from torch import Tensor, nn

from mmfloat.engine.config.checking import find_component
from mmfloat.engine.optimiser import SummingOptimWrapper
from mmfloat.errors import UserError, building

KINDS = ("kernels", "scales", "biases")
_DECAY_RULES = {"bias_decay_mult", "norm_decay_mult", "flat_decay_mult"}


def _kind(name: str, parameter: Tensor) -> str:
    if parameter.ndim > 1 and not name.endswith("implicit"):  # YOLOv7's per-channel terms
        return "kernels"
    return "biases" if name.endswith("bias") else "scales"


@OPTIM_WRAPPER_CONSTRUCTORS.register_module()
class ShapeGroupConstructor(DefaultOptimWrapperConstructor):
    """Groups parameters by shape instead of by attribute name, so that none is left out. Only kernels decay.

    `paramwise_cfg` is mmengine's. If it has a rule for the decay of biases, norms or flat tensors, its rules hold for
    all of those.
    """

    def _validate_cfg(self) -> None:
        # mmengine's rules then give factors, which also serve an optimiser that chooses its own rate.
        self.base_lr = self.base_wd = 1.0
        super()._validate_cfg()

    def _factors(self, model: nn.Module) -> dict[int, tuple[float, float]]:
        """Of the rate and of the decay, by a parameter's id."""
        names = [name for name, _ in model.named_parameters()]
        for key in self.paramwise_cfg.get("custom_keys", ()):
            if not any(key in name for name in names):
                raise UserError(f"'custom_keys' has '{key}', which is in no parameter's name, such as {names[0]}.")
        rows: list[dict] = []
        if self.paramwise_cfg:
            # It would print several lines for each parameter.
            MMLogger.get_current_instance().addFilter(silence := lambda record: record.levelno > logging.WARNING)
            self.add_params(rows, model)
            MMLogger.get_current_instance().removeFilter(silence)
        return {id(row["params"][0]): (row.get("lr", 1.0), row.get("weight_decay", 1.0)) for row in rows}

    def __call__(self, model: nn.Module) -> OptimWrapper:
        model = getattr(model, "module", model)
        factors, all_decay = self._factors(model), bool(_DECAY_RULES & self.paramwise_cfg.keys())
        # The three plain groups come first even if they are empty, since MMYOLO's schedules count on their places.
        members: dict[tuple, list] = {(kind, 1.0, float(all_decay or kind == "kernels")): [] for kind in KINDS}
        for name, parameter in model.named_parameters():
            if parameter.requires_grad:
                kind, (rate, decay) = _kind(name, parameter), factors.get(id(parameter), (1.0, 1.0))
                members.setdefault((kind, rate, decay if all_decay or kind == "kernels" else 0.0), []).append(parameter)
        groups = [{"name": kind, "params": parameters} for (kind, _, _), parameters in members.items()]
        optimizer = OPTIMIZERS.build({**self.optimizer_cfg, "params": groups})
        for group, (_, rate, decay) in zip(optimizer.param_groups, members, strict=True):
            group["lr"], group["rate_factor"] = group["lr"] * rate, rate
            if "weight_decay" in group:
                group["weight_decay"] *= decay
        return OPTIM_WRAPPERS.build({"type": "OptimWrapper", **self.optim_wrapper_cfg, "optimizer": optimizer})


@dataclass(frozen=True)
class RunSize:
    images_per_step: int  # on all ranks together
    samples_per_epoch: int
    epochs: int
    num_classes: int


def build_for_run(settings: dict, model: nn.Module, size: RunSize) -> tuple[OptimWrapper, int]:
    """A config's `optim_wrapper`, and the batches in each of its updates.

    `nominal_batch_size` is how many images an update should see. YOLO's decay is stated for that many.
    """
    settings = {"constructor": "ShapeGroupConstructor", **settings}
    if "batch_size_per_gpu" in settings["optimizer"] and settings["constructor"] == "ShapeGroupConstructor":
        raise UserError("'batch_size_per_gpu' is for MMYOLO's constructor. Remove it, or set 'nominal_batch_size'.")
    nominal = settings.pop("nominal_batch_size", None)
    batches = settings.setdefault("accumulative_counts", max(round((nominal or 0) / size.images_per_step), 1))
    nominal = nominal or batches * size.images_per_step
    is_summing = issubclass(find_component(settings["type"], [OPTIM_WRAPPERS]), SummingOptimWrapper)

    derived: dict[str, Any] = {"updates": -(-size.samples_per_epoch // nominal) * size.epochs}
    derived |= {"num_classes": size.num_classes} | ({"fused": True} if is_summing else {})
    accepted = inspect.signature(find_component(settings["optimizer"]["type"], [OPTIMIZERS])).parameters
    settings["optimizer"] = {key: value for key, value in derived.items() if key in accepted} | settings["optimizer"]
    with building("The optimiser"):
        wrapper = build_optim_wrapper(model, settings)
        if wrapper.clip_grad_kwargs:
            inspect.signature(wrapper.clip_func).bind([], **wrapper.clip_grad_kwargs)

    grouped = {id(parameter) for group in wrapper.optimizer.param_groups for parameter in group["params"]}
    if left_out := [name for name, each in model.named_parameters() if each.requires_grad and id(each) not in grouped]:
        raise UserError(
            f"{settings['constructor']} would never train {len(left_out)} parameters, such as {left_out[0]}. "
            "Remove 'optim_wrapper.constructor'."
        )
    for group in wrapper.optimizer.param_groups:
        if is_summing and "weight_decay" in group:
            group["weight_decay"] *= size.images_per_step * batches / nominal
    return wrapper, batches
