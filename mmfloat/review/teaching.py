"""Fine-tuning on the finished pictures, and running the new model on the folder: each a command that the page shows."""

import itertools
import json
import shlex
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from mmfloat.errors import UserError
from mmfloat.files import write_json
from mmfloat.inference.detector import Detector
from mmfloat.inference.model_info import SHIPPED_MODEL, is_torch_file, read_info
from mmfloat.ops.boxes import iou
from mmfloat.review.dataset import KEPT_ASIDE, TRAIN
from mmfloat.review.decisions import LABEL, SAME_OBJECT_IOU
from mmfloat.review.review import DATASET, Review
from mmfloat.review.tiles import are_in

MODEL, COMPARISON = "last.safetensors", "comparison.json"
# The shipped model already knows litter, and at the recipe's own rate a few pictures would undo that. Telling several
# classes apart is new to it, and needs the full rate.
GENTLY = ["--cfg-options", "optim_wrapper.optimizer.lr=0.0002"]
MIN_PICTURES, MAX_MINUTES, LINES_SHOWN = 4, 24 * 60, 12


def _tally(found: np.ndarray, true: np.ndarray) -> np.ndarray:
    """How many were found, were missed and were false alarms, whatever their classes."""
    is_close = iou(found[:, None], true) >= SAME_OBJECT_IOU
    hits = int(is_close[linear_sum_assignment(is_close, maximize=True)].sum())
    return np.array([hits, len(true) - hits, len(found) - hits])


def _own_weights(model: str | None) -> list[str]:
    """The user's model is the start if it has the shipped network, which is the one that is taught here."""
    if (
        not model
        or Path(model).suffix != SHIPPED_MODEL.suffix
        or not Path(model).is_file()
        or is_torch_file(Path(model))
    ):
        return []
    own, shipped = (read_info(each).architecture for each in (Path(model), SHIPPED_MODEL))
    return ["--weights", model] if Path(model) != SHIPPED_MODEL and own.get("backbone") == shipped["backbone"] else []


@dataclass
class Teacher:
    review: Review
    state: str = "idle"  # or 'training', 'comparing', 'taught', 'running', 'applied', 'failed'
    command: str = ""
    lines: deque[str] = field(default_factory=lambda: deque(maxlen=LINES_SHOWN))
    comparison: dict[str, Any] | None = None
    model: Path | None = None
    _began: float = 0.0
    _minutes: float = 0.0
    _process: subprocess.Popen | None = None

    def __post_init__(self) -> None:
        for path in sorted(self.review.work.glob(f"model_*/{COMPARISON}"), key=lambda each: each.stat().st_mtime)[-1:]:
            self.comparison, self.model = json.loads(path.read_bytes()), path.with_name(MODEL)
            used = self.review.results.origin.model
            self.state = "applied" if used and Path(used).parts[-2:] == self.model.parts[-2:] else "taught"

    def status(self) -> dict[str, Any]:
        splits = [entry["split"] for entry in self.review.decisions.finished(LABEL)]
        share = (time.monotonic() - self._began) / (60 * self._minutes) if self.state == "training" else None
        return {
            "state": self.state,
            "command": self.command,
            "lines": list(self.lines),
            "share": share and min(share, 0.99),
            "comparison": self.comparison,
            "model": self.model and str(self.model),
            "to_learn": splits.count(TRAIN),
            "kept_aside": splits.count(KEPT_ASIDE),
            "needed": MIN_PICTURES,
        }

    def _unused(self, word: str) -> Path:
        return next(
            path for n in itertools.count(1) if not (path := self.review.work.resolve() / f"{word}_{n}").exists()
        )

    def _start(self, state: str, arguments: list[str], then: Callable[[], None]) -> None:
        if self.state in ("training", "comparing", "running"):
            raise UserError("A command is still running. Wait for it, or stop it.")
        self.state, self.command, self._began = state, shlex.join(["mmfloat", *arguments]), time.monotonic()
        self.lines.clear()
        self._process = process = subprocess.Popen(
            # -P: a folder of the user's that is called mmfloat is no package.
            [sys.executable, "-u", "-P", "-m", "mmfloat", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )

        def follow() -> None:
            with process:
                for line in process.stdout or ():
                    self.lines.append(line.rstrip())
            try:
                if process.returncode not in (0, 1):
                    raise UserError("It was stopped.")
                then()
            except Exception as error:  # the page would otherwise wait for ever
                self.lines.append(str(error))
                self.state = "failed"

        threading.Thread(target=follow, daemon=True).start()

    def teach(self, minutes: float) -> None:
        status, out = self.status(), self._unused("model")
        if not 0 < minutes <= MAX_MINUTES:
            raise UserError(f"The minutes must be above 0 and at most {MAX_MINUTES}.")
        if status["to_learn"] + status["kept_aside"] < MIN_PICTURES or not (
            status["to_learn"] and status["kept_aside"]
        ):
            raise UserError(f"Finish at least {MIN_PICTURES} pictures under 'Label' first.")
        data = self.review.folder.resolve() / DATASET
        names = {mark["class"] for entry in self.review.decisions.finished(LABEL) for mark in entry["marks"]}
        arguments = ["train", "--data", str(data), "--minutes", f"{minutes:g}", "--work-dir", str(out)]
        arguments += GENTLY if len(names) < 2 else []
        self._start(
            "training", arguments + _own_weights(self.review.first_results.origin.model), lambda: self._compare(out)
        )
        self._minutes = minutes

    def _compare(self, out: Path) -> None:
        if not (out / MODEL).exists():
            raise UserError("No model was made.")
        self.state, review = "comparing", self.review
        with review.lock:
            paths = review.write_dataset()
            aside = [
                entry
                for entry in review.decisions.finished(LABEL)
                if entry["split"] == KEPT_ASIDE and entry["id"] in paths
            ]
        detector, tallies = Detector(out / MODEL), np.zeros((2, 3), int)
        for entry in aside:
            results = review.results if entry["sheet"] in review.results.images else review.first_results
            old, true = (
                np.reshape([x["box"] for x in marks], (-1, 4))
                for marks in (results.found_in(results.images[entry["sheet"]]), entry["marks"])
            )
            new = detector(paths[entry["id"]]).boxes + entry["area"][:2] * 2
            tallies += [_tally(old[are_in(old, entry["area"])], true), _tally(new, true)]
        before, after = (dict(zip(("found", "missed", "false"), each, strict=True)) for each in tallies.tolist())
        write_json(out / COMPARISON, comparison := {"pictures": len(aside), "old": before, "new": after})
        self.comparison, self.model, self.state = comparison, out / MODEL, "taught"

    def apply(self) -> None:
        if not self.model:
            raise UserError("Teach a model first.")
        out = self._unused("results")

        def use() -> None:
            self.review.use_results(out)
            self.state = "applied"

        self._start(
            "running",
            [*self.review.results.command_again(), "--model", str(self.model.resolve()), "--out", str(out)],
            use,
        )

    def stop(self) -> None:
        if self._process:
            self._process.kill()
