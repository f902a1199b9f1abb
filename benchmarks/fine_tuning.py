"""How the score on a new site grows with the frames that are labelled there."""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.harness import MMFLOAT, print_table, timed
from mmfloat import Detector
from mmfloat.datasets.formats.reading import read_data
from mmfloat.datasets.formats.writing import write_data
from mmfloat.datasets.labels import UNSPLIT
from mmfloat.evaluation.scoring import evaluate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a site with one class")
    parser.add_argument("--frames", type=int, nargs="+", default=[2, 8, 24])
    parser.add_argument("--from-scratch-at", type=int, nargs="*", default=[8], help="counts of frames")
    parser.add_argument("--minutes", type=float, default=3)
    parser.add_argument("--rest-after", type=int, nargs="+", default=[8, 24], help="score the frames after so many")
    args = parser.parse_args()
    data = read_data(args.data)
    images = [data.images[index] for index in np.random.default_rng(0).permutation(len(data.images))]

    def scores(model: Path | None, learnt: int) -> list[str]:
        found = [frame.detections for frame in Detector(model).scoring.on_labelled(images)]
        figures = [evaluate(images[first:], data.classes, found[first:]).metrics for first in args.rest_after]
        return [
            f"{each['mAP50']:.3f} / {each['mAP']:.3f}" if first >= learnt else ""
            for first, each in zip(args.rest_after, figures, strict=True)
        ]

    rows = [["None: the shipped model", *scores(None, 0)]]
    runs = [(count, False) for count in args.frames] + [(count, True) for count in args.from_scratch_at]
    for count, from_scratch in runs:
        with tempfile.TemporaryDirectory() as folder:
            write_data(replace(data, splits={UNSPLIT: images[:count]}), "coco", Path(folder, "labels"))
            options = ["--data", f"{folder}/labels", "--minutes", args.minutes, "--work-dir", f"{folder}/run"]
            timed(*MMFLOAT, "train", *options, *(["--from-scratch"] if from_scratch else []))
            name = f"{count}, from scratch" if from_scratch else str(count)
            rows.append([name, *scores(Path(folder, "run", "last.safetensors"), count)])
    columns = [f"AP50 / AP50-95 on the other {len(images) - first}" for first in args.rest_after]
    print_table(["Labelled frames", *columns], rows)


if __name__ == "__main__":
    main()
