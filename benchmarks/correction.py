"""The corrected count against effort, with a data set's labels standing in for the user.

python -m benchmarks.correction DATA [DATA ...] [--trials N] [--shares S ...]
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.harness import print_table
from mmfloat import Detector
from mmfloat.datasets.formats.reading import read_data
from mmfloat.review.sampling import draw, estimate
from mmfloat.review.tiles import sums_in, tile_side, tiles_of


def by_tile(sizes: Sequence[tuple[int, int]], found: Sequence[np.ndarray], true: Sequence[np.ndarray]) -> np.ndarray:
    """Two rows, of the detector's counts and the true ones, from each image's boxes."""
    side = tile_side(np.vstack(found))
    grids = [tiles_of(size_wh, side) for size_wh in sizes]
    return np.array([np.concatenate(list(map(sums_in, grids, boxes))) for boxes in (found, true)])


def trials(found: np.ndarray, true: np.ndarray, share: float, count: int) -> tuple[float, float, float]:
    """The bias and the interval's mean half-width, as shares of the truth, and the share of intervals that hold it."""
    results = []
    for seed in range(count):
        strata, order = draw(found, np.random.default_rng(seed))
        places, drawn_from = np.array(order[: round(share * len(found))]).T
        results.append(estimate(strata, drawn_from, found[places], true[places]) or (np.nan,) * 3)
    totals, lows, highs = np.array(results).T / true.sum()
    return totals.mean() - 1, (highs - lows).mean() / 2, ((lows <= 1) & (highs >= 1)).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="+", type=Path)
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--shares", nargs="+", type=float, default=[0.05, 0.1, 0.2, 0.4])
    args, rows = parser.parse_args(), []
    for path in args.data:
        data = read_data(path)
        images = data.split(data.split_to_score(None))
        boxes = [frame.detections.boxes for frame in Detector().pipeline.on_labelled(images)]
        found, true = by_tile([(x.width, x.height) for x in images], boxes, [x.object_boxes for x in images])
        halved = np.random.default_rng(0).binomial(found.astype(int), 0.5).astype(float)
        for share in args.shares:
            figures = (trials(each, true, share, args.trials) for each in (found, halved, 0 * found))
            cells = [
                f"±{100 * width:.1f} %, bias {100 * bias:+.1f} %, holds {100 * held:.1f} %"
                for bias, width, held in figures
            ]
            rows.append([path.name, f"{100 * share:.0f} %, {round(share * len(found))} tiles", *cells])
    print_table(["Data", "Checked", "Shipped model", "Missing half of that", "No detector"], rows)


if __name__ == "__main__":
    main()
