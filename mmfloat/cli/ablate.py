"""Train every config of a study alike, and tabulate which differences are real."""

import argparse
import signal
from pathlib import Path

from mmfloat.cli import train
from mmfloat.cli.common import Result, add_data, add_json, add_run_options, cfg_options, positive
from mmfloat.errors import UserError, suggest
from mmfloat.files import sole_writer

IF_INTERRUPTED = "The same command continues the study."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", help="hsh, losses, yolow, mmfloat, or a folder of configs")
    add_data(parser)
    add_run_options(parser, launcher=False)
    train.add_recipe_options(parser)
    parser.add_argument("--seeds", type=positive, default=1, metavar="N", help="runs per row (default: 1)")
    parser.add_argument("--jobs", type=positive, metavar="N", help="runs at once (default: one per GPU, or 1)")
    parser.add_argument("--rows", nargs="+", metavar="ROW", help="only these configs; the first is the baseline")
    parser.add_argument("--protocol", choices=("coco", "paper"), help="default: coco")
    add_json(parser)


def run(args: argparse.Namespace) -> Result:
    from mmfloat.engine import hardware
    from mmfloat.studies import report
    from mmfloat.studies.scheduler import train_rows
    from mmfloat.studies.study import find_study, plan_study
    from mmfloat.studies.summary import summarise
    from mmfloat.upstream.ranks import use_device

    configs = {path.stem: path for path in find_study(args.study)}
    for name in args.rows or ():
        if name not in configs:
            raise UserError(f"The study '{args.study}' has no row '{name}'. {suggest(name, configs)}")
    changes = cfg_options(args) | train.recipe_flags(args)
    if args.protocol:
        changes["val_evaluator.protocol"] = args.protocol
    changes.pop("work_dir", None)
    use_device(device := changes.pop("device", "auto"))
    folder = Path(args.work_dir or Path("work_dirs", f"study_{Path(args.study).resolve().name}"))
    chosen = [configs[name] for name in dict.fromkeys(args.rows or configs)]
    rows = plan_study(chosen, changes, args.recipe, args.seeds, folder)

    options = [f"--recipe={args.recipe}"] if args.recipe else []
    options += [f"--cfg-options={key}={value!r}" for key, value in changes.items()]
    # Being terminated must stop the runs too, as Ctrl+C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with sole_writer(folder):
        train_rows(rows, options, args.jobs, device)

    print("Measuring speeds and resampling.", flush=True)
    summaries = summarise(rows)
    settings = ", ".join(
        f"{key} = {value}" for key, value in {"recipe": args.recipe or "each row's", **changes}.items()
    )
    text = report.markdown(summaries, f"Study {args.study}: {settings}.", hardware.describe())
    report.write_report(summaries, text, folder)
    failed = any(summary.errors for summary in summaries)
    return Result(f"\n{text}\nTables and curves: {folder}", report.records(summaries), int(failed))
