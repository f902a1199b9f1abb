"""Draw several models' detections on the same photos side by side, as a figure for a paper."""

import argparse
from pathlib import Path

from mmfloat.cli.common import Result, add_detector_options, open_detector, positive
from mmfloat.errors import UserError

SUFFIXES = (".pdf", ".svg", ".png", ".jpg")
MAX_ROWS = 12


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help="photos, folders or globs")
    parser.add_argument("--data", metavar="PATH", help="or a data set, whose labels get a column too")
    parser.add_argument("--split", metavar="S", help="of the data set (default: val, or the only one)")
    parser.add_argument("--models", nargs="+", required=True, type=Path, metavar="FILE", help="a column for each")
    parser.add_argument("--names", nargs="+", metavar="NAME", help="the columns' titles (default: from the paths)")
    parser.add_argument("--rows", type=positive, default=4, metavar="N", help="photos, evenly spread (default: 4)")
    parser.add_argument("--out", type=Path, default=Path("comparison.pdf"), metavar="FILE", help=", ".join(SUFFIXES))
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier figure")
    add_detector_options(parser)


def _check(args: argparse.Namespace) -> None:
    if bool(args.sources) == bool(args.data):
        raise UserError("Give either photos or --data.")
    if args.names and len(args.names) != len(args.models):
        raise UserError(f"There are {len(args.models)} --models, but {len(args.names)} --names.")
    if args.rows > MAX_ROWS:
        raise UserError(f"A figure has at most {MAX_ROWS} --rows. For every photo, use 'mmfloat detect --pictures'.")
    if args.out.suffix.lower() not in SUFFIXES:
        raise UserError(f"--out needs a name that ends in one of {', '.join(SUFFIXES)}, not {args.out}.")
    if args.out.exists() and not args.overwrite:
        raise UserError(f"{args.out} exists. Choose another --out, or add --overwrite.")


def run(args: argparse.Namespace) -> Result:
    _check(args)
    import numpy as np

    from mmfloat.datasets.formats.reading import read_data
    from mmfloat.evaluation.side_by_side import Column, save_side_by_side
    from mmfloat.media.kinds import Kind
    from mmfloat.media.sources import find_sources

    data = read_data(args.data) if args.data else None
    images = data.split(data.split_to_score(args.split)) if data else []
    paths = [image.path for image in images] or [
        each.path for each in find_sources(args.sources) if each.kind is Kind.PHOTO
    ]
    if not paths:
        raise UserError("A comparison is of photos, and these are all videos.")
    rows = np.unique(np.linspace(0, len(paths) - 1, args.rows).round().astype(int)).tolist()
    paths = [paths[row] for row in rows]

    columns = [Column.of_labels([images[row] for row in rows], data.classes)] if data else []
    for model, name in zip(args.models, args.names or [None] * len(args.models), strict=True):
        detector = open_detector(argparse.Namespace(**vars(args), model=model))
        title = name or (model.resolve().parent.name if model.stem in ("last", "checkpoint") else model.stem)
        columns.append(Column(title, detector.classes, list(map(detector, paths))))
    args.out.parent.mkdir(parents=True, exist_ok=True)
    save_side_by_side(args.out, paths, columns)
    return Result(f"Wrote {args.out}: {len(paths)} photos, with {', '.join(column.title for column in columns)}.")
