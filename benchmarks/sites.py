"""A one-class model on labelled sites and on pictures without litter, with `detect`'s default settings."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.harness import print_table
from mmfloat import Detector
from mmfloat.datasets.formats.reading import read_data
from mmfloat.evaluation.scoring import evaluate
from mmfloat.inference.model_info import SHIPPED_MODEL


def score(model: Path, sites: list[Path], clean: list[Path], every: int, threshold: float | None) -> list[str]:
    detector = Detector(model, score_threshold=threshold)
    cells = [f"{detector.score_threshold:.2f}"]
    for site in sites:
        data = read_data(site, rename={"*": "litter"})
        images = data.split(data.split_to_score(None))
        found = [frame.detections for frame in detector.scoring.on_labelled(images)]
        metrics = evaluate(images, data.classes, found).metrics
        share = sum(len(frame.detections) for frame in detector.pipeline.on_labelled(images)) / metrics["objects"]
        cells.append(f"{metrics['mAP50']:.3f} / {metrics['mAP']:.3f} / {share:.0%}")
    for source in clean:
        counts = [len(frame.detections) for frame in detector.stream(source, every=every)]
        cells.append(f"{np.mean(counts):.1f}")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", type=Path, default=[SHIPPED_MODEL])
    parser.add_argument("--sites", nargs="+", type=Path, required=True, help="labelled data sets")
    parser.add_argument("--clean", nargs="+", type=Path, default=[], help="photos or videos without litter")
    parser.add_argument("--every", type=int, default=1, help="of a video's frames")
    parser.add_argument("--score-threshold", type=float, help="default: each model's own")
    args = parser.parse_args()
    headings = [f"{site.name}: AP50 / AP50-95 / count" for site in args.sites]
    headings += [f"{source.name}: alarms a picture" for source in args.clean]
    rows = [[str(each), *score(each, args.sites, args.clean, args.every, args.score_threshold)] for each in args.models]
    print_table(["Model", "Threshold", *headings], rows)


if __name__ == "__main__":
    main()
