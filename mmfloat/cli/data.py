"""Check, convert or split labelled data. The files given are never changed."""

import argparse
from pathlib import Path

from mmfloat.cli.common import (
    WRITTEN_FORMATS,
    Result,
    add_json,
    add_reading_options,
    positive,
    reading_options,
    unused_folder,
)
from mmfloat.errors import UserError
from mmfloat.files import require_empty

PRINTED_PER_KIND = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    check, convert, split = (
        actions.add_parser(name, help=action.__doc__, description=action.__doc__) for name, action in ACTIONS.items()
    )
    for name, action in actions.choices.items():
        action.set_defaults(action=name)
        action.add_argument("path", help="a data set's folder or label file")
        add_reading_options(action)

    check.add_argument(
        "--img-size", type=positive, default=1024, metavar="N", help="to judge box sizes at (default: 1024)"
    )
    check.add_argument("--out", type=Path, metavar="DIR", help="for the picture and the list of problems")
    add_json(check)
    for action in (convert, split):
        action.add_argument("--out", type=Path, required=True, metavar="DIR", help="a new folder for images and labels")
    convert.add_argument("--to", choices=WRITTEN_FORMATS, required=True)
    split.add_argument("--to", choices=WRITTEN_FORMATS, help="default: yolo or voc if the data is, or else coco")
    split.add_argument("--val", type=float, default=0.2, metavar="SHARE", help="default: 0.2")
    split.add_argument("--test", type=float, default=0.0, metavar="SHARE", help="default: 0")
    split.add_argument("--seed", type=int, default=0, metavar="N")
    split.add_argument(
        "--group-by", metavar="PATTERN", help="keep together: 'folder', or a regular expression on paths"
    )


def _check(args: argparse.Namespace) -> Result:
    """Count, measure and draw the labels, and list every problem."""
    from mmfloat.datasets.audit import check
    from mmfloat.datasets.audit.describe import describe_problems, describe_report
    from mmfloat.datasets.formats.reading import inspect_data

    folder = args.out or unused_folder(Path("work_dirs", "data_check"))
    require_empty(folder, "--out")
    data = check.with_image_problems(inspect_data(args.path, **reading_options(args)))
    report = check.report(data, args.img_size)
    lines = [describe_report(report), *describe_problems(data.problems, PRINTED_PER_KIND)]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if check.draw_samples(data, folder / "samples.jpg"):
            report["picture"] = str(folder / "samples.jpg")
            lines.append(f"Sample images with their boxes: {report['picture']}")
        if data.problems:
            listing = "".join(f"{problem.severity}: {problem}\n" for problem in data.problems)
            (folder / "problems.log").write_text(listing, encoding="utf-8", errors="backslashreplace")
            lines.append(f"Every problem: {folder / 'problems.log'}")
    except OSError as error:  # as when run from inside a read-only data folder
        lines.append(f"No picture: {folder} cannot be written ({error.strerror}). Choose another with --out.")
    errors = len(data.errors)
    lines.append(f"{errors} errors, {len(data.problems) - errors} warnings.")
    if errors:
        lines[-1] += " Errors stop training."
    return Result("\n".join(lines), report, int(bool(errors)))


def _convert(args: argparse.Namespace) -> Result:
    """Write a copy in another label format."""
    return _write(args)


def _split(args: argparse.Namespace) -> Result:
    """Write a copy with new splits, keeping look-alikes and groups on one side."""
    return _write(args, {"val": args.val, "test": args.test})


def _write(args: argparse.Namespace, shares: dict[str, float] | None = None) -> Result:
    from mmfloat.datasets.audit.describe import describe_data
    from mmfloat.datasets.audit.duplicates import signatures
    from mmfloat.datasets.formats.reading import read_data
    from mmfloat.datasets.formats.writing import check_destination, write_data

    data = read_data(args.path, **reading_options(args))
    check_destination(data, args.out)
    if shares:
        from mmfloat.datasets.audit.splitting import resplit

        data = resplit(data, shares, args.seed, args.group_by)
    elif damaged := signatures([image.path for image in data.images])[1]:
        raise UserError(f"{damaged[0]}. Damaged images in all: {len(damaged)}; 'mmfloat data check' lists them.")
    format = args.to or (data.format if data.format in ("yolo", "voc") else "coco")
    write_data(data, format, args.out)
    return Result(f"{describe_data(data)}\nWrote {len(data.images)} images with {format} labels to {args.out}.")


ACTIONS = {"check": _check, "convert": _convert, "split": _split}


def run(args: argparse.Namespace) -> Result:
    return ACTIONS[args.action](args)
