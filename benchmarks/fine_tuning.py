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
    parser.add_argument("--data", required=True, help="a labelled site")
    parser.add_argument("--frames", type=int, nargs="+", default=[8, 24])
    parser.add_argument("--rates", type=float, nargs="+", default=[0.005, 0.0002])
    parser.add_argument("--epochs", type=int, default=2)
    args = parser.parse_args()
    data = read_data(args.data)
    images = [data.images[index] for index in np.random.default_rng(0).permutation(len(data.images))]

    def score(model: Path | None, learnt: int) -> str:
        found = [frame.detections for frame in Detector(model).scoring.on_labelled(images[learnt:])]
        return f"{evaluate(images[learnt:], data.classes, found).metrics['mAP50']:.3f}"

    rows = []
    for count in args.frames:
        rows.append([count, len(images) - count, score(None, count) if len(data.classes) == 1 else ""])
        with tempfile.TemporaryDirectory() as folder:
            write_data(replace(data, splits={UNSPLIT: images[:count]}), "coco", Path(folder, "labels"))
            for rate in args.rates:
                options = "--data", f"{folder}/labels", "--epochs", args.epochs, "--work-dir", f"{folder}/{rate}"
                timed(*MMFLOAT, "train", *options, "--cfg-options", f"optim_wrapper.optimizer.lr={rate}")
                rows[-1].append(score(Path(folder, str(rate), "last.safetensors"), count))
    print_table(["Learnt from", "Scored on", "Shipped model", *(f"Rate {rate:g}" for rate in args.rates)], rows)


if __name__ == "__main__":
    main()
