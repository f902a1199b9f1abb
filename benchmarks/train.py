"""Training beside Ultralytics and stock MMYOLO, in one run. Needs requirements/benchmarks.txt."""

import argparse
import tempfile

from benchmarks.harness import MMFLOAT, call_of, name_the_cpu, print_table, timed, watched
from benchmarks.trainers import BATCH, EVENT
from mmfloat.threads import available_threads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True)
    parser.add_argument("--steps", type=int, default=50, help="that are timed, after the first")
    parser.add_argument("--img-size", type=int, default=640)
    parser.add_argument("--avx2", action="store_true", help="cap the instructions, as on most laptops")
    parser.add_argument("--float32-only", action="store_true", help="only the trainers at their best in float32")
    args = parser.parse_args()
    name_the_cpu(args.avx2)
    trainers: dict[str, tuple] = {
        "mmfloat, float32": ("mmfloat", "float32"),
        "Ultralytics, cached, all cores": ("ultralytics", available_threads()),
        "The same, patched to run channels-last": ("ultralytics", available_threads(), True),
    }
    if not args.float32_only:
        trainers["mmfloat, defaults"] = "mmfloat", "default"
        trainers |= {"Ultralytics, defaults": ("ultralytics", None), "Stock MMYOLO": ("mmyolo",)}
    rows, rates = [], []
    with tempfile.TemporaryDirectory() as folder:
        for format in ("coco", "yolo"):
            timed(*MMFLOAT, "data", "convert", args.data, "--to", format, "--out", f"{folder}/{format}")
        for name, (function, *more) in trainers.items():
            _, peak, text = watched(*call_of("benchmarks.trainers", function, folder, args.img_size, args.steps, *more))
            times = [float(line.removeprefix(EVENT)) for line in text.splitlines() if line.startswith(EVENT)]
            rates.append(BATCH * (len(times) - 1) / (times[-1] - times[0]))
            rows.append([name, f"{rates[-1]:.2f}", f"{rates[0] / rates[-1]:.2f}x", f"{peak:.1f}"])
            print(rows[-1], flush=True)
    print_table(["Trainer", "Images/s", "mmfloat's speed-up in float32", "Peak GB"], rows)


if __name__ == "__main__":
    main()
