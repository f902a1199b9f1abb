"""The net count on simulated detections, beside ByteTrack and OC-SORT with supervision's LineZone.

python -m benchmarks.crossings [--seeds N] [--first-seed N]
"""

import argparse
import itertools
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import print_table
from benchmarks.rivers import Footage, River
from mmfloat.transport import run_count

VIEWS = River(degrees=0), River(degrees=270), River(degrees=35, perspective=0.3), River(degrees=100, perspective=0.4)
RATES = 0.5, 4
# Each peer runs with all of these least overlaps, and its best figure counts.
PEER_OVERLAPS = 0.3, 0.1, 0.01


def ours(footage: Footage) -> int:
    with tempfile.TemporaryDirectory() as folder:
        table = footage.write(Path(folder))
        return run_count(None, Path(folder, "out"), detections=table, line=footage.line).summary()["total"]


def peer(name: str, footage: Footage, frames_a_second: int, overlap: float) -> int:
    import supervision as sv
    import trackers

    settings = {"frame_rate": frames_a_second, "minimum_iou_threshold": overlap, "high_conf_det_threshold": 0.25}
    settings |= {"minimum_consecutive_frames": 1} | (
        {"track_activation_threshold": 0.25} if name == "ByteTrack" else {}
    )
    tracker: Any = (trackers.ByteTrackTracker if name == "ByteTrack" else trackers.OCSORTTracker)(**settings)
    zone = sv.LineZone(sv.Point(*footage.line[:2]), sv.Point(*footage.line[2:]), [sv.Position.CENTER])
    for _, found in footage.frames:
        tracked = tracker.update(sv.Detections(found.boxes, confidence=found.scores, class_id=found.labels))
        zone.trigger(tracked[tracked.tracker_id >= 0] if len(tracked) else tracked)
    return abs(zone.in_count - zone.out_count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--no-peers", action="store_true")
    args, rows = parser.parse_args(), []
    names = ["mmfloat"] if args.no_peers else ["mmfloat", "ByteTrack", "OC-SORT"]
    for frames_a_second, rate in itertools.product((25, 5, 1), RATES):
        seeds = range(args.first_seed, args.first_seed + args.seeds)
        films = [replace(view, rate=rate).film(frames_a_second, seed) for view in VIEWS for seed in seeds]
        truths = np.array([film.downstream - film.upstream for film in films])
        cells = []
        for name in names:
            tries = (
                [[ours(film) for film in films]]
                if name == "mmfloat"
                else [[peer(name, film, frames_a_second, overlap) for film in films] for overlap in PEER_OVERLAPS]
            )
            errors = min((100 * (counts / truths - 1) for counts in np.array(tries)), key=lambda x: np.abs(x).mean())
            cells.append(f"{np.abs(errors).mean():.1f} % ({errors.min():+.0f} to {errors.max():+.0f})")
        rows.append([frames_a_second, rate, *cells])
        print(rows[-1], flush=True)
    print_table(["Frames a second", "Objects a second", *names], rows)


if __name__ == "__main__":
    main()
