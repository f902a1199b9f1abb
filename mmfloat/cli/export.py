"""Write a self-contained ONNX or OpenVINO model, checked against PyTorch, or a config and weights for MMDetection."""

import argparse
from pathlib import Path

from mmfloat.cli.common import Result, add_imports, import_own_parts
from mmfloat.errors import UserError

SUFFIXES = {"onnx": ".onnx", "openvino": ".xml"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", type=Path, help="a model file or a checkpoint (default: the shipped one)")
    parser.add_argument("--format", required=True, choices=(*SUFFIXES, "mmdet"))
    parser.add_argument(
        "--out", type=Path, metavar="PATH", help="a folder for mmdet (default: beside the model, under its name)"
    )
    parser.add_argument("--int8", action="store_true", help="quantise, calibrating on --images")
    parser.add_argument("--images", nargs="+", default=[], metavar="SOURCE", help="photos to compare and calibrate on")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier export")
    add_imports(parser)


def _refuse_present(paths: list[Path], overwrite: bool) -> None:
    for path in paths:
        if path.exists() and not overwrite:
            raise UserError(f"{path} exists. Choose another --out, or add --overwrite.")


def _for_mmdet(args: argparse.Namespace, model: Path) -> Result:
    from mmfloat.engine.mmdet_api import CONFIG, WEIGHTS, export_for_mmdet

    if args.int8 or args.images:
        raise UserError("--int8 and --images are for the formats onnx and openvino.")
    name = f"{model.stem}_mmdet"
    folder = args.out or (model.with_name(name) if model == args.model else Path(name))
    _refuse_present([folder / CONFIG, folder / WEIGHTS], args.overwrite)
    return Result(f"Wrote {' and '.join(map(str, export_for_mmdet(model, folder, args.imports)))}.")


def run(args: argparse.Namespace) -> Result:
    from mmfloat.inference.model_info import model_path
    from mmfloat.media.kinds import Kind
    from mmfloat.media.sources import find_sources

    import_own_parts(args)
    model = model_path(args.model)
    if args.format == "mmdet":
        return _for_mmdet(args, model)
    suffix = SUFFIXES[args.format]
    name = f"{model.stem}_int8{suffix}" if args.int8 else model.stem + suffix
    out = args.out or (model.with_name(name) if model == args.model else Path(name))
    out = out / name if out.is_dir() or not out.suffix else out
    if out.suffix != suffix:
        raise UserError(f"A model in the format {args.format} needs a name that ends in {suffix}, not {out}.")
    _refuse_present([out, out.with_suffix(".bin")] if args.format == "openvino" else [out], args.overwrite)
    images = [source.path for source in find_sources(args.images) if source.kind is Kind.PHOTO]

    from mmfloat.inference.export import export_model

    written = export_model(model, out, images, args.int8)
    compared = "your photos" if images else "generated scenes"
    return Result(f"Wrote {' and '.join(map(str, written))}. It matches PyTorch on {compared}.")
