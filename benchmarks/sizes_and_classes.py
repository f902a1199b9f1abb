"""Recipes and networks at equal time, on generated scenes with objects of 4 to 300 px and classes as 50 to 1.

This shows whether a recipe neglects a size or a class. It is no evidence of accuracy on real water.
"""

import argparse
import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.harness import MMFLOAT, print_table, timed
from mmfloat.datasets.scenes import CLASSES, write_scenes
from mmfloat.threads import available_threads

FREQUENCIES = np.array([50, 20, 8, 3, 1])
BANDS = ("small", "medium", "large")
RUNS = [(config, recipe) for recipe in ("adaptive", "hsh") for config in ("mmfloat_n", "ablations/hsh/a_yolov8n")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=2.0, help="for each run, on one core")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scenes, shares = Path(folder, "scenes"), (FREQUENCIES / FREQUENCIES.sum()).tolist()
        write_scenes(scenes, {"train": 400, "val": 80}, (640, 480), (4, 300), train_shares=shares)

        def train(run: tuple[str, str]) -> list[str]:
            out = Path(folder, *run)
            options = "--recipe", run[1], "--minutes", args.minutes, "--img-size", 640, "--work-dir", out
            timed(
                *MMFLOAT,
                "train",
                run[0],
                "--from-scratch",
                "--data",
                scenes,
                *options,
                environment={"OMP_NUM_THREADS": "1"},
            )
            scores = json.loads((out / "metrics.json").read_bytes())["last"]
            figures = [scores["mAP"], *(scores[f"mAP_{band}"] for band in BANDS)]
            return [
                *run,
                *(f"{value:.3f}" for value in figures + [scores["per_class"][name]["AP"] for name in CLASSES]),
            ]

        with ThreadPoolExecutor(available_threads()) as pool:
            rows = list(pool.map(train, RUNS))
    classes = (f"{name} ({count})" for name, count in zip(CLASSES, FREQUENCIES, strict=True))
    print_table(["Network", "Recipe", "mAP50-95", *BANDS, *classes], rows)


if __name__ == "__main__":
    main()
