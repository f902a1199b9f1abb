"""Values that follow the run's progress. Each is a function of the epoch and iteration, so resuming needs no state.

These hooks work on the stock runner too.
"""

from typing import TYPE_CHECKING, Any

import torch
from mmyolo.registry import HOOKS

from mmfloat.engine.hooks.base import FloatHook
from mmfloat.models.layers.drop_path import ScheduledDropPath

if TYPE_CHECKING:
    from mmfloat.engine.runner import FloatRunner

# However short the run, most of it is at the full rate.
MAX_WARMUP_SHARE = 0.3


@HOOKS.register_module()
class RateScheduleHook(FloatHook):
    """Linear warm-up, then linear decay to `final_ratio` of the rate, in steps of an epoch unless `by_epoch` is off.

    The warm-up is the longest of `warmup_epochs`, `warmup_share` of the run and `min_warmup_iters`. During it, the rate
    of biases starts at `warmup_bias_lr`, and SGD's momentum at `warmup_momentum`.
    """

    priority = 9  # before mmengine's RuntimeInfoHook reads the rate

    def __init__(
        self,
        final_ratio: float = 0.01,
        by_epoch: bool = True,
        warmup_epochs: float = 0,
        warmup_share: float = 0.0,
        min_warmup_iters: int = 0,
        warmup_bias_lr: float = 0.0,
        warmup_momentum: float = 0.8,
    ) -> None:
        self.final_ratio, self.by_epoch = final_ratio, by_epoch
        self.warmup_epochs, self.warmup_share, self.min_warmup_iters = warmup_epochs, warmup_share, min_warmup_iters
        self.warmup_bias_lr, self.warmup_momentum = warmup_bias_lr, warmup_momentum

    def warmup_iters(self, max_epochs: int, max_iters: int) -> float:
        wanted = max(self.warmup_epochs / max_epochs, self.warmup_share, self.min_warmup_iters / max_iters)
        return min(wanted, MAX_WARMUP_SHARE) * max_iters

    def before_train_iter(self, runner: "FloatRunner", batch_idx: int, data_batch: Any = None) -> None:
        progress = (
            runner.epoch + (0 if self.by_epoch else batch_idx / len(runner.train_dataloader))
        ) / runner.max_epochs
        decay = 1 - progress * (1 - self.final_ratio)
        # Counted from 1, so that even the first update moves the weights.
        warmth = min((runner.iter + 1) / max(self.warmup_iters(runner.max_epochs, runner.max_iters), 1), 1)
        for group in runner.optim_wrapper.optimizer.param_groups:
            cold = self.warmup_bias_lr * group.get("rate_factor", 1) if group.get("name") == "biases" else 0.0
            group["lr"] = cold + warmth * (group.setdefault("initial_lr", group["lr"]) * decay - cold)
            if isinstance(runner.optim_wrapper.optimizer, torch.optim.SGD) and group["momentum"]:
                full = group.setdefault("initial_momentum", group["momentum"])
                group["momentum"] = self.warmup_momentum + warmth * (full - self.warmup_momentum)


@HOOKS.register_module()
class DropPathHook(FloatHook):
    """Moves every HorBlock_G's drop-path rate linearly from `start` towards `end` over the run's epochs."""

    def __init__(self, start: float = 0.1, end: float = 0.0) -> None:
        if not (0 <= start < 1 and 0 <= end < 1):
            raise ValueError(f"drop-path rates must be at least 0 and below 1, not {start} and {end}")
        self.start, self.end = start, end

    def before_train_epoch(self, runner: "FloatRunner") -> None:
        for module in runner.model.modules():
            if isinstance(module, ScheduledDropPath):
                module.rate.fill_(self.start + (self.end - self.start) * runner.epoch / runner.max_epochs)
