"""`mmfloat count` from end to end with the shipped model: its count, its speed and its memory.

python -m benchmarks.bridge DATA [--work-dir DIR] [--only counts speed memory]

DATA holds jakarta/, cutouts/ and video/pisco.mp4.
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import clips
from benchmarks.harness import MMFLOAT, in_process, print_table, timed, watched
from mmfloat.datasets.formats.reading import read_data

# On the Pisco's clip: for each bank, where objects appear and where they leave.
LANES = np.array([[[320, 400], [100, 1080]], [[1080, 400], [1850, 880]]])
PEER_FRAMES = 250


def _made(path: Path, make: Callable[[Path], int]) -> tuple[Path, int]:
    """The clip and its true count, which are kept for the next run."""
    if not (truth := path.with_suffix(".txt")).exists():
        truth.write_text(str(make(path)))
    return path, int(truth.read_text())


def _command(clip: Path, *options: Any) -> tuple[Any, ...]:
    return *MMFLOAT, "count", clip, "--out", clip.with_suffix(""), "--overwrite", "--json", *options


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs", "bridge"))
    parser.add_argument("--only", nargs="+", default=["counts", "speed", "memory"])
    args = parser.parse_args()
    folder, frames = args.work_dir, read_data(args.data / "jakarta").splits["val"]
    folder.mkdir(parents=True, exist_ok=True)
    full_hd = _made(folder / "full_hd.mp4", lambda path: clips.scrolled(path, frames[::3], (1920, 1080), 12, 1))

    if "counts" in args.only:
        water = args.data / "video" / "pisco.mp4"
        made = {
            "Jakarta, scrolled up": _made(folder / "up.mp4", lambda x: clips.scrolled(x, frames, (1280, 720), 8, 1)),
            "A third of it, at 1080p": full_hd,
            "Cut-outs over the Pisco": _made(
                folder / "drift.mp4", lambda path: clips.drifting(path, water, args.data / "cutouts", LANES, 120, 1)
            ),
        }
        rows = []
        for name, (clip, truth) in made.items():
            total = json.loads(timed(*_command(clip))[1])["total"]
            rows.append([name, truth, total, f"{100 * (total / truth - 1):+.1f} %"])
        print_table(["Clip", "True count", "Counted", "Error"], rows)

    if "speed" in args.only:
        timed(*_command(full_hd[0]))  # which leaves the converted model in the cache
        seconds, output = timed(*_command(full_hd[0]))
        speeds = {"mmfloat count, with its start": json.loads(output)["seconds"] / seconds}
        for model in [
            x for name in ("yolov8n", "yolo26n") for x in in_process("benchmarks.peers", "prepare", name, folder)
        ]:
            each = in_process(
                "benchmarks.peers", "count_objects", model, full_hd[0], [[0, 540], [1920, 540]], PEER_FRAMES
            )
            speeds[f"ObjectCounter, {Path(model).name}"] = 1 / clips.RATE / each
        print_table(["Counter", "Times as fast as it plays"], [[name, f"{x:.2f}"] for name, x in speeds.items()])

    if "memory" in args.only:
        rows = []
        for times in (5, 50):
            clips.repeated(long := folder / "long.mp4", full_hd[0], times)
            seconds, gigabytes, output = watched(*_command(long))
            summary = json.loads(output[output.index("{") :])
            rows.append([f"{summary['seconds'] / 60:.0f}", summary["total"], f"{seconds:.0f}", f"{gigabytes:.3f}"])
            long.unlink()
        print_table(["Minutes of video", "Counted", "Seconds", "GB"], rows)


if __name__ == "__main__":
    main()
