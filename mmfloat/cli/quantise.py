"""Add an int8 graph to a model file, which CPUs then use if it costs no accuracy on the validation data."""

import argparse
from pathlib import Path

from mmfloat.cli.common import Result, add_json, add_reading_options, reading_options
from mmfloat.errors import UserError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", type=Path, help="a .safetensors model file; its weights stay as they are")
    parser.add_argument("--data", required=True, metavar="PATH", help="the data set that it was trained on")
    parser.add_argument("--split", metavar="S", help="the split to check on (default: val, or the only one)")
    add_reading_options(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> Result:
    from mmfloat.datasets.audit.training_splits import with_recorded_splits
    from mmfloat.datasets.formats.reading import read_data
    from mmfloat.inference.model_info import read_info

    info = read_info(args.model)
    data = read_data(args.data, **reading_options(args)).with_classes_of(info.classes, args.model)
    data = with_recorded_splits(data, info.all_held_out, args.split)
    validation = data.split(data.split_to_score(args.split))

    from mmfloat.inference.quantisation import add_int8_graph, describe_int8

    try:
        record = add_int8_graph(args.model, data.splits.get("train", validation), validation)
    except NotImplementedError as error:
        raise UserError(f"{args.model} cannot be quantised. {error}") from error
    return Result(describe_int8(record), record)
