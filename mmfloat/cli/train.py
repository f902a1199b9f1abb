"""Train a detector, and write its model files, metrics and plots."""

import argparse
import time
from pathlib import Path
from typing import Any

from mmfloat.cli.common import Result, add_run_options, cfg_options, positive, run_flags
from mmfloat.errors import UserError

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
    tiling.add_argument("--tile-scale", type=float, metavar="S", help="learn and score images over the input size at S")
    tiling.add_argument("--no-tile", action="store_true", help="show every image whole, at the input size")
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


def recipe_flags(args: argparse.Namespace) -> dict[str, Any]:
    return run_flags(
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
        "config",
        nargs="?",
        help=f"mmfloat's or a stock one, by path or name (default: {RECOMMENDED})",
    )
    parser.add_argument(
        "--data", nargs="+", dest="sets", default=[], metavar="PATH", help="data sets' folders or label files"
    )
    parser.add_argument("--negatives", nargs="+", metavar="DIR", help="folders of photos without litter")
    parser.add_argument("--paste", metavar="DIR", help="a folder of cut-outs, to paste onto the training images")
    add_run_options(parser)
    add_recipe_options(parser)
    parser.add_argument("--seed", type=int, metavar="N")
    start = parser.add_mutually_exclusive_group()
    start.add_argument("--weights", metavar="FILE", help="start from 'shipped', a model file or an MMYOLO checkpoint")
    start.add_argument("--from-scratch", action="store_true", help="start from no trained detector")
    earlier = parser.add_mutually_exclusive_group()
    earlier.add_argument(
        "--resume", nargs="?", const=True, metavar="CHECKPOINT", help="continue the work folder's run, or this one"
    )
    earlier.add_argument("--overwrite", action="store_true", help="replace the results in the work folder")


def _config_name(args: argparse.Namespace) -> str:
    """One that is named after --data's paths ends up among them."""
    from mmfloat.engine.config.loading import shipped_configs

    last = args.sets[-1] if len(args.sets) > 1 and not args.config else ""
    is_config = last.endswith(".py") or (last in shipped_configs() and not Path(last).exists())
    return args.sets.pop() if is_config else args.config or RECOMMENDED


def _flags(args: argparse.Namespace) -> dict[str, Any]:
    args.data, *others = args.sets or [None]
    given = {"randomness.seed": args.seed, "data.others": others or None, "data.negatives": args.negatives}
    flags = recipe_flags(args) | {name: value for name, value in given.items() if value is not None}
    if args.epochs:
        flags["train_cfg.minutes"] = None
    if args.resume:
        flags["resume"] = True if args.resume == "auto" else args.resume
    if args.from_scratch or args.weights:
        flags["load_from"] = args.weights
    return flags


def run(args: argparse.Namespace) -> Result:
    started = time.monotonic()
    from mmfloat.engine import work_dir
    from mmfloat.engine.config.loading import overridden, read_config
    from mmfloat.engine.config.resolving import is_own_config
    from mmfloat.engine.fine_tuning import SHIPPED, is_shipped_network
    from mmfloat.engine.loaders import add_pasting
    from mmfloat.engine.runner import FloatRunner
    from mmfloat.engine.start import checkpoint_to_resume

    name = _config_name(args)
    cfg, options, flags = read_config(name, args.recipe), cfg_options(args), _flags(args)
    if not is_own_config(cfg):
        from mmfloat.engine.stock import stock_settings, train_stock

        if len(args.sets) > 1 or args.negatives or args.paste:
            raise UserError(f"{name} is a stock config, which takes one --data and neither --negatives nor --paste.")
        train_stock(stock_settings(cfg, options, flags), args.overwrite)
        return Result()

    cfg = overridden(cfg, options | flags)
    if args.paste:
        add_pasting(cfg, args.paste)
    if "load_from" not in options | flags and is_shipped_network(cfg):
        cfg.load_from = SHIPPED
    if flags.get("resume") is True:  # the folder's run, and never the one that it started from
        own = Path(cfg.work_dir, work_dir.CHECKPOINT)
        cfg.resume = str(own) if own.exists() else False
        if not cfg.resume:
            print(f"There is no {own} to resume, so the run starts at its first epoch.")
    if not args.overwrite:  # as the runner would, but before the data is read
        work_dir.refuse_to_replace(Path(cfg.work_dir), checkpoint_to_resume(cfg))
    new_length = any(key.endswith("max_epochs") for key in options | flags)
    FloatRunner.from_cfg(cfg, args.overwrite, new_length, started).train()
    return Result()
