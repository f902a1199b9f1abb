"""Precision, recall and AP of one class, from its detections ranked best first."""

import numpy as np

RECALL_POINTS = np.linspace(0, 1, 101)
SCORE_POINTS = np.linspace(0, 1, 1000)
SMOOTHING = 101


def precision_recall(hits: np.ndarray, objects: int) -> tuple[np.ndarray, np.ndarray]:
    found = np.cumsum(hits)
    return found / np.arange(1, len(hits) + 1), found / objects


def _envelope(precision: np.ndarray) -> np.ndarray:
    return np.maximum.accumulate(precision[::-1])[::-1]


def coco_curve(precision: np.ndarray, recall: np.ndarray) -> tuple[np.ndarray, float]:
    """Precision at RECALL_POINTS, and AP as its mean."""
    curve = np.append(_envelope(precision), 0)[np.searchsorted(recall, RECALL_POINTS)]
    return curve, float(curve.mean())


def paper_curve(precision: np.ndarray, recall: np.ndarray) -> tuple[np.ndarray, float]:
    """As `coco_curve`, but a line joins the last point to (R=1, P=0), which flatters low recall."""
    if not len(recall):
        return np.zeros_like(RECALL_POINTS), 0.0
    curve = np.interp(RECALL_POINTS, np.r_[0, recall, 1], _envelope(np.r_[1, precision, 0]))
    return curve, float(np.trapezoid(curve, RECALL_POINTS))


def over_scores(scores: np.ndarray, precision: np.ndarray, recall: np.ndarray) -> np.ndarray:
    """(3, 1000): precision, recall and F1 at each of SCORE_POINTS."""
    if not len(scores):
        return np.zeros((3, len(SCORE_POINTS)))
    precision = np.interp(-SCORE_POINTS, -scores, precision, left=1)
    recall = np.interp(-SCORE_POINTS, -scores, recall, left=0)
    return np.stack([precision, recall, 2 * precision * recall / (precision + recall).clip(min=1e-16)])


def best_point(f1: np.ndarray) -> int:
    """The index into SCORE_POINTS at which the smoothed F1 peaks, or the middle of a flat peak.

    Without any false alarm, F1 is flat from a score of 0, which on other images would let every cell count.
    """
    smooth = np.convolve(np.pad(f1, SMOOTHING // 2, mode="edge"), np.ones(SMOOTHING) / SMOOTHING, mode="valid")
    peak = np.flatnonzero(smooth >= smooth.max() - 1e-12)
    return int(peak[len(peak) // 2])
