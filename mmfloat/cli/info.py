"""Count a config's parameters and GFLOPs."""

import argparse

from mmfloat.cli.common import Result, add_json, positive


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help="a file or a shipped config's name")
    parser.add_argument("--classes", type=positive, metavar="N", help="default: as many as its paper counted with")
    add_json(parser)


def run(args: argparse.Namespace) -> Result:
    from mmfloat.engine.config.loading import load_model_settings
    from mmfloat.models.build import build_detector, with_classes
    from mmfloat.models.cost import REFERENCE_SIZE, count_gflops, count_parameters

    settings = load_model_settings(args.config)
    model = build_detector(with_classes(settings, args.classes) if args.classes else settings)
    parameters, gflops, classes = count_parameters(model), count_gflops(model), model.bbox_head.num_classes
    return Result(
        f"classes     {classes}\nparameters  {parameters:,}\nGFLOPs      {gflops:.3f} at {REFERENCE_SIZE} px",
        {"classes": classes, "parameters": parameters, "gflops": gflops},
    )
