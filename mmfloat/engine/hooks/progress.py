"""Progress lines with the time remaining, and each epoch's figures for the visualiser."""

import time
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from mmyolo.registry import HOOKS

from mmfloat.engine.hooks.base import FloatHook
from mmfloat.evaluation.table import fraction

if TYPE_CHECKING:
    from mmfloat.engine.runner import FloatRunner


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


@HOOKS.register_module()
class ProgressHook(FloatHook):
    """Prints at most every `seconds`, since printing waits for the device."""

    priority = "ABOVE_NORMAL"

    def __init__(self, seconds: float = 15.0) -> None:
        self.seconds = seconds
        self._printed = time.monotonic()
        self._start: tuple[float, int] | None = None

    def _is_due(self) -> bool:
        due = time.monotonic() - self._printed >= self.seconds
        if due:
            self._printed = time.monotonic()
        return due

    def after_train_iter(
        self, runner: "FloatRunner", batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        state, done = runner.state, runner.iter + 1
        training_seconds = time.monotonic() - sum(state.validation_seconds)
        if self._start is None:
            # The first step may include compiling, which says nothing about the rest.
            self._start = training_seconds, done
            return
        if not (self._is_due() or done == runner.max_iters):
            return
        per_iter = (training_seconds - self._start[0]) / (done - self._start[1])
        validations = sum(map(runner.train_loop.validates_after, range(runner.epoch + 1, runner.max_epochs + 1)))
        left = per_iter * (runner.max_iters - done) + validations * sum(state.validation_seconds[-1:])
        means = state.epoch_losses.per_sample()
        losses = "  ".join(f"{name.removeprefix('loss_')} {value:.3f}" for name, value in means.items())
        runner.logger.info(
            f"epoch {runner.epoch + 1}/{runner.max_epochs}  batch {batch_idx + 1}/{len(runner.train_dataloader)}  "
            f"{losses}  {runner.images_per_step / per_iter:.1f} samples/s  {_clock(left)} left"
        )

    def after_train_epoch(self, runner: "FloatRunner") -> None:
        figures = dict(runner.state.history[-1])
        runner.visualizer.add_scalars(figures, step=figures.pop("epoch"))

    def before_val(self, runner: "FloatRunner") -> None:
        self._validation_started = time.monotonic()

    def after_val_iter(
        self, runner: "FloatRunner", batch_idx: int, data_batch: Any = None, outputs: Any = None
    ) -> None:
        if time.monotonic() - self._validation_started > self.seconds and self._is_due():
            total = len(runner.val_dataloader)
            left = (time.monotonic() - self._validation_started) / (batch_idx + 1) * (total - batch_idx - 1)
            runner.logger.info(f"scoring image {batch_idx + 1}/{total}  {_clock(left)} left")

    def after_val_epoch(self, runner: "FloatRunner", metrics: Any = None) -> None:
        if scores := runner.state.scores.get("last"):
            runner.visualizer.add_scalars(metrics, step=runner.epoch)
            runner.logger.info(
                f"epoch {runner.epoch}/{runner.max_epochs}  validation ({scores['protocol']})  "
                f"mAP50-95 {fraction(scores['mAP'])}  mAP50 {fraction(scores['mAP50'])}  F1 {fraction(scores['f1'])}"
            )
