"""Score a model file, or any tool's COCO results, on labelled data."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from mmfloat.cli.common import (
    Result,
    add_detector_options,
    add_model,
    add_reading_options,
    add_scoring_options,
    open_detector,
    reading_options,
)
from mmfloat.files import require_empty, write_json

if TYPE_CHECKING:
    from mmfloat.datasets.labels import LabelledData
    from mmfloat.ops.detections import Detections


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--data", required=True, metavar="PATH", help="a data set's folder or label file")
    source = parser.add_mutually_exclusive_group()
    add_model(source)
    add_detector_options(parser, scoring=True)
    source.add_argument("--predictions", type=Path, metavar="FILE", help="COCO results; needs no images")
    parser.add_argument("--out", type=Path, metavar="DIR", help="a new folder for tables, plots and metrics.json")
    add_scoring_options(parser)
    add_reading_options(parser)


def _detect(
    args: argparse.Namespace, data: "LabelledData"
) -> tuple["LabelledData", str, list["Detections"], float | None]:
    from tqdm import tqdm

    from mmfloat.datasets.audit.training_splits import with_recorded_splits
    from mmfloat.evaluation.scoring import MAX_DETECTIONS

    precision = "auto" if args.backend == "cuda-graphs" else args.precision
    detector = open_detector(
        args, score_threshold=0, max_detections=args.max_detections or MAX_DETECTIONS, precision=precision
    )
    info = detector.info
    data = with_recorded_splits(data.with_classes_of(info.classes, detector.path), info.all_held_out, args.split)
    images = data.split(split := data.split_to_score(args.split))
    progress = tqdm(detector.pipeline.on_labelled(images), total=len(images), unit="image", leave=False, disable=None)
    detections = list(progress)
    tiled = sum(detector.pipeline.tiling.applies_to((image.width, image.height), info.img_scale) for image in images)
    print(f"Ran on {detector.describe()}." + (f" Tiled {tiled} of {len(images)} images." if tiled else ""))
    return data, split, detections, info.score_threshold


def run(args: argparse.Namespace) -> Result:
    from mmfloat.datasets.formats.reading import read_data
    from mmfloat.evaluation.predictions import read_predictions
    from mmfloat.evaluation.scoring import MAX_DETECTIONS, evaluate
    from mmfloat.evaluation.table import metrics_table

    if args.out:
        require_empty(args.out, "--out")
    data = read_data(args.data, need_images=not args.predictions, **reading_options(args))
    if not args.predictions:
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
        from mmfloat.evaluation.plots import save_tables_and_plots

        args.out.mkdir(parents=True, exist_ok=True)
        save_tables_and_plots(evaluation, args.out, with_images=not args.predictions)
        write_json(args.out / "metrics.json", evaluation.metrics)
    return Result(f"Split {split}. {metrics_table(evaluation.metrics)}", evaluation.metrics)
