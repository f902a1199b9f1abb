"""Parameter groups, the choice of optimiser, and the update with summed gradients."""

import inspect
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from mmengine.optim import OptimWrapper
from mmyolo.registry import OPTIM_WRAPPERS, OPTIMIZERS
from torch import Tensor, nn

from mmfloat.engine.hardware import has_fast_bfloat16

SGD_ABOVE_UPDATES = 10_000


def parameter_groups(model: nn.Module) -> list[dict[str, Any]]:
    """By shape instead of by attribute name, so that none is left out. Only kernels and matrices decay."""
    groups: dict[str, list[Tensor]] = {"kernels": [], "scales": [], "biases": []}
    for name, parameter in model.named_parameters():
        if parameter.requires_grad:
            is_kernel = parameter.ndim > 1 and not name.endswith("implicit")  # YOLOv7's per-channel terms
            groups["kernels" if is_kernel else "biases" if name.endswith("bias") else "scales"].append(parameter)
    return [
        {"name": name, "params": members} | ({} if name == "kernels" else {"weight_decay": 0.0})
        for name, members in groups.items()
    ]


@OPTIMIZERS.register_module(name="YOLOv8Auto")
def yolov8_auto(
    params: Any, updates: int, num_classes: int, weight_decay: float = 5e-4, lr: float | None = None, fused: bool = True
) -> torch.optim.Optimizer:
    """YOLOv8's 2024 rule: SGD for long runs, and AdamW for short ones."""
    if updates > SGD_ABOVE_UPDATES:
        return torch.optim.SGD(params, lr or 0.01, 0.937, weight_decay=weight_decay, nesterov=True, fused=fused)
    return torch.optim.AdamW(params, lr or round(0.01 / (4 + num_classes), 6), weight_decay=weight_decay, fused=fused)


@OPTIM_WRAPPERS.register_module()
class SummingOptimWrapper(OptimWrapper):
    """Sums gradients until `nominal_batch_size` images have been seen on all ranks together, or the epoch ends.

    Ending with the epoch means that a checkpoint never has gradients pending. An update whose gradients are not
    finite is skipped on the device, and the statistics that its batches polluted are put back.
    """

    def __init__(
        self,
        optimizer: dict,
        model: nn.Module,
        batch_size: int,
        run: dict[str, int],
        nominal_batch_size: int | None = None,
        max_grad_norm: float = 10.0,
        mixed_precision: bool | None = None,
    ) -> None:
        """`batch_size` is over all ranks. `run` holds `batches_per_epoch`, `epochs`, `samples` and `num_classes`."""
        nominal = nominal_batch_size or batch_size
        self.accumulation = max(round(nominal / batch_size), 1)
        build = OPTIMIZERS.get(optimizer["type"])
        derived = {
            "fused": True,
            "num_classes": run["num_classes"],
            "updates": -(-run["samples"] // nominal) * run["epochs"],
        }
        accepted = {key: value for key, value in derived.items() if key in inspect.signature(build).parameters}
        super().__init__(OPTIMIZERS.build({**accepted, **optimizer, "params": parameter_groups(model)}))
        self.base_param_settings = None
        for group in self.optimizer.param_groups:
            group["weight_decay"] *= batch_size * self.accumulation / nominal
            group["initial_lr"] = group["lr"]
            if group.get("momentum") and isinstance(self.optimizer, torch.optim.SGD):
                group["initial_momentum"] = group["momentum"]
                # Fused SGD would leave these uninitialised if its first update were skipped.
                for parameter in group["params"]:
                    self.optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)

        self.parameters = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        self.device = self.parameters[0].device
        self.batches_per_epoch, self.max_grad_norm = run["batches_per_epoch"], max_grad_norm
        self.mixed_precision = has_fast_bfloat16(self.device) if mixed_precision is None else mixed_precision
        self.skipped_in_a_row = torch.zeros((), device=self.device)
        self._statistics: list[Tensor] = []

    def initialize_count_status(self, model: nn.Module, init_counts: int, max_counts: int) -> None:
        self._statistics = [buffer.view(-1) for name, buffer in model.named_buffers() if "running_" in name]
        self._sound_statistics = torch.cat(self._statistics)

    def start_epoch(self) -> None:
        self._inner_count = 0

    def _is_update(self, batches_seen: int) -> bool:
        return batches_seen % self.batches_per_epoch % self.accumulation == 0

    def should_update(self) -> bool:
        return self._is_update(self._inner_count)

    def should_sync(self) -> bool:
        return self._is_update(self._inner_count + 1)

    def scale_loss(self, loss: Tensor) -> Tensor:
        return loss

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), self.precision():
            yield

    def precision(self) -> AbstractContextManager:
        return torch.autocast(self.device.type, torch.bfloat16) if self.mixed_precision else nullcontext()

    def step(self, **kwargs: Any) -> None:
        finite = nn.utils.clip_grad_norm_(self.parameters, self.max_grad_norm, foreach=True).isfinite()
        self.skipped_in_a_row.add_(1).mul_(~finite)
        if self.optimizer.defaults.get("fused"):
            self.optimizer.found_inf = (~finite).float()
            self.optimizer.step()
        elif finite:
            self.optimizer.step()
        now = torch.cat(self._statistics)
        self._sound_statistics = torch.where(now.isfinite(), now, self._sound_statistics)
        torch._foreach_copy_(self._statistics, self._sound_statistics.split([len(part) for part in self._statistics]))
