"""Giving a finished run's model an int8 graph, checked on its validation data."""

import shutil
from pathlib import Path
from typing import TYPE_CHECKING

from mmengine.dist import is_main_process
from mmyolo.registry import HOOKS

from mmfloat.engine import work_dir
from mmfloat.engine.hardware import training_device
from mmfloat.engine.hooks.base import FloatHook
from mmfloat.files import replacing

if TYPE_CHECKING:
    from mmfloat.engine.runner import FloatRunner

# Calibration, and three passes over the validation images.
FIXED_SECONDS, VALIDATION_PASSES = 12.0, 2.5


@HOOKS.register_module()
class Int8Hook(FloatHook):
    """Only where it adds at most `max_share` to the run's time. `mmfloat quantise` does the same for any model."""

    priority = "LOWEST"

    def __init__(self, max_share: float = 0.07) -> None:
        self.max_share = max_share
        self._is_due = False

    def before_train(self, runner: "FloatRunner") -> None:
        runner.state.closing_work.append(self._closing_seconds)

    def _closing_seconds(self, run_seconds: float, validation_seconds: float) -> float:
        """Decides whether to run, and tells how long that will take."""
        needed = FIXED_SECONDS + VALIDATION_PASSES * validation_seconds
        # A GPU's times say nothing about this work, which is all on the CPU.
        self._is_due = needed <= self.max_share * run_seconds and training_device().type == "cpu"
        return needed * self._is_due

    def after_train(self, runner: "FloatRunner") -> None:
        state, (best, last) = runner.state, (Path(runner.work_dir, name) for name in work_dir.MODELS)
        if not (is_main_process() and state.validation_seconds and last.exists()):
            return
        if not runner.train_loop.budget:
            self._closing_seconds(state.elapsed, state.validation_seconds[-1] * runner.world_size)
        if not self._is_due:
            runner.logger.info(f"For faster detection on a CPU, try: mmfloat quantise {last} --data {runner.data.root}")
            return
        from mmfloat.inference.quantisation import add_int8_graph, describe_int8

        best_is_last = best.read_bytes() == last.read_bytes()
        try:
            record = add_int8_graph(last, runner.train_dataloader.dataset.images, runner.val_dataloader.dataset.images)
        except (NotImplementedError, RuntimeError) as error:  # the network has no graph, or a runtime cannot run it
            runner.logger.info(f"The model is complete, but has no int8 graph: {error}")
            return
        runner.logger.info(describe_int8(record))
        if best_is_last:
            with replacing(best) as scratch:
                shutil.copyfile(last, scratch)
