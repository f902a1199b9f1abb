"""The choice of optimiser, and the update with summed gradients."""

from collections.abc import Iterator, Sized
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from mmengine.optim import OptimWrapper
from mmyolo.registry import OPTIM_WRAPPERS, OPTIMIZERS
from torch import Tensor, nn

from mmfloat.engine.hardware import has_fast_bfloat16

SGD_ABOVE_UPDATES = 10_000


@OPTIMIZERS.register_module(name="YOLOv8Auto")
def yolov8_auto(
    params: Any,
    updates: int,
    num_classes: int,
    weight_decay: float = 5e-4,
    lr: float | None = None,
    fused: bool = False,
) -> torch.optim.Optimizer:
    """YOLOv8's 2024 rule: SGD for long runs, and AdamW for short ones. The runner gives `updates`."""
    if updates > SGD_ABOVE_UPDATES:
        return torch.optim.SGD(params, lr or 0.01, 0.937, weight_decay=weight_decay, nesterov=True, fused=fused)
    return torch.optim.AdamW(params, lr or round(0.01 / (4 + num_classes), 6), weight_decay=weight_decay, fused=fused)


@OPTIM_WRAPPERS.register_module()
class SummingOptimWrapper(OptimWrapper):
    """Sums gradients over `accumulative_counts` batches, or until the epoch ends, so a checkpoint has none pending.

    An update whose gradients are not finite is skipped on the device, and the statistics that its batches polluted are
    put back. `clip_grad` is mmengine's. `mixed_precision` is bfloat16, by default where the hardware has it.
    """

    def __init__(
        self,
        optimizer: torch.optim.Optimizer,
        accumulative_counts: int = 1,
        clip_grad: dict | None = None,
        mixed_precision: bool | None = None,
    ) -> None:
        super().__init__(optimizer, accumulative_counts, clip_grad)
        self.base_param_settings = None
        for group in optimizer.param_groups:
            # Fused SGD would leave these uninitialised if its first update were skipped.
            for parameter in (
                group["params"] if group.get("momentum") and isinstance(optimizer, torch.optim.SGD) else ()
            ):
                optimizer.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        self.parameters = [parameter for group in optimizer.param_groups for parameter in group["params"]]
        self.device = self.parameters[0].device
        self.mixed_precision = has_fast_bfloat16(self.device) if mixed_precision is None else mixed_precision
        self.skipped_in_a_row = torch.zeros((), device=self.device)
        self._batches: Sized = ()

    def initialize_count_status(self, model: nn.Module, init_counts: int, max_counts: int) -> None:
        self._statistics = [buffer.view(-1) for name, buffer in model.named_buffers() if "running_" in name]
        self._statistics.append(torch.zeros(1, device=self.device))  # for a network without any
        self._sound_statistics = torch.cat(self._statistics)

    def start_epoch(self, batches: Sized) -> None:
        self._inner_count, self._batches = 0, batches

    def _is_update(self, batches_seen: int) -> bool:
        return batches_seen == len(self._batches) or batches_seen % self._accumulative_counts == 0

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

    def _clipped_norm(self) -> Tensor:
        """Clips the gradients as the config says, and gives their norm from before."""
        if self.clip_grad_kwargs and self.grad_name == "grad_norm":
            return self.clip_func(self.parameters, **{"foreach": True, **self.clip_grad_kwargs})
        norm = nn.utils.get_total_norm([each.grad for each in self.parameters if each.grad is not None], foreach=True)
        if self.clip_grad_kwargs:
            self.clip_func(self.parameters, **self.clip_grad_kwargs)
        return norm

    def step(self, **kwargs: Any) -> None:
        finite = self._clipped_norm().isfinite()
        self.skipped_in_a_row.add_(1).mul_(~finite)
        if self.optimizer.defaults.get("fused"):
            self.optimizer.found_inf = (~finite).float()
            self.optimizer.step()
        elif finite:
            self.optimizer.step()
        now = torch.cat(self._statistics)
        self._sound_statistics = torch.where(now.isfinite(), now, self._sound_statistics)
        torch.split_with_sizes_copy(
            self._sound_statistics, [len(part) for part in self._statistics], out=self._statistics
        )
