"""The exponential moving average (EMA) of the weights, which is what gets validated and saved."""

import math
from typing import TYPE_CHECKING, Any

import torch
from mmengine.dist import broadcast
from mmyolo.registry import HOOKS
from torch.optim.swa_utils import get_ema_multi_avg_fn

from mmfloat.engine.hooks.base import FloatHook

if TYPE_CHECKING:
    from mmfloat.engine.runner import FloatRunner

SPANS_PER_RUN = 15


@HOOKS.register_module()
class WeightAverageHook(FloatHook):
    """After update t, the average keeps `decay * (1 - exp(-t / ramp_updates))` of itself.

    `decay='run'` averages over about the last fifteenth of the run, however long that is.
    """

    def __init__(self, decay: float | str = 0.9999, ramp_updates: float = 2000) -> None:
        self.decay, self.ramp_updates = None if decay == "run" else float(decay), ramp_updates
        self.updates = 0
        self.average: dict[str, torch.Tensor] = {}
        self._is_swapped = False

    def before_train(self, runner: "FloatRunner") -> None:
        self._live = {name: value for name, value in runner.detector.state_dict().items() if value.is_floating_point()}
        self.average = {
            name: torch.empty_like(value).copy_(self.average.get(name, value)) for name, value in self._live.items()
        }

    def after_train_iter(
        self, runner: "FloatRunner", batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if runner.optim_wrapper.should_update():
            self.updates += 1
            decay = self.decay
            if decay is None:
                decay = max(1 - SPANS_PER_RUN * runner.state.batches_per_update / runner.max_iters, 0)
            keep = decay * (1 - math.exp(-self.updates / self.ramp_updates))
            get_ema_multi_avg_fn(keep)(list(self.average.values()), list(self._live.values()), None)

    def after_train_epoch(self, runner: "FloatRunner") -> None:
        # Each rank has averaged its own batch statistics.
        for name, _ in runner.detector.named_buffers():
            if name in self.average:
                broadcast(self.average[name])

    def before_val(self, runner: "FloatRunner") -> None:
        self._swap()

    def after_val(self, runner: "FloatRunner") -> None:
        self._swap()

    def _swap(self) -> None:
        self._is_swapped = not self._is_swapped
        for name, live in self._live.items():
            held = live.clone()
            live.copy_(self.average[name])
            self.average[name] = held

    def before_save_checkpoint(self, runner: "FloatRunner", checkpoint: dict) -> None:
        average = self.average
        if self._is_swapped:  # as when another hook saves the best weights
            checkpoint["state_dict"], average = checkpoint["state_dict"] | self.average, self._live
        checkpoint["ema"] = {"updates": self.updates, "state_dict": average}

    def after_load_checkpoint(self, runner: "FloatRunner", checkpoint: dict) -> None:
        self.updates, self.average = checkpoint["ema"]["updates"], checkpoint["ema"]["state_dict"]
