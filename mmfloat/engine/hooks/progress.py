"""Progress lines with the time remaining, and the run's history."""

import time
from datetime import timedelta
from typing import Any

import torch
from mmengine.hooks import Hook
from mmyolo.registry import HOOKS

from mmfloat.evaluation.table import fraction

_TRACKED = ("mAP", "mAP50", "mAP75", "precision", "recall", "f1", "miss_rate", "miss_rate_floor")


def _clock(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


@HOOKS.register_module()
class ProgressHook(Hook):
    """Prints at most every `seconds`. Losses add up on the device, so only printing waits for it."""

    priority = "ABOVE_NORMAL"

    def __init__(self, seconds: float = 15.0) -> None:
        self.seconds = seconds
        self._validation_seconds: list[float] = []
        self._printed = time.monotonic()

    def _is_due(self) -> bool:
        due = time.monotonic() - self._printed >= self.seconds
        if due:
            self._printed = time.monotonic()
        return due

    def before_train(self, runner: Any) -> None:
        self._started, self._first_iter, self._is_warm = time.monotonic(), runner.iter, False

    def before_train_epoch(self, runner: Any) -> None:
        self._sums: Any = 0.0
        self._batches = 0

    def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        self._names = [name for name in outputs if name != "loss"]
        self._sums = self._sums + torch.stack([outputs[name].detach() for name in self._names]).nan_to_num(0, 0, 0)
        self._batches += 1
        done = runner.iter + 1
        if done == self._first_iter + 1 < runner.max_iters and not self._is_warm:
            # The first step may include compiling, which says nothing about the rest.
            self._started, self._first_iter, self._is_warm = time.monotonic(), done, True
            return
        if not (self._is_due() or done == runner.max_iters):
            return
        per_iter = (time.monotonic() - self._started - sum(self._validation_seconds)) / (done - self._first_iter)
        validations = sum(map(runner.train_loop.validates_after, range(runner.epoch + 1, runner.max_epochs + 1)))
        left = per_iter * (runner.max_iters - done) + validations * sum(self._validation_seconds[-1:])
        losses = "  ".join(f"{name.removeprefix('loss_')} {value:.3f}" for name, value in self._losses(runner).items())
        runner.logger.info(
            f"epoch {runner.epoch + 1}/{runner.max_epochs}  batch {batch_idx + 1}/{len(runner.train_dataloader)}  "
            f"{losses}  {runner.images_per_step / per_iter:.1f} samples/s  {_clock(left)} left"
        )

    def _losses(self, runner: Any) -> dict[str, float]:
        return dict(zip(self._names, (self._sums / (self._batches * runner.images_per_step)).tolist(), strict=True))

    def after_train_epoch(self, runner: Any) -> None:
        row = {"lr": runner.optim_wrapper.optimizer.param_groups[0]["lr"], **self._losses(runner)}
        runner.history.append({"epoch": runner.epoch + 1, **row})
        runner.visualizer.add_scalars(row, step=runner.epoch + 1)

    def before_val(self, runner: Any) -> None:
        self._validation_started = time.monotonic()

    def after_val_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if time.monotonic() - self._validation_started > self.seconds and self._is_due():
            total = len(runner.val_dataloader)
            left = (time.monotonic() - self._validation_started) / (batch_idx + 1) * (total - batch_idx - 1)
            runner.logger.info(f"scoring image {batch_idx + 1}/{total}  {_clock(left)} left")

    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        self._validation_seconds.append(time.monotonic() - self._validation_started)
        if not runner.history:
            return
        runner.train_loop.validation_seconds = self._validation_seconds[-1]
        figures = {key: metrics[key] for key in _TRACKED if metrics[key] is not None}
        runner.history[-1].update(figures)
        runner.visualizer.add_scalars(figures, step=runner.epoch)
        runner.logger.info(
            f"epoch {runner.epoch}/{runner.max_epochs}  validation ({metrics['protocol']})  "
            f"mAP50-95 {fraction(metrics['mAP'])}  mAP50 {fraction(metrics['mAP50'])}  F1 {fraction(metrics['f1'])}"
        )
