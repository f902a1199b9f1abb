"""Score a model file, or any tool's COCO results, on labelled data."""

import argparse
from dataclasses import replace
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
from mmfloat.errors import UserError
from mmfloat.files import require_empty, write_json

if TYPE_CHECKING:
    from mmfloat import Detector
    from mmfloat.datasets.labels import LabelledImage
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


def _detect(args: argparse.Namespace, detector: "Detector", images: list["LabelledImage"]) -> list["Detections"]:
    from tqdm import tqdm

    from mmfloat.inference.summary import ScaleTally

    pipeline, tally = detector.scoring, ScaleTally()
    if args.max_detections:
        most = max(args.max_detections, pipeline.postprocessing.max_per_img)
        pipeline = replace(pipeline, postprocessing=replace(pipeline.postprocessing, max_per_img=most))
    frames = tqdm(pipeline.on_labelled(images), total=len(images), unit="image", leave=False, disable=None)
    detections = [tally.add(frame).detections for frame in frames]
    print(f"Ran on {detector.describe()}.", *tally.lines(), sep="\n")
    return detections


def run(args: argparse.Namespace) -> Result:
    from mmfloat.datasets.audit.training_splits import with_recorded_splits
    from mmfloat.datasets.formats.reading import read_data
    from mmfloat.evaluation.predictions import read_predictions
    from mmfloat.evaluation.scoring import counted_at, evaluate
    from mmfloat.evaluation.table import metrics_table
    from mmfloat.ops.nms import SAME_OBJECT_IOU

    if args.out:
        require_empty(args.out, "--out")
    threshold, same_object_iou = args.score_threshold, SAME_OBJECT_IOU
    if threshold is not None and not 0 <= threshold <= 1:
        raise UserError(f"The score threshold must be from 0 to 1, not {threshold}.")
    data = read_data(args.data, need_images=not args.predictions, **reading_options(args))
    if args.predictions:
        detections = read_predictions(args.predictions, data, split := data.split_to_score(args.split))
    else:
        detector = open_detector(args, precision="auto" if args.backend == "cuda-graphs" else args.precision)
        threshold, same_object_iou = detector.score_threshold, detector.pipeline.postprocessing.iou_threshold
        data = data.with_classes_of(detector.classes, detector.path)
        data = with_recorded_splits(data, detector.info.all_held_out, args.split)
        detections = _detect(args, detector, data.split(split := data.split_to_score(args.split)))
    protocol = args.protocol or "coco"
    evaluation = evaluate(data.split(split), data.classes, detections, protocol, args.max_detections, threshold)
    if threshold is not None:
        evaluation.metrics["at_threshold"] = counted_at(evaluation, threshold, same_object_iou)
    if args.out:
        from mmfloat.evaluation.plots import save_tables_and_plots

        args.out.mkdir(parents=True, exist_ok=True)
        save_tables_and_plots(evaluation, args.out, with_images=not args.predictions)
        write_json(args.out / "metrics.json", evaluation.metrics)
    return Result(f"Split {split}. {metrics_table(evaluation.metrics)}", evaluation.metrics)
