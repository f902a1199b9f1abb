"""How much of a difference in mAP could be the luck of which images were labelled and which seeds were run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from mmfloat.evaluation.scoring import Evaluation, average_precisions
from mmfloat.files import replacing

RESAMPLES = 1000
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Matches:
    """As much of an evaluation as it takes to score any multiset of its images."""

    protocol: str
    objects: np.ndarray  # (images, classes)
    # Of the detections, best first:
    images: np.ndarray
    labels: np.ndarray
    outcome: np.ndarray  # (IoU thresholds, detections): 0 for a hit, FALSE_ALARM or UNSCORED

    @classmethod
    def of(cls, evaluation: Evaluation) -> Self:
        truth, found = evaluation.truth[~evaluation.truth.ignored], evaluation.found
        objects = np.zeros((len(evaluation.images), len(evaluation.classes)), np.int64)
        np.add.at(objects, (truth.images, truth.labels), 1)
        order = np.argsort(-found.scores, kind="stable")
        outcome = evaluation.outcome[:, order].clip(max=0).astype(np.int8)
        return cls(evaluation.metrics["protocol"], objects, found.images[order], found.labels[order], outcome)

    def save(self, path: Path) -> None:
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez_compressed(file, **vars(self))

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(**{**arrays, "protocol": str(arrays["protocol"])})

    def mean_ap(self, copies: np.ndarray) -> float:
        """mAP50-95 with each image counted `copies` times; NaN if that leaves no object."""
        objects = copies @ self.objects
        rows = np.repeat(np.arange(len(self.images)), copies[self.images])
        ap = [
            average_precisions(self.outcome.take(rows[self.labels[rows] == label], 1), objects[label], self.protocol)
            for label in np.flatnonzero(objects)
        ]
        return float(np.mean(ap)) if ap else np.nan


def resampled_map(runs: Sequence[Matches], stream: int, resamples: int = RESAMPLES) -> np.ndarray:
    """The mean mAP of one config's runs, for each resample of the images and of the runs.

    The images are drawn alike in every call, which pairs the results. `stream` makes the draws of runs independent.
    """
    image_rng, run_rng = np.random.default_rng(0), np.random.default_rng([1, stream])
    count = len(runs[0].objects)
    means = np.empty(resamples)
    for resample in range(resamples):
        copies = np.bincount(image_rng.integers(count, size=count), minlength=count)
        drawn, weights = np.unique(run_rng.integers(len(runs), size=len(runs)), return_counts=True)
        means[resample] = np.average([runs[index].mean_ap(copies) for index in drawn], weights=weights)
    return means


def interval(differences: np.ndarray) -> tuple[float, float]:
    low, high = np.nanquantile(differences, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return float(low), float(high)
