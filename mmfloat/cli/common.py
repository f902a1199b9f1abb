"""Options and results that several commands share."""

import argparse
import ast
import itertools
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmfloat.errors import UserError
from mmfloat.inference.backends import BACKENDS, PRECISIONS

if TYPE_CHECKING:
    from mmfloat import Detector

READ_FORMATS = ("coco", "voc", "yolo", "csv", "visdrone", "labelme", "label-studio", "cvat", "dota")
WRITTEN_FORMATS = ("coco", "yolo", "voc", "csv")


@dataclass(frozen=True)
class Result:
    text: str = ""
    value: Any = None  # what --json prints in place of the text
    status: int = 0


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not '{text}'")
    return int(text)


def add_device(parser: Any) -> None:
    parser.add_argument("--device", metavar="D", help="auto, cpu, cuda or cuda:N (default: auto, a GPU if one works)")


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON value instead of text")


def add_scoring_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--split", metavar="S", help="the split to score (default: val, or the only one)")
    parser.add_argument("--protocol", choices=("coco", "paper"), help="how to match and integrate (default: coco)")
    parser.add_argument(
        "--max-detections",
        type=positive,
        metavar="N",
        help="per image (default: 300, unless that would change the score)",
    )
    add_json(parser)


def add_model(parser: Any) -> None:
    parser.add_argument(
        "--model", type=Path, metavar="FILE", help="a model file, checkpoint or export; or 'fast' (default: shipped)"
    )


def add_detector_options(parser: argparse.ArgumentParser, scoring: bool = False) -> None:
    group = parser.add_argument_group("running the model")
    group.add_argument("--score-threshold", type=float, metavar="T", help="default: the model's own, of best F1")
    group.add_argument(
        "--tile",
        action=argparse.BooleanOptionalAction,
        help="search images in tiles at their own size, or whole (default: at a scale that suits their objects)",
    )
    group.add_argument("--tile-scale", type=float, metavar="S", help="resize every image by S, and tile it")
    add_device(group)
    group.add_argument("--backend", choices=BACKENDS, default="auto")
    group.add_argument(
        "--precision",
        choices=PRECISIONS,
        default="float32" if scoring else "auto",
        help="'auto' is the fastest that costs no accuracy (default: %(default)s)",
    )
    group.add_argument("--threads", type=positive, metavar="N", help="default: all cores")
    add_imports(group)


def add_imports(parser: Any) -> None:
    parser.add_argument(
        "--imports", nargs="+", default=[], metavar="MODULE", help="or .py files, that register a network's own parts"
    )


def import_own_parts(args: argparse.Namespace) -> None:
    if args.imports:
        from mmfloat.engine.config.loading import import_modules

        import_modules(args.imports)


def open_detector(args: argparse.Namespace, **settings: Any) -> "Detector":
    from mmfloat import Detector

    import_own_parts(args)
    names = ("score_threshold", "tile", "tile_scale", "backend", "precision", "device", "threads")
    given = {name: value for name, value in vars(args).items() if name in names and value is not None}
    return Detector(args.model, **given | settings)


def add_detections_or_model(parser: argparse.ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--detections", type=Path, metavar="CSV", help="use these instead of running a model")
    add_model(source)
    add_detector_options(parser)


def detector_unless_given(args: argparse.Namespace, **settings: Any) -> "Detector | None":
    if args.detections and (args.score_threshold, args.tile, args.tile_scale) != (None, None, None):
        raise UserError("--detections are used as they are. Give the threshold and tiling to 'mmfloat detect'.")
    return None if args.detections else open_detector(args, **settings)


def _renaming(text: str) -> tuple[str, str]:
    old, _, new = (part.strip() for part in text.partition("="))
    if not (old and new):
        raise argparse.ArgumentTypeError(f"must be OLD=NEW, not '{text}'")
    return old, new


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the data")
    group.add_argument("--format", choices=READ_FORMATS, help="if the folder holds several")
    group.add_argument(
        "--rename",
        nargs="+",
        action="extend",
        type=_renaming,
        metavar="OLD=NEW",
        help="the same NEW merges; OLD may be *",
    )
    group.add_argument("--classes", nargs="+", action="extend", metavar="NAME", help="keep only these, in this order")
    group.add_argument("--unlabelled", choices=("negative", "skip"), help="what images without labels are")


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    options = {
        "format": args.format,
        "rename": dict(args.rename or ()),
        "classes": args.classes,
        "unlabelled": args.unlabelled,
    }
    return {key: value for key, value in options.items() if value}


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", metavar="PATH", help="a data set's folder or label file (default: the config's)")


def add_run_options(parser: argparse.ArgumentParser, launcher: bool = True) -> None:
    parser.add_argument("--img-size", type=positive, metavar="N", help="the long side that images are resized to")
    parser.add_argument("--work-dir", metavar="DIR", help="where to write (default: a folder in work_dirs)")
    parser.add_argument(
        "--cfg-options", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="override config settings"
    )
    add_device(parser)
    add_reading_options(parser)
    if launcher:
        parser.add_argument("--launcher", choices=("none", "pytorch", "slurm", "mpi"), help="set by tools/dist_*.sh")
        parser.add_argument("--local-rank", "--local_rank", help=argparse.SUPPRESS)  # from torch.distributed.launch


def _setting_value(text: str) -> Any:
    """A Python literal, or OpenMMLab's looser spelling. Its own parser would delete the spaces in a path."""
    from mmengine.config import DictAction

    with suppress(ValueError, SyntaxError):
        return ast.literal_eval(text)
    try:
        return (
            DictAction._parse_iterable(text)
            if "," in text or text[:1] in "[("
            else DictAction._parse_int_float_bool(text)
        )
    except AssertionError as error:
        raise UserError(f"The brackets in the --cfg-options value '{text}' do not match.") from error


def cfg_options(args: argparse.Namespace) -> dict[str, Any]:
    values = {}
    for option in args.cfg_options:
        key, separator, text = option.partition("=")
        if not separator:
            raise UserError(f"--cfg-options takes KEY=VALUE, not '{option}'.")
        values[key] = _setting_value(text)
    return values


def run_flags(args: argparse.Namespace, flags: dict[str, Any]) -> dict[str, Any]:
    """The run options and `flags` that were given, by dotted setting name."""
    flags = {
        **{f"data.{key}": value for key, value in reading_options(args).items()},
        "data.root": args.data,
        "img_scale": args.img_size,
        "work_dir": args.work_dir,
        "device": args.device,
        "launcher": getattr(args, "launcher", None),
    } | flags
    return {key: value for key, value in flags.items() if value is not None}


def unused_folder(wanted: Path) -> Path:
    names = (wanted.name if number == 1 else f"{wanted.name}_{number}" for number in itertools.count(1))
    return next(wanted.with_name(name) for name in names if not wanted.with_name(name).exists())


def add_resume(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--resume", action="store_true", help="go on with the run in DIR, after its finished files")
    parser.add_argument("--launcher", choices=("pytorch",), help=argparse.SUPPRESS)  # from tools/torchrun.sh


def folder_to_write(args: argparse.Namespace, command: str) -> Path:
    if args.resume and not args.out:
        raise UserError("--resume needs the --out of the run that is to go on.")
    return args.out or unused_folder(Path("work_dirs", command))
