"""The training loop."""

from typing import Any

import numpy as np
import torch
from mmengine.dist import broadcast
from mmengine.runner import EpochBasedTrainLoop
from mmyolo.registry import LOOPS

from mmfloat.errors import UserError

MAX_SKIPPED_UPDATES = 5
# Reading the count of skipped updates waits for the device.
CHECK_EVERY_ITERS = 20


@LOOPS.register_module()
class FloatTrainLoop(EpochBasedTrainLoop):
    """Saves after each epoch's validation, and makes each epoch independent of how the run got there."""

    def __init__(self, runner: Any, dataloader: Any, max_epochs: int, val_interval: int = 1) -> None:
        super().__init__(runner, dataloader, max_epochs, val_interval=val_interval)

    @property
    def finished(self) -> bool:
        return self.stop_training or self.epoch >= self.max_epochs

    def start_at(self, epoch: int, stopped: bool) -> None:
        self._epoch, self._iter, self.stop_training = epoch, epoch * len(self.dataloader), stopped

    def validates_after(self, epochs_done: int) -> bool:
        return epochs_done % self.val_interval == 0 or epochs_done == self.max_epochs

    def run(self) -> torch.nn.Module:
        runner = self.runner
        runner.call_hook("before_train")
        while not self.finished:
            self.dataloader.epoch = self.epoch
            runner.message_hub.update_info("epoch", self.epoch)  # where stock components look for it
            torch.manual_seed(np.random.SeedSequence([runner.seed, self.epoch, runner.rank]).generate_state(1)[0])
            self.run_epoch()
            # Batch statistics differ between ranks, and DDP is told not to broadcast them.
            for buffer in runner.detector.buffers():
                broadcast(buffer)
            if self.validates_after(self.epoch) or self.stop_training:
                runner.val_loop.run()
            runner.save_progress()
        runner.call_hook("after_train")
        return runner.model

    def run_iter(self, idx: int, data_batch: Any) -> None:
        try:
            super().run_iter(idx, data_batch)
        except torch.OutOfMemoryError as error:
            raise UserError("The GPU ran out of memory. Lower --batch-size or --img-size.") from error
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
