"""The training and validation loops, which keep the run's state."""

import bisect
import time
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from mmengine.dist import broadcast
from mmengine.runner import EpochBasedTrainLoop, ValLoop
from mmyolo.registry import LOOPS

from mmfloat.datasets.sampling.batches import TrainBatches
from mmfloat.engine.compiling import compile_for_training, compiler_problem
from mmfloat.engine.evaluators import own_metric
from mmfloat.engine.hooks.base import FloatHook
from mmfloat.engine.optimiser import SummingOptimWrapper
from mmfloat.engine.scaling import sizes_seen
from mmfloat.engine.state import LossMeans
from mmfloat.engine.time_budget import TimeBudget, validation_seconds
from mmfloat.errors import UserError

if TYPE_CHECKING:
    from mmfloat.engine.runner import FloatRunner

MAX_SKIPPED_UPDATES = 5
# Reading the count of skipped updates waits for the device.
CHECK_EVERY_ITERS = 20
# The pace is known after two batches.
MIN_TIMED_BATCHES = 3
_IF_NOT_FINITE = "Lower the rate (--cfg-options optim_wrapper.optimizer.lr=...) or try --no-amp."


@LOOPS.register_module()
class FloatTrainLoop(EpochBasedTrainLoop):
    """Saves after each epoch's validation, and makes each epoch independent of how the run got there.

    It validates every `val_interval` epochs from `val_begin`, or by `dynamic_intervals`, and at the end. `minutes`
    fits the run into that time, and `compile` uses `torch.compile`.
    """

    runner: "FloatRunner"
    dataloader: TrainBatches

    def __init__(
        self,
        runner: "FloatRunner",
        dataloader: Any,
        max_epochs: int,
        val_interval: int = 1,
        val_begin: int = 1,
        minutes: float | None = None,
        compile: bool = False,
        dynamic_intervals: list[tuple[int, int]] | None = None,
    ) -> None:
        super().__init__(runner, dataloader, max_epochs, val_begin, val_interval, dynamic_intervals)
        self.budget = TimeBudget(minutes) if minutes else None
        self.compiles = compile

    @property
    def finished(self) -> bool:
        return self.stop_training or self.epoch >= self.max_epochs

    def start_at(self, epoch: int, iteration: int, stopped: bool) -> None:
        self._epoch, self._iter, self.stop_training = epoch, iteration, stopped

    def validates_after(self, epochs_done: int) -> bool:
        interval = self.dynamic_intervals[bisect.bisect(self.dynamic_milestones, epochs_done + 1) - 1]
        is_regular = not self.budget and epochs_done >= self.val_begin and epochs_done % interval == 0
        return is_regular or epochs_done == self.max_epochs

    def _set_epoch_length(self, batches: int, done: int) -> None:
        self.dataloader.length = batches
        self._max_iters = self.iter - done + batches * (self.max_epochs - self.epoch)
        self.runner.detector.set_run_length(self.max_iters)

    def _compile(self) -> None:
        if problem := compiler_problem(self.dataloader.device):
            self.runner.logger.info(f"The network is not compiled, since that fails here: {problem}")
        else:
            self.runner.logger.info("Compiling the network, which takes some minutes the first time.")
            accumulates = self.runner.state.batches_per_update > 1
            compile_for_training(self.runner.detector, self.dataloader.device, accumulates)

    def _reserve_closing_time(self, budget: TimeBudget) -> None:
        runner = self.runner
        validation = validation_seconds(runner.detector, runner.val_dataloader)
        further = sum(seconds(budget.seconds, validation * runner.world_size) for seconds in runner.state.closing_work)
        budget.reserve(runner.state.elapsed, validation, further, is_new_run=not self.epoch)

    def run(self) -> torch.nn.Module:
        runner = self.runner
        runner.call_hook("before_train")
        if self.compiles and not self.finished:
            self._compile()
        if self.budget and not self.finished:
            self._reserve_closing_time(self.budget)
        # A checkpoint hook saves before the epoch's validation.
        if self.epoch and self._is_validation_due() and not runner.state.is_validated(self.epoch):
            self._close_epoch()
        while not self.finished:
            self.run_epoch()
            self._close_epoch()
        runner.call_hook("after_train")
        runner.drop_replaced_results()
        return runner.model

    def run_epoch(self) -> None:
        runner, state = self.runner, self.runner.state
        self.dataloader.epoch, state.epoch_losses = self.epoch, LossMeans()
        if isinstance(runner.optim_wrapper, SummingOptimWrapper):
            runner.optim_wrapper.start_epoch(self.dataloader)
        runner.message_hub.update_info("epoch", self.epoch)  # where stock components look for it
        torch.manual_seed(np.random.SeedSequence([runner.seed, self.epoch, runner.rank]).generate_state(1)[0])
        if self.budget:
            self.budget.start_epoch(self.max_epochs - self.epoch)
            self._set_epoch_length(max(len(self.dataloader), MIN_TIMED_BATCHES), 0)

        runner.call_hook("before_train_epoch")
        runner.model.train()
        for index, batch in enumerate(self.dataloader):
            self.run_iter(index, batch)
        # Batch statistics differ between ranks, and DDP is told not to broadcast them.
        for buffer in runner.detector.buffers():
            broadcast(buffer)
        # A stock wrapper applies even an update that is not finite.
        if not torch.nn.utils.get_total_norm(list(runner.detector.parameters())).isfinite():
            raise UserError(f"Training stopped in epoch {self.epoch + 1}: the weights are not finite. {_IF_NOT_FINITE}")
        state.history.append({"epoch": self.epoch + 1, "lr": self._rate, **state.epoch_losses.per_sample()})
        runner.call_hook("after_train_epoch")
        self._epoch += 1

    def _is_validation_due(self) -> bool:
        return self.stop_training or self.validates_after(self.epoch)

    def _close_epoch(self) -> None:
        runner = self.runner
        if self.budget and self.budget.is_spent:
            self.stop_training = True
        if self._is_validation_due():
            runner.claim_folder()
            runner.val_loop.run()
        # Before the last checkpoint, so that a run that counts as finished has all of its results.
        for hook in runner.hooks if self.finished else ():
            if isinstance(hook, FloatHook):
                hook.after_last_epoch(runner)
        runner.save_progress()

    def run_iter(self, idx: int, data_batch: Any) -> None:
        runner = self.runner
        runner.call_hook("before_train_iter", batch_idx=idx, data_batch=data_batch)
        self._rate = runner.optim_wrapper.optimizer.param_groups[0]["lr"]
        try:
            losses = runner.model.train_step(data_batch, optim_wrapper=runner.optim_wrapper)
        except (RuntimeError, MemoryError) as error:
            # torch's CPU allocator raises a plain RuntimeError.
            if isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error):
                raise UserError("Training ran out of memory. Lower --batch-size or --img-size.") from error
            raise
        runner.state.epoch_losses.add(losses, runner.images_per_step)
        runner.call_hook("after_train_iter", batch_idx=idx, data_batch=data_batch, outputs=losses)
        self._iter += 1
        if self.budget and (length := self.budget.epoch_length(idx + 1, len(self.dataloader))) != len(self.dataloader):
            self._set_epoch_length(length, idx + 1)
        is_check = idx + 1 == len(self.dataloader) or self.iter % CHECK_EVERY_ITERS == 0
        if is_check and isinstance(runner.optim_wrapper, SummingOptimWrapper):
            self._refuse_endless_skipping(int(runner.optim_wrapper.skipped_in_a_row))

    def _refuse_endless_skipping(self, skipped: int) -> None:
        updates_per_epoch = -(-len(self.dataloader) // self.runner.state.batches_per_update)
        # A run too short to reach the limit must not end as if it had trained.
        limit = min(MAX_SKIPPED_UPDATES, updates_per_epoch) if self.iter == self.max_iters else MAX_SKIPPED_UPDATES
        if skipped >= limit:
            raise UserError(
                f"Training stopped in epoch {self.epoch + 1}: the loss was not finite for {skipped} updates in a row. "
                + _IF_NOT_FINITE
            )


class FloatValLoop(ValLoop):
    """Records its results in the run's state before any hook is told of them."""

    runner: "FloatRunner"

    def run(self) -> dict[str, Any]:
        runner, state, started = self.runner, self.runner.state, time.monotonic()
        runner.call_hook("before_val")
        runner.call_hook("before_val_epoch")
        runner.model.eval()
        for index, batch in enumerate(self.dataloader):
            self.run_iter(index, batch)
        figures = self.evaluator.evaluate(len(self.dataloader.dataset))

        state.evaluation = own_metric(self.evaluator).evaluation
        state.validation_seconds.append(time.monotonic() - started)
        own = own_metric(self.evaluator).figures()
        others = {key: float(value) for key, value in figures.items() if key not in own and isinstance(value, Real)}
        if state.history:
            state.record_scores(runner.epoch, state.evaluation.metrics, others)
            state.sizes = sizes_seen(state.evaluation, self.dataloader.dataset, runner.cfg.get("object_metres"))
            state.validated_weights = {name: value.clone() for name, value in runner.detector.state_dict().items()}
        runner.call_hook("after_val_epoch", metrics=figures)
        runner.call_hook("after_val")
        return state.evaluation.metrics | others
