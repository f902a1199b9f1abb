"""Write a self-contained ONNX or OpenVINO model, checked against PyTorch."""

import argparse
from pathlib import Path

from mmfloat.cli.common import Result
from mmfloat.errors import UserError

SUFFIXES = {"onnx": ".onnx", "openvino": ".xml"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", nargs="?", type=Path, help="a .safetensors model file (default: the shipped one)")
    parser.add_argument("--format", required=True, choices=tuple(SUFFIXES))
    parser.add_argument("--out", type=Path, metavar="FILE", help="default: beside the model, under its name")
    parser.add_argument("--int8", action="store_true", help="quantise, calibrating on --images")
    parser.add_argument("--images", nargs="+", default=[], metavar="SOURCE", help="photos to compare and calibrate on")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier export")


def run(args: argparse.Namespace) -> Result:
    from mmfloat.datasets.images import IMAGE_SUFFIXES
    from mmfloat.inference.model_info import SHIPPED_MODEL
    from mmfloat.inference.sources import find_sources

    model, suffix = args.model or SHIPPED_MODEL, SUFFIXES[args.format]
    name = model.stem + "_int8" * args.int8 + suffix
    out = args.out or (model.with_name(name) if args.model else Path(name))
    out = out / name if out.is_dir() or not out.suffix else out
    if out.suffix != suffix:
        raise UserError(f"A model in the format {args.format} needs a name that ends in {suffix}, not {out}.")
    for path in (out, *([out.with_suffix(".bin")] if args.format == "openvino" else [])):
        if path.exists() and not args.overwrite:
            raise UserError(f"{path} exists. Choose another --out, or add --overwrite.")
    images = [source.path for source in find_sources(args.images) if source.suffix in IMAGE_SUFFIXES]

    from mmfloat.inference.export import export_model

    written = export_model(model, out, images, args.int8)
    compared = "your photos" if images else "generated scenes"
    return Result(f"Wrote {' and '.join(map(str, written))}. It matches PyTorch on {compared}.")
