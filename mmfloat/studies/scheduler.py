"""Trains a study's unfinished runs, each in a process of its own, one per GPU."""

import itertools
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from datetime import timedelta

import torch

from mmfloat.devices import chosen_device
from mmfloat.studies.study import Row, Run

LOG = "console.log"
POLL_SECONDS = 0.2


def device_environments(jobs: int | None, device: str = "auto") -> list[dict[str, str]]:
    """For each run that goes at once, the variables that confine it to its GPU and its share of the cores."""
    count = 0 if chosen_device(device) == "cpu" else torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    names = visible.split(",")[:count] if visible else [str(index) for index in range(count)]
    names = [names[int(device.partition(":")[2])]] if ":" in device else names
    jobs = jobs or max(len(names), 1)
    threads = {"OMP_NUM_THREADS": str(max(torch.get_num_threads() // jobs, 1))}
    return [threads | {"CUDA_VISIBLE_DEVICES": names[job % len(names)] if names else ""} for job in range(jobs)]


def _start(row: Row, run: Run, options: Sequence[str], environment: dict[str, str]) -> subprocess.Popen:
    run.folder.mkdir(parents=True, exist_ok=True)
    # Without -P, a clone in the current folder would run in place of the installed package.
    command = [sys.executable, "-P", "-m", "mmfloat", "train", str(row.config), *options]
    command += ["--seed", str(run.seed), "--work-dir", str(run.folder), "--resume", "--from-scratch"]
    command += ["--cfg-options", "default_hooks.int8=None"]
    with (run.folder / LOG).open("ab") as log:
        return subprocess.Popen(command, stdout=log, stderr=log, env=os.environ | environment)


def train_rows(rows: Sequence[Row], options: Sequence[str], jobs: int | None = None, device: str = "auto") -> None:
    """`options` are those of `mmfloat train`. A run that fails keeps its error, and the others go on."""
    # Seed by seed, so that an interrupted study has every row once before it has any row twice.
    by_seed = itertools.zip_longest(*([(row, run) for run in row.runs] for row in rows))
    waiting = [job for jobs in by_seed for job in jobs if job and not job[1].finished]
    total, started = len(waiting), time.monotonic()
    print(f"{total} of {sum(len(row.runs) for row in rows)} runs are left to train.", flush=True)
    free = device_environments(jobs, device)
    active: dict[subprocess.Popen, tuple[Row, Run, dict[str, str]]] = {}
    try:
        while waiting or active:
            while waiting and free:
                row, run = waiting.pop(0)
                if row.was_edited():
                    run.error = "its files were edited while the study ran; run the study again"
                    continue
                environment = free.pop(0)
                active[_start(row, run, options, environment)] = row, run, environment
                print(f"{row.name}, seed {run.seed}: training; progress is in {run.folder / LOG}", flush=True)
            time.sleep(POLL_SECONDS)
            for process in [process for process in active if process.poll() is not None]:
                row, run, environment = active.pop(process)
                free.append(environment)
                if not run.finished:
                    lines = (run.folder / LOG).read_text(errors="replace").strip().splitlines()
                    run.error = (
                        lines[-1] if lines and process.returncode > 0 else f"ended with status {process.returncode}"
                    )
                done = total - len(waiting) - len(active)
                left = timedelta(seconds=round((time.monotonic() - started) / done * (total - done)))
                state = f"FAILED: {run.error}" if run.error else "done"
                print(f"{row.name}, seed {run.seed}: {state} ({done}/{total}, {left} left)", flush=True)
    finally:
        for process in active:
            process.terminate()
            process.wait()
