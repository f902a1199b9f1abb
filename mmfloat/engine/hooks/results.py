"""What a run leaves for its user: model files, metrics.json and plots."""

from pathlib import Path
from typing import Any

from mmengine.dist import is_main_process
from mmengine.hooks import Hook
from mmyolo.registry import HOOKS

from mmfloat.engine import work_dir
from mmfloat.evaluation.bootstrap import Matches
from mmfloat.evaluation.plots import save_plots, save_training_curves
from mmfloat.evaluation.table import metrics_table
from mmfloat.files import write_json
from mmfloat.inference.model_file import save_model


@HOOKS.register_module()
class ResultsHook(Hook):
    """Keeps the last and the best (by mAP50-95) validated weights, and stops `patience` epochs after the best."""

    priority = "LOWEST"

    def __init__(self, patience: int | None = None) -> None:
        self.patience = patience
        self.scores: dict[str, dict[str, Any]] = {}

    def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
        is_best = "best" not in self.scores or metrics["mAP"] > self.scores["best"]["mAP"]
        for name in ("last", "best") if is_best else ("last",):
            self.scores[name] = {"epoch": runner.epoch, **metrics}
            if is_main_process():
                info = runner.model_info(metrics["score_threshold"])
                save_model(Path(runner.work_dir, f"{name}.safetensors"), runner.detector.state_dict(), info)
        if self.patience and runner.epoch - self.scores["best"]["epoch"] >= self.patience:
            runner.logger.info(f"Stopping: mAP50-95 has not improved for {self.patience} epochs.")
            runner.train_loop.stop_training = True
        # Before the last checkpoint, so that a run that counts as finished has all of its results.
        if runner.train_loop.finished and is_main_process():
            folder = Path(runner.work_dir)
            save_plots(runner.latest_evaluation, folder)
            save_training_curves(runner.history, folder / "training_curves.png")
            Matches.of(runner.latest_evaluation).save(folder / work_dir.MATCHES)
            write_json(folder / work_dir.METRICS, {**self.scores, "history": runner.history})

    def after_train(self, runner: Any) -> None:
        if "best" in self.scores:
            last, best = self.scores["last"], self.scores["best"]
            runner.logger.info(f"\nLast weights, epoch {last['epoch']}. {metrics_table(last)}")
            runner.logger.info(f"Best mAP50-95: {best['mAP']:.4f} at epoch {best['epoch']}. Results: {runner.work_dir}")

    def before_save_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        checkpoint["scores"] = self.scores

    def after_load_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        self.scores = checkpoint["scores"]
