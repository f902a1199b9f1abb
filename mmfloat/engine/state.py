"""The facts of a run that its loops record and its hooks share."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from mmfloat.evaluation.scoring import Evaluation

_TRACKED = ("mAP", "mAP50", "mAP75", "precision", "recall", "f1", "miss_rate", "miss_rate_floor")


class LossMeans:
    """Losses add up on the device, so that only reading their means waits for it."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._sums: Any = 0.0
        self._samples = 0

    def add(self, losses: dict[str, Tensor], samples: int) -> None:
        self._names = [name for name in losses if name != "loss"]
        self._sums = self._sums + torch.stack([losses[name].detach() for name in self._names]).nan_to_num(0, 0, 0)
        self._samples += samples

    def per_sample(self) -> dict[str, float]:
        return dict(zip(self._names, (self._sums / self._samples).tolist(), strict=True))


@dataclass
class RunState:
    """The loops write it, and hooks read it. So no hook depends on another being there."""

    started: float = field(default_factory=lambda: time.monotonic())  # moved back by the time before a resume
    batches_per_update: int = 1
    epoch_losses: LossMeans = field(default_factory=LossMeans)
    history: list[dict[str, Any]] = field(default_factory=list)  # a row of figures for each epoch
    scores: dict[str, dict[str, Any]] = field(default_factory=dict)  # under 'last' and 'best', each with its `epoch`
    sizes: dict[str, Any] = field(default_factory=dict)  # as in `ModelInfo`
    # Of the latest validation in this process. The weights are as it saw them, so averaged by whichever hook does that.
    evaluation: Evaluation | None = None
    validated_weights: dict[str, Tensor] = field(default_factory=dict)
    validation_seconds: list[float] = field(default_factory=list)
    # A hook that works after the last epoch adds its estimate here in `before_train`, for a timed run to allow for.
    # It takes the run's seconds and those of one validation in one process.
    closing_work: list[Callable[[float, float], float]] = field(default_factory=list)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    def is_validated(self, epoch: int) -> bool:
        return self.scores.get("last", {}).get("epoch") == epoch

    def record_scores(self, epoch: int, metrics: dict[str, Any], others: dict[str, Any]) -> None:
        """`others` are the figures of a config's further evaluators."""
        scores = {"epoch": epoch, **metrics, **others}
        if "best" not in self.scores or scores["mAP"] > self.scores["best"]["mAP"]:
            self.scores["best"] = scores
        self.scores["last"] = scores
        self.history[-1].update({key: metrics[key] for key in _TRACKED if metrics[key] is not None}, **others)
