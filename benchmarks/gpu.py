"""Checks and times training and detection on a GPU against the CPU's results, in under ten minutes and offline.

python -m benchmarks.gpu [--device cuda] [--minutes 9.5] [--json FILE]

The data is generated. Each case has a process and a share of the time, so one that fails or hangs costs no other.
With `--device cpu --small` it only shows that the command works, and leaves out what needs CUDA graphs.
"""

import argparse
import copy
import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import call_of, print_table
from mmfloat.datasets.scenes import write_scenes
from mmfloat.devices import chosen_device
from mmfloat.errors import UserError

FAMILIES = {"mmfloat_n": "mmfloat_n", "YOLOv8-HSH": "yolov8_hsh_floater", "YOLOW": "yolow_flow"}
# How far a result may be from the CPU's in float32: the first loss as a share of it, and the network's outputs as a
# share of their spread.
LOSS_TOLERANCE, OUTPUT_TOLERANCE = 0.05, 0.05
COLUMNS = "Family", "Case", "Images/s", "ms a frame", "From the CPU's", "Outcome"


class _Enough(Exception):
    pass


def _trained(config: str, settings: dict[str, Any], steps: int) -> tuple[Any, float, float]:
    """The runner after so many steps, its first loss, and its images a second over the later half."""
    import torch
    from mmengine.hooks import Hook

    from mmfloat.engine.config.loading import load_config
    from mmfloat.engine.runner import FloatRunner

    runner, losses, times = FloatRunner.from_cfg(load_config(config, settings)), list[float](), list[float]()

    class Stopwatch(Hook):
        def after_train_iter(self, runner: Any, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
            if runner.iter + 1 in (1, steps // 2, steps):  # asking for the loss waits for the device
                losses.append(float(torch.as_tensor(outputs["loss"])))
                times.append(time.perf_counter())
            if runner.iter + 1 == steps:
                raise _Enough

    runner.register_hook(Stopwatch())
    with suppress(_Enough):
        runner.train()
    rate = runner.images_per_step * (steps - steps // 2) / (times[-1] - times[-2]) if steps > 1 else 0
    return runner, losses[0] if np.isfinite(losses).all() else np.nan, rate


def _milliseconds(work: Callable[[], Any], count: int) -> float:
    times = []
    for _ in range(count + 1):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return 1e3 * float(np.median(times[1:]))


def _detection(runner: Any, device: str, photos: list[str], repeats: int) -> list[dict[str, Any]]:
    from mmfloat.inference.backends.pytorch import CudaGraphBackend, TorchBackend
    from mmfloat.inference.pipeline import Pipeline
    from mmfloat.media.frames import Frame
    from mmfloat.media.images import read_image
    from mmfloat.ops.postprocessing import Postprocessing
    from mmfloat.ops.scales import Scales

    model, side, rows = runner.model.eval(), runner.cfg.img_scale, []
    canvas, pixels = read_image(photos[0], (side, side // 64 * 32)), read_image(photos[0])
    wanted = TorchBackend(copy.deepcopy(model).cpu())([canvas], -1)[0]
    # Scores after so few steps are all low, so a usual threshold would spare NMS its work.
    postprocessing = Postprocessing.from_test_cfg(
        {**model.test_cfg, "score_thr": float(np.quantile(wanted[1].max(1), 0.99))}
    )
    for kind in (TorchBackend, CudaGraphBackend)[: 1 if device == "cpu" else 2]:
        pipeline = Pipeline(backend := kind(copy.deepcopy(model), device), Scales(side), postprocessing)
        pairs = zip(backend([canvas], -1)[0], wanted, strict=True)
        error = max(float(np.abs(ours - theirs).mean() / theirs.std()) for ours, theirs in pairs)
        one = _milliseconds(lambda p=pipeline: list(p.run([Frame("", pixels=pixels)])), 2 * repeats)  # type: ignore[misc]
        many = _milliseconds(lambda p=pipeline: sum(1 for _ in p.run(Frame(x, x) for x in photos * repeats)), 1)  # type: ignore[misc]
        case = {"case": f"Detection, {backend.name}", "rate": 1e3 * len(photos) * repeats / many, "ms": one}
        rows.append(case | {"error": error, "tolerance": OUTPUT_TOLERANCE})
    return rows


def run_case(config: str, settings: dict[str, Any], steps: int, repeats: int) -> dict[str, Any]:
    """With `repeats`, the network that it has trained is also made to detect."""
    runner, loss, rate = _trained(config, settings, steps)
    photos = sorted(map(str, Path(settings["data.root"], "train").iterdir()))
    return {
        "loss": loss,
        "rate": rate,
        "rows": _detection(runner, settings["device"], photos, repeats) if repeats else [],
    }


def _in_time(seconds: float, *arguments: Any) -> dict[str, Any]:
    try:
        done = subprocess.run(
            call_of("benchmarks.gpu", "run_case", *arguments), capture_output=True, text=True, timeout=max(seconds, 0)
        )
    except subprocess.TimeoutExpired:
        return {"problem": f"out of time after {seconds:.0f} s"}
    return (
        {"problem": done.stderr.strip().rpartition("\n")[2][:200] or "killed"}
        if done.returncode
        else json.loads(done.stdout.splitlines()[-1])
    )


def _cells(row: dict[str, Any]) -> list[str]:
    figures = (
        format(row[name], style) if name in row else ""
        for name, style in (("rate", ".1f"), ("ms", ".1f"), ("error", ".2%"))
    )
    return [row["family"], row["case"], *figures, row["outcome"]]


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--minutes", type=float, default=9.5)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--small", action="store_true", help="tiny images and few steps")
    parser.add_argument("--json", type=Path, metavar="FILE", help="which gets each result as it comes")
    args = parser.parse_args(argv)
    end = time.monotonic() + 60 * args.minutes
    try:
        device = chosen_device(args.device)
    except UserError as refusal:
        raise SystemExit(str(refusal)) from refusal
    steps, repeats, size_wh = (4, 1, (256, 144)) if args.small else (120, 16, (1920, 1080))
    # What is sure to work comes first, and compiling gets the time that is left.
    ways: dict[str, dict] = {"CPU": {"device": "cpu", "optim_wrapper.mixed_precision": False}, "eager": {}}
    ways |= (
        {} if device == "cpu" else {"graphed": {"train_cfg.compile": True, "train_dataloader.cache_on_device": True}}
    )
    cases, rows = [(family, way) for way in ways for family in args.families], list[dict[str, Any]]()
    first_losses: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as folder:
        write_scenes(Path(folder, "data"), {"train": 32, "val": 2}, size_wh, (size_wh[0] // 64 + 12, size_wh[0] // 8))
        for number, (family, way) in enumerate(cases):
            settings: dict[str, Any] = {
                "data.root": f"{folder}/data",
                "work_dir": f"{folder}/{number}",
                "device": device,
            }
            settings |= {
                "train_cfg.val_interval": 1000,
                **ways[way],
                **({"img_scale": 256, "batch_size": 2} if args.small else {}),
            }
            share = (end - time.monotonic()) / min(len(cases) - number, 3)
            result = _in_time(
                share, FAMILIES[family], settings, 1 if way == "CPU" else steps, repeats * (way == "eager")
            )
            if way == "CPU" and "loss" in result:
                first_losses[family] = result["loss"]
                continue
            if "loss" in result:
                error = abs(result["loss"] / first_losses.get(family, np.nan) - 1)
                result = {"rate": result["rate"], "error": error, "tolerance": LOSS_TOLERANCE, "rows": result["rows"]}
            for row in ({"case": f"Training, {way}"} | result, *result.pop("rows", ())):
                outcome = row.get("problem") or ("passes" if row["error"] <= row["tolerance"] else "DIFFERS")
                rows.append(
                    {key: value for key, value in row.items() if key != "rows"} | {"family": family, "outcome": outcome}
                )
                print("  ".join(_cells(rows[-1])), flush=True)
            if args.json:
                args.json.write_text(json.dumps(rows, indent=2))
    print_table(COLUMNS, map(_cells, rows))
    return int(any(row["outcome"] != "passes" for row in rows))


if __name__ == "__main__":
    raise SystemExit(main())
