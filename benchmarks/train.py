"""Training beside Ultralytics and stock MMYOLO, in one run. Needs requirements/benchmarks.txt."""

import argparse
import json
import tempfile
import time
from pathlib import Path

from benchmarks.harness import MMFLOAT, call_of, print_table, timed, watched
from benchmarks.trainers import BATCH, EVENT
from mmfloat.threads import available_threads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--minutes", type=float, default=1.0, help="that each trainer gets")
    parser.add_argument("--target", type=float, default=0.31, help="the mAP50-95 to reach")
    args = parser.parse_args()
    trainers: dict[str, tuple] = {
        "mmfloat": ("mmfloat",),
        "Ultralytics, defaults": ("ultralytics", None),
        "Ultralytics, cached, all cores": ("ultralytics", available_threads()),
        "Stock MMYOLO": ("mmyolo",),
    }
    rows, rates = [], []
    with tempfile.TemporaryDirectory() as folder:
        for format in ("coco", "yolo"):
            timed(*MMFLOAT, "data", "convert", args.data, "--to", format, "--out", f"{folder}/{format}")
        for name, (function, *more) in trainers.items():
            started = time.time()
            _, peak, text = watched(*call_of("benchmarks.trainers", function, folder, *more), limit=args.minutes * 60)
            events = [json.loads(line.removeprefix(EVENT)) for line in text.splitlines() if line.startswith(EVENT)]
            batches = [event["time"] for event in events if event["mAP"] is None]
            if len(batches) < 3:
                raise SystemExit(f"{name} finished only {len(batches)} batches. Raise --minutes.")
            rates.append(BATCH * (len(batches) - 1) / (batches[-1] - batches[0]))
            reached = [f"{event['time'] - started:.0f} s" for event in events if (event["mAP"] or 0) >= args.target]
            rows.append(
                [
                    name,
                    f"{rates[-1]:.2f}",
                    f"{rates[0] / rates[-1]:.1f}x",
                    f"{peak:.1f}",
                    reached[0] if reached else "not reached",
                ]
            )
        options = "--data", args.data, "--minutes", args.minutes, "--work-dir", f"{folder}/ours"
        seconds, peak, _ = watched(*MMFLOAT, "train", "--from-scratch", *options)
        score = json.loads(Path(folder, "ours/metrics.json").read_bytes())["last"]["mAP"]
    outcome = f"{seconds:.0f} s" if score >= args.target else "not reached"
    rows.append(["mmfloat train --minutes: mmfloat_n on crops", "", "", f"{peak:.1f}", f"{outcome} ({score:.3f})"])
    print_table(
        ["Trainer", "Images/s", "mmfloat's speed-up", "Peak GB", f"mAP50-95 {args.target} within {args.minutes:g} min"],
        rows,
    )


if __name__ == "__main__":
    main()
