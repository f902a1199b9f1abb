"""Training beside Ultralytics and stock MMYOLO, in one run. Needs requirements/benchmarks.txt."""

import argparse
import json
import os
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.harness import MMFLOAT, QUIET, call_of, print_table, timed
from benchmarks.trainers import BATCH, EVENT
from mmfloat.inference.pipeline import available_threads


def watch(command: tuple[str, ...], seconds: float, log: Path) -> tuple[list[dict], float]:
    """The events within the time, counted from the start, and the peak memory in GB of all the processes."""
    started, peak = time.time(), 0
    with log.open("w") as file:
        process = psutil.Popen(command, stdout=file, stderr=subprocess.STDOUT, env=os.environ | QUIET)
        while time.time() - started < seconds and process.poll() is None:
            with suppress(psutil.Error):
                # Workers share their parent's libraries, so only their own pages count.
                own = (each.memory_info() for each in process.children(recursive=True))
                peak = max(peak, process.memory_info().rss + sum(info.rss - info.shared for info in own))
            time.sleep(0.1)
        if process.poll():
            raise SystemExit(log.read_text()[-4000:])
        if process.poll() is None:
            for each in (*process.children(recursive=True), process):
                each.kill()
            process.wait()
    events = [json.loads(line.removeprefix(EVENT)) for line in log.read_text().splitlines() if line.startswith(EVENT)]
    return [event | {"time": event["time"] - started} for event in events], peak / 1e9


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
            events, peak = watch(
                call_of("benchmarks.trainers", function, folder, *more), args.minutes * 60, Path(folder, "log")
            )
            batches = [event["time"] for event in events if event["mAP"] is None]
            if len(batches) < 3:
                raise SystemExit(f"{name} finished only {len(batches)} batches. Raise --minutes.")
            rates.append(BATCH * (len(batches) - 1) / (batches[-1] - batches[0]))
            reached = [f"{event['time']:.0f} s" for event in events if (event["mAP"] or 0) >= args.target]
            rows.append(
                [
                    name,
                    f"{rates[-1]:.2f}",
                    f"{rates[0] / rates[-1]:.1f}x",
                    f"{peak:.1f}",
                    reached[0] if reached else "not reached",
                ]
            )
        started = time.time()
        command = (
            *MMFLOAT,
            "train",
            "--data",
            args.data,
            "--minutes",
            str(args.minutes),
            "--work-dir",
            f"{folder}/ours",
        )
        peak = watch(command, args.minutes * 120, Path(folder, "log"))[1]
        seconds, score = (
            time.time() - started,
            json.loads(Path(folder, "ours/metrics.json").read_bytes())["last"]["mAP"],
        )
    outcome = f"{seconds:.0f} s" if score >= args.target else "not reached"
    rows.append(["mmfloat train --minutes: mmfloat_n on crops", "", "", f"{peak:.1f}", f"{outcome} ({score:.3f})"])
    print_table(
        ["Trainer", "Images/s", "mmfloat's speed-up", "Peak GB", f"mAP50-95 {args.target} within {args.minutes:g} min"],
        rows,
    )


if __name__ == "__main__":
    main()
