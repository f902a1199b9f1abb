"""What a run leaves for its user: model files, metrics.json, tables and plots."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmengine.dist import is_main_process
from mmyolo.registry import HOOKS

from mmfloat.engine import work_dir
from mmfloat.engine.hooks.base import FloatHook
from mmfloat.evaluation.bootstrap import Matches
from mmfloat.evaluation.plots import save_tables_and_plots, save_training_curves
from mmfloat.evaluation.table import metrics_table
from mmfloat.files import write_json
from mmfloat.inference.model_file import needs_own_code, save_model
from mmfloat.inference.model_info import FLOAT_GRAPH
from mmfloat.models.build import build_detector, for_inference

if TYPE_CHECKING:
    from mmfloat.engine.runner import FloatRunner


@HOOKS.register_module()
class ResultsHook(FloatHook):
    """Keeps the last and the best (by mAP50-95) validated weights, and stops `patience` epochs after the best."""

    priority = "LOWEST"

    def __init__(self, patience: int | None = None) -> None:
        self.patience = patience

    def after_val_epoch(self, runner: "FloatRunner", metrics: Any = None) -> None:
        since_best = runner.epoch - runner.state.scores["best"]["epoch"]
        if is_main_process():
            self._save_models(runner, [work_dir.LAST] if since_best else [work_dir.LAST, work_dir.BEST])
        if self.patience and since_best >= self.patience:
            runner.logger.info(f"Stopping: mAP50-95 has not improved for {self.patience} epochs.")
            runner.train_loop.stop_training = True

    def _save_models(self, runner: "FloatRunner", names: list[str]) -> None:
        info = runner.model_info()
        graph = self._graph(runner) if needs_own_code(info.architecture) else b""
        weights = {
            name: each for name, each in runner.state.validated_weights.items() if not name.startswith("teacher.")
        }
        for name in names:
            save_model(Path(runner.work_dir, name), weights, info, **{FLOAT_GRAPH: graph})

    def _graph(self, runner: "FloatRunner") -> bytes:
        """A model file never imports code, so one with the user's own parts carries them as a graph."""
        from mmfloat.inference.conversion import to_onnx

        detector = build_detector(for_inference(runner.cfg.model)).eval()
        detector.load_state_dict(runner.state.validated_weights, strict=False)
        try:
            return to_onnx(detector, sparse=False, batches=True).SerializeToString()
        except NotImplementedError as error:
            runner.logger.info(f"{error} To detect with it, name your modules with --imports.")
            return b""

    def after_last_epoch(self, runner: "FloatRunner") -> None:
        state, folder = runner.state, Path(runner.work_dir)
        if is_main_process() and state.evaluation:
            save_tables_and_plots(state.evaluation, folder)
            save_training_curves(state.history, folder / "training_curves.png")
            Matches.of(state.evaluation).save(folder / work_dir.MATCHES)
            write_json(folder / work_dir.METRICS, {**state.scores, "history": state.history})

    def after_train(self, runner: "FloatRunner") -> None:
        last, best = runner.state.scores["last"], runner.state.scores["best"]
        runner.logger.info(f"\nLast weights, epoch {last['epoch']}. {metrics_table(last)}")
        runner.logger.info(f"Best mAP50-95: {best['mAP']:.4f} at epoch {best['epoch']}. Results: {runner.work_dir}")
