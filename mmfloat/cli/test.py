"""Score trained weights with a config, on one process or several."""

import argparse
from pathlib import Path

from mmfloat.cli.common import Result, add_run_options, add_scoring_options, overrides


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a file or a shipped config's name")
    parser.add_argument("checkpoint", type=Path, help="a model file, or a run's checkpoint.pth")
    add_run_options(parser)
    add_scoring_options(parser)


def run(args: argparse.Namespace) -> Result:
    from mmfloat.engine.config import load_config
    from mmfloat.engine.runner import FloatRunner
    from mmfloat.evaluation.plots import save_plots
    from mmfloat.evaluation.table import metrics_table
    from mmfloat.files import write_json

    changes = overrides(
        args,
        {
            "val_dataloader.dataset.split": args.split,
            "val_evaluator.protocol": args.protocol,
            "model.test_cfg.max_per_img": args.max_detections,
        },
    )
    runner = FloatRunner.for_scoring(load_config(args.config, changes), args.checkpoint, changes)
    metrics = runner.val()
    if runner.rank:
        return Result()
    folder = Path(runner.log_dir)
    save_plots(runner.latest_evaluation, folder)
    write_json(folder / "metrics.json", metrics)
    return Result(f"{metrics_table(metrics)}\nPlots and metrics.json: {folder}", metrics)
