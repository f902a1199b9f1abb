"""Score trained weights with a config, mmfloat's or a stock one, on one process or several."""

import argparse
from collections import deque
from numbers import Real
from pathlib import Path
from typing import Any

from mmfloat.cli.common import Result, add_data, add_run_options, add_scoring_options, cfg_options, run_flags
from mmfloat.errors import UserError
from mmfloat.files import write_json


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a file or a shipped config's name")
    parser.add_argument("checkpoint", type=Path, help="a model file or a checkpoint")
    add_data(parser)
    add_run_options(parser)
    add_scoring_options(parser)
    parser.add_argument("--out", metavar="FILE.pkl", help="save the predictions, for MMDetection's analysis tools")
    parser.add_argument("--show-dir", type=Path, metavar="DIR", help="draw each image's detections")


def _dumping(args: argparse.Namespace) -> list:
    from mmdet.evaluation import DumpDetResults

    if args.out and not args.out.endswith((".pkl", ".pickle")):
        raise UserError(f"--out takes a .pkl file, not {args.out}. The tables and plots go to --work-dir.")
    return [DumpDetResults(args.out)] if args.out else []


def _draw(runner: Any, threshold: float, folder: Path) -> None:
    from mmfloat.inference.outputs import with_pictures
    from mmfloat.media.frames import Frame
    from mmfloat.ops.detections import Detections

    evaluation = runner.state.evaluation
    found, frames = evaluation.found[evaluation.found.scores > threshold], []
    for number, image in enumerate(evaluation.images):
        own = found[found.rows_of(number)]
        detections = Detections(own.boxes, own.scores, own.labels)
        frames.append(Frame(f"{number}_{Path(image.path).name}", image.path, detections=detections))
    folder.mkdir(parents=True, exist_ok=True)
    deque(with_pictures(frames, folder, evaluation.classes), maxlen=0)


def _test_stock(args: argparse.Namespace, cfg: Any, flags: dict[str, Any]) -> Result:
    from mmfloat.engine.stock import stock_settings, test_stock

    if args.protocol:
        raise UserError(f"{args.config} is a stock config, with its own evaluator. For --protocol, use 'mmfloat eval'.")
    cfg = stock_settings(cfg, cfg_options(args), flags)
    if args.show_dir:
        drawing = {"type": "mmdet.DetVisualizationHook", "draw": True, "test_out_dir": str(args.show_dir.resolve())}
        cfg.setdefault("default_hooks", {})["visualization"] = drawing
        cfg.setdefault("visualizer", {"type": "mmdet.DetLocalVisualizer", "name": "visualizer"})
    runner, metrics = test_stock(cfg, args.checkpoint, _dumping(args))
    if runner.rank:
        return Result()
    figures = {key: float(value) for key, value in metrics.items() if isinstance(value, Real)}
    write_json(path := Path(runner.log_dir, "metrics.json"), figures)
    return Result(f"Metrics: {path}", figures)


def run(args: argparse.Namespace) -> Result:
    from mmfloat.engine.config.loading import overridden, read_config
    from mmfloat.engine.config.resolving import is_own_config
    from mmfloat.engine.evaluators import own_metric, set_protocol
    from mmfloat.engine.runner import FloatRunner
    from mmfloat.evaluation.plots import save_tables_and_plots
    from mmfloat.evaluation.scoring import counted_at
    from mmfloat.evaluation.table import metrics_table
    from mmfloat.inference.model_info import model_path
    from mmfloat.ops.postprocessing import Postprocessing

    flags = run_flags(
        args, {"val_dataloader.dataset.split": args.split, "model.test_cfg.max_per_img": args.max_detections}
    )
    if not is_own_config(cfg := read_config(args.config)):
        return _test_stock(args, cfg, flags)
    cfg = overridden(cfg, changes := cfg_options(args) | flags)
    if args.protocol:
        set_protocol(cfg, args.protocol)
    runner = FloatRunner.for_scoring(cfg, model_path(args.checkpoint), changes)
    metric = own_metric(runner.val_evaluator)
    metric.max_detections = args.max_detections or metric.max_detections
    runner.val_evaluator.metrics += _dumping(args)
    metrics = runner.val()
    if runner.rank or not runner.state.evaluation:
        return Result()
    if metric.model_threshold is not None:
        same_object_iou = Postprocessing.from_test_cfg(runner.cfg.model.test_cfg).iou_threshold
        metrics["at_threshold"] = counted_at(runner.state.evaluation, metric.model_threshold, same_object_iou)
    if args.show_dir:
        _draw(runner, metric.model_threshold or metrics["score_threshold"] or 0, args.show_dir)
    folder = Path(runner.log_dir)
    save_tables_and_plots(runner.state.evaluation, folder)
    write_json(folder / "metrics.json", metrics)
    return Result(f"{metrics_table(metrics)}\nTables, plots and metrics.json: {folder}", metrics)
