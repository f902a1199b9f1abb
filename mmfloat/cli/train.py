"""Train a detector, and write its model files, metrics and plots."""

import argparse
import time
from typing import Any

from mmfloat.cli.common import Result, add_run_options, overrides, positive

RECOMMENDED = "mmfloat_n"
IF_INTERRUPTED = "The same command with --resume continues the run."


def add_recipe_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--recipe", help="train this way instead of the config's: adaptive, varied, crops, hsh, yolow or a file"
    )
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--epochs", type=positive, metavar="N", help="the run's length; every schedule follows it")
    length.add_argument("--minutes", type=float, metavar="M", help="the same as a time, start-up and scoring included")
    tiling = parser.add_mutually_exclusive_group()
    tiling.add_argument("--tile-scale", type=float, metavar="S", help="learn and score large images at this scale")
    tiling.add_argument("--no-tile", action="store_true", help="shrink large images whole instead")
    parser.add_argument(
        "--compile", action="store_true", default=None, help="use torch.compile, and CUDA graphs on a GPU"
    )
    parser.add_argument(
        "--group-by",
        metavar="PATTERN",
        help="if a split must be made, keep together: 'folder', or a regular expression",
    )
    parser.add_argument("--batch-size", type=positive, metavar="N", help="per process")
    parser.add_argument(
        "--amp", action=argparse.BooleanOptionalAction, help="train in bfloat16 (default: where the hardware has it)"
    )


def recipe_overrides(args: argparse.Namespace) -> dict[str, Any]:
    return overrides(
        args,
        {
            "data.group_by": args.group_by,
            "train_cfg.max_epochs": args.epochs,
            "train_dataloader.batch_size": args.batch_size,
            "optim_wrapper.mixed_precision": args.amp,
            "train_cfg.minutes": args.minutes,
            "train_cfg.compile": args.compile,
            "tile_scale": args.tile_scale,
        },
    ) | ({"tile_scale": None} if args.no_tile else {})


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "config", nargs="?", default=RECOMMENDED, help=f"a file or a shipped config's name (default: {RECOMMENDED})"
    )
    add_run_options(parser)
    add_recipe_options(parser)
    parser.add_argument("--seed", type=int, metavar="N")
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--weights", metavar="FILE", help="start from 'shipped', a model file or an MMYOLO checkpoint")
    start.add_argument("--from-scratch", action="store_true", help="ignore the config's load_from")
    earlier = parser.add_mutually_exclusive_group()
    earlier.add_argument(
        "--resume", nargs="?", const=True, metavar="CHECKPOINT", help="continue the work folder's run, or this one"
    )
    earlier.add_argument("--overwrite", action="store_true", help="replace the results in the work folder")


def run(args: argparse.Namespace) -> Result:
    started = time.monotonic()
    from mmfloat.engine.config import load_config
    from mmfloat.engine.runner import FloatRunner

    changes = recipe_overrides(args)
    if args.seed is not None:
        changes["randomness.seed"] = args.seed
    if args.epochs:
        changes["train_cfg.minutes"] = None
    if args.resume:
        changes["resume"] = True if args.resume == "auto" else args.resume
    if args.from_scratch or args.weights:
        changes["load_from"] = args.weights
    new_length = any(key.endswith("max_epochs") for key in changes)
    FloatRunner.from_cfg(load_config(args.config, changes, args.recipe), args.overwrite, new_length, started).train()
    return Result()
