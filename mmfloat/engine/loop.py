"""The training loop."""

from typing import Any

import numpy as np
import torch
from mmengine.dist import broadcast
from mmengine.runner import EpochBasedTrainLoop
from mmyolo.registry import LOOPS

from mmfloat.engine.compiling import compile_for_training, compiler_problem
from mmfloat.engine.time_budget import TimeBudget, validation_seconds
from mmfloat.errors import UserError

MAX_SKIPPED_UPDATES = 5
# Reading the count of skipped updates waits for the device.
CHECK_EVERY_ITERS = 20
# The pace is known after two batches.
MIN_TIMED_BATCHES = 3


@LOOPS.register_module()
class FloatTrainLoop(EpochBasedTrainLoop):
    """Saves after each epoch's validation, and makes each epoch independent of how the run got there."""

    def __init__(
        self,
        runner: Any,
        dataloader: Any,
        max_epochs: int,
        val_interval: int = 1,
        minutes: float | None = None,
        compile: bool = False,
    ) -> None:
        super().__init__(runner, dataloader, max_epochs, val_interval=val_interval)
        self.budget = TimeBudget(minutes) if minutes else None
        self.compiles = compile
        self.validation_seconds = 0.0  # of the latest one

    @property
    def finished(self) -> bool:
        return self.stop_training or self.epoch >= self.max_epochs

    def start_at(self, epoch: int, iteration: int, stopped: bool) -> None:
        self._epoch, self._iter, self.stop_training = epoch, iteration, stopped

    def validates_after(self, epochs_done: int) -> bool:
        return epochs_done == self.max_epochs or (not self.budget and epochs_done % self.val_interval == 0)

    def _set_epoch_length(self, batches: int, done: int) -> None:
        self.dataloader.length = self.runner.optim_wrapper.batches_per_epoch = batches
        self._max_iters = self.iter - done + batches * (self.max_epochs - self.epoch)
        self.runner.detector.set_run_length(self.max_iters)

    def _prepare(self) -> None:
        runner = self.runner
        if self.compiles and (problem := compiler_problem(self.dataloader.device)):
            runner.logger.info(f"The network is not compiled, since that fails here: {problem}")
        elif self.compiles:
            runner.logger.info("Compiling the network, which takes some minutes the first time.")
            compile_for_training(runner.detector, self.dataloader.device)
        if self.budget:
            validation = validation_seconds(runner)
            closing = [hook.closing_seconds for hook in runner.hooks if hasattr(hook, "closing_seconds")]
            further = sum(seconds(self.budget.seconds, validation * runner.world_size) for seconds in closing)
            self.budget.reserve(runner.elapsed, validation, further, is_new_run=not self.epoch)

    def _start_epoch(self) -> None:
        runner = self.runner
        self.dataloader.epoch = self.epoch
        runner.optim_wrapper.start_epoch()
        runner.message_hub.update_info("epoch", self.epoch)  # where stock components look for it
        torch.manual_seed(np.random.SeedSequence([runner.seed, self.epoch, runner.rank]).generate_state(1)[0])
        if self.budget:
            self.budget.start_epoch(self.max_epochs - self.epoch)
            self._set_epoch_length(max(len(self.dataloader), MIN_TIMED_BATCHES), 0)

    def run(self) -> torch.nn.Module:
        runner = self.runner
        if not self.finished:
            self._prepare()
        runner.call_hook("before_train")
        while not self.finished:
            self._start_epoch()
            self.run_epoch()
            # Batch statistics differ between ranks, and DDP is told not to broadcast them.
            for buffer in runner.detector.buffers():
                broadcast(buffer)
            if self.budget and self.budget.is_spent:
                self.stop_training = True
            if self.validates_after(self.epoch) or self.stop_training:
                runner.val_loop.run()
            runner.save_progress()
        runner.call_hook("after_train")
        return runner.model

    def run_iter(self, idx: int, data_batch: Any) -> None:
        try:
            super().run_iter(idx, data_batch)
        except (RuntimeError, MemoryError) as error:
            # torch's CPU allocator raises a plain RuntimeError.
            if isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error):
                raise UserError("Training ran out of memory. Lower --batch-size or --img-size.") from error
            raise
        if self.budget and (length := self.budget.epoch_length(idx + 1, len(self.dataloader))) != len(self.dataloader):
            self._set_epoch_length(length, idx + 1)
        ends_epoch = idx + 1 == len(self.dataloader)
        if not (ends_epoch or self.iter % CHECK_EVERY_ITERS == 0):
            return
        wrapper = self.runner.optim_wrapper
        updates_per_epoch = -(-len(self.dataloader) // wrapper.accumulation)
        # A run too short to reach the limit must not end as if it had trained.
        limit = min(MAX_SKIPPED_UPDATES, updates_per_epoch) if self.iter == self.max_iters else MAX_SKIPPED_UPDATES
        if (skipped := int(wrapper.skipped_in_a_row)) >= limit:
            raise UserError(
                f"Training stopped in epoch {self.epoch + 1}: the loss was not finite for {skipped} updates in a row. "
                "Lower the rate (--cfg-options optim_wrapper.optimizer.lr=...) or try --no-amp."
            )
