"""Score a model file, or any tool's COCO results, on labelled data."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from mmfloat.cli.common import Result, add_reading_options, add_scoring_options, reading_options
from mmfloat.files import require_empty, write_json

if TYPE_CHECKING:
    from mmfloat.datasets.labels import LabelledData
    from mmfloat.ops.detections import Detections


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", required=True, metavar="PATH", help="a data set's folder or label file")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--model", type=Path, metavar="FILE", help="a .safetensors model file")
    source.add_argument("--predictions", type=Path, metavar="FILE", help="COCO results; needs no images")
    parser.add_argument("--out", type=Path, metavar="DIR", help="a new folder for plots and metrics.json")
    add_scoring_options(parser)
    add_reading_options(parser)


def _detect(
    args: argparse.Namespace, data: "LabelledData"
) -> tuple["LabelledData", str, list["Detections"], float | None]:
    from tqdm import tqdm

    from mmfloat.datasets.dataset import FloatDataset
    from mmfloat.datasets.training_splits import with_recorded_splits
    from mmfloat.engine import hardware
    from mmfloat.inference.model_file import load_model
    from mmfloat.inference.predict import predict_frames

    model, info = load_model(args.model)
    hardware.reuse_freed_memory()
    model.to(hardware.training_device())
    if args.max_detections:
        model.test_cfg["max_per_img"] = args.max_detections
    data = with_recorded_splits(data.with_classes_of(info.classes, args.model), info.held_out, args.split)
    dataset = FloatDataset(data, data.split_to_score(args.split), info.img_scale)
    progress = tqdm(predict_frames(model, dataset), total=len(dataset), unit="image", leave=False, disable=None)
    return data, dataset.split, list(progress), info.score_threshold


def run(args: argparse.Namespace) -> Result:
    from mmfloat.datasets.reading import read_data
    from mmfloat.evaluation.predictions import read_predictions
    from mmfloat.evaluation.scoring import MAX_DETECTIONS, evaluate
    from mmfloat.evaluation.table import metrics_table

    if args.out:
        require_empty(args.out, "--out")
    data = read_data(args.data, need_images=bool(args.model), **reading_options(args))
    if args.model:
        data, split, detections, threshold = _detect(args, data)
    else:
        split = data.split_to_score(args.split)
        detections, threshold = read_predictions(args.predictions, data, split), None
    evaluation = evaluate(
        data.split(split),
        data.classes,
        detections,
        args.protocol or "coco",
        args.max_detections or MAX_DETECTIONS,
        threshold,
    )
    if args.out:
        from mmfloat.evaluation.plots import save_plots

        args.out.mkdir(parents=True, exist_ok=True)
        save_plots(evaluation, args.out, with_images=bool(args.model))
        write_json(args.out / "metrics.json", evaluation.metrics)
    return Result(f"Split {split}. {metrics_table(evaluation.metrics)}", evaluation.metrics)
