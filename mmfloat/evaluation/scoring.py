"""All of a split's figures, from its labels and detections."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mmfloat.datasets.labels import LabelledImage
from mmfloat.errors import UserError, suggest
from mmfloat.evaluation import curves
from mmfloat.evaluation.matching import (
    FALSE_ALARM,
    SIZE_BANDS,
    UNSCORED,
    Boxes,
    coco_ap_by_size,
    match_coco,
    match_paper,
)
from mmfloat.ops.detections import Detections
from mmfloat.ops.nms import best_of_each_object

PROTOCOLS = {"coco": (match_coco, curves.coco_curve), "paper": (match_paper, curves.paper_curve)}
MAX_DETECTIONS = 300
# A cap that changes mAP or mAP50 by less than this changes nothing.
NOTICEABLE = 0.002
_AT_75 = 5
# The overall figure that each per-class figure is averaged into.
_OVERALL = {"AP": "mAP", "AP50": "mAP50", "AP75": "mAP75"} | {f"AP_{band}": f"mAP_{band}" for band in SIZE_BANDS}
_OVERALL |= {key: key for key in ("precision", "recall", "f1", "miss_rate", "miss_rate_floor")}


def check_protocol(protocol: str) -> None:
    if protocol not in PROTOCOLS:
        raise UserError(f"There is no protocol '{protocol}'. {suggest(protocol, PROTOCOLS)}")


@dataclass(frozen=True)
class Evaluation:
    images: Sequence[LabelledImage]
    classes: Sequence[str]
    truth: Boxes
    found: Boxes
    outcome: np.ndarray  # see match_coco
    pr_curves: dict[str, np.ndarray]  # precision at IoU 0.5 over curves.RECALL_POINTS
    metrics: dict[str, Any]
    uncapped: Boxes | None = None  # if `found` is capped

    def confusion(self) -> np.ndarray:
        """Counts by true class (rows) and predicted class at the score threshold; the last of each is background."""
        found = self.found[self.found.scores >= self.metrics["score_threshold"]]
        unnamed = (replace(boxes, labels=np.zeros_like(boxes.labels)) for boxes in (self.truth, found))
        rows = PROTOCOLS[self.metrics["protocol"]][0](next(unnamed), next(unnamed), 1)[0]
        background = len(self.classes)
        matrix = np.zeros((background + 1, background + 1), np.int64)
        np.add.at(matrix, (self.truth.labels[rows[rows >= 0]], found.labels[rows >= 0]), 1)
        np.add.at(matrix, (background, found.labels[rows == FALSE_ALARM]), 1)
        missed = ~self.truth.ignored
        missed[rows[rows >= 0]] = False
        np.add.at(matrix, (self.truth.labels[missed], background), 1)
        return matrix


def _capped(found: Boxes, groups: np.ndarray, limit: int) -> Boxes:
    """The first `limit` detections of each group."""
    order = np.argsort(groups, kind="stable")
    rank = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return found[np.sort(order[rank < limit])]


def average_precisions(outcome: np.ndarray, objects: int, protocol: str) -> np.ndarray:
    """AP at each IoU threshold, from the outcomes of one class's detections, best first."""
    integrate = PROTOCOLS[protocol][1]
    return np.array([integrate(*curves.precision_recall(row[row != UNSCORED] >= 0, objects))[1] for row in outcome])


def _paper_ap_by_size(truth: Boxes, found: Boxes, outcome: np.ndarray, ranked: Sequence[np.ndarray]) -> np.ndarray:
    ap = np.full((len(SIZE_BANDS), len(ranked)), np.nan)
    for row, band in zip(ap, SIZE_BANDS.values(), strict=True):
        counted = truth.in_band(band) & ~truth.ignored
        # A hit belongs to its object's band, and a false alarm to its own.
        banded = np.where(np.where(outcome >= 0, counted[outcome.clip(0)], found.in_band(band)), outcome, UNSCORED)
        for label, objects in zip(*np.unique(truth.labels[counted], return_counts=True), strict=True):
            row[label] = average_precisions(banded[:, ranked[label]], objects, "paper").mean()
    return ap


def evaluate(
    images: Sequence[LabelledImage],
    classes: Sequence[str],
    detections: Sequence[Detections],
    protocol: str = "coco",
    max_detections: int | None = None,
    model_threshold: float | None = None,
) -> Evaluation:
    """Figures are fractions, averaged over the classes that have objects; the other classes' are None.

    The usual cap on detections is lifted where it would change the score, and `max_detections` is one that stays.
    Either way `cap` then has both scores, and the threshold is that of all detections. Without any objects there is no
    best F1, and false alarms are counted at `model_threshold`.
    """
    check_protocol(protocol)
    truth, found, limit = Boxes.of_labels(images), Boxes.of_detections(detections), max_detections or MAX_DETECTIONS
    whole = _evaluated(images, classes, truth, found, protocol, model_threshold)
    # COCO caps each class of an image, the paper's evaluator the image as a whole.
    kept = _capped(found, found.images * len(classes) + found.labels * (protocol == "coco"), limit)
    if len(kept) == len(found) or not whole.metrics["objects"]:
        return whole
    capped = _evaluated(images, classes, truth, kept, protocol, whole.metrics["score_threshold"], keeps_threshold=True)
    capped = replace(capped, uncapped=found)
    scores = [{key: each.metrics[key] for key in ("mAP", "mAP50")} for each in (capped, whole)]
    hides_counts = (found.scores >= whole.metrics["score_threshold"]).sum() > (
        kept.scores >= whole.metrics["score_threshold"]
    ).sum()
    if not hides_counts and all(abs(scores[0][key] - scores[1][key]) < NOTICEABLE for key in scores[0]):
        return capped
    chosen = capped if max_detections else whole
    cap = {"max_detections": limit, "applied": chosen is capped, "with": scores[0], "without": scores[1]}
    return replace(chosen, metrics=chosen.metrics | {"cap": cap})


def counted_at(evaluation: Evaluation, threshold: float, same_object_iou: float) -> dict[str, Any]:
    """What a survey gets: the figures of the rows that `detect` would write, of all classes together, at IoU 0.5."""
    found = evaluation.uncapped or evaluation.found
    found = found[found.scores > threshold]
    per_image = (found[found.rows_of(image)] for image in range(len(evaluation.images)))
    rows = [best_of_each_object(Detections(x.boxes, x.scores, x.labels), same_object_iou) for x in per_image]
    outcome = match_coco(evaluation.truth, Boxes.of_detections(rows), len(evaluation.classes))[0]
    hits, count, objects = int((outcome >= 0).sum()), int((outcome != UNSCORED).sum()), evaluation.metrics["objects"]
    return {
        "score_threshold": threshold,
        "detections": count,
        "precision": hits / count if count else None,
        "miss_rate": 1 - hits / objects if objects else None,
        "count_error": count / objects - 1 if objects else None,
    }


def _evaluated(
    images: Sequence[LabelledImage],
    classes: Sequence[str],
    truth: Boxes,
    found: Boxes,
    protocol: str,
    threshold: float | None,
    keeps_threshold: bool = False,
) -> Evaluation:
    match, integrate = PROTOCOLS[protocol]
    outcome = match(truth, found, len(classes))
    objects = np.bincount(truth.labels[~truth.ignored], minlength=len(classes))
    best_first = np.argsort(-found.scores, kind="stable")
    ranked = [best_first[found.labels[best_first] == label] for label in range(len(classes))]

    per_class: dict[str, dict[str, Any]] = {
        name: {"objects": int(count), **dict.fromkeys(_OVERALL)} for name, count in zip(classes, objects, strict=True)
    }
    pr_curves, by_score = {}, {}
    if objects.any():
        by_size = (
            coco_ap_by_size(truth, found, len(classes))
            if protocol == "coco"
            else _paper_ap_by_size(truth, found, outcome, ranked)
        )
    for label in np.flatnonzero(objects).tolist():
        name, rows = classes[label], ranked[label]
        ap = average_precisions(outcome[:, rows], objects[label], protocol)
        rows = rows[outcome[0, rows] != UNSCORED]
        hits = outcome[0, rows] >= 0
        precision, recall = curves.precision_recall(hits, objects[label])
        pr_curves[name] = integrate(precision, recall)[0]
        by_score[name] = curves.over_scores(found.scores[rows], precision, recall)
        figures = per_class[name]
        figures.update(AP=float(ap.mean()), AP50=float(ap[0]), AP75=float(ap[_AT_75]))
        figures["miss_rate_floor"] = float(1 - hits.sum() / objects[label])
        for band, value in zip(SIZE_BANDS, by_size[:, label].tolist(), strict=True):
            figures[f"AP_{band}"] = None if np.isnan(value) else value

    if by_score:
        point = curves.best_point(np.mean([values[2] for values in by_score.values()], axis=0))
        point = int(curves.SCORE_POINTS.searchsorted(threshold or 0)) if keeps_threshold else point
        threshold = float(curves.SCORE_POINTS[point])
        for name, values in by_score.items():
            at_precision, at_recall, f1 = values[:, point].tolist()
            if protocol == "coco" and not at_recall:  # the papers' evaluator calls a silent class perfectly precise
                at_precision = 0.0
            per_class[name].update(precision=at_precision, recall=at_recall, f1=f1, miss_rate=1 - at_recall)

    metrics: dict[str, Any] = {"protocol": protocol, "images": len(images), "objects": int(objects.sum())}
    for key, overall in _OVERALL.items():
        known = [figures[key] for figures in per_class.values() if figures[key] is not None]
        metrics[overall] = float(np.mean(known)) if known else None
    empty = np.bincount(truth.images[~truth.ignored], minlength=len(images)) == 0
    alarms = (outcome[0] == FALSE_ALARM) & empty[found.images] & (found.scores >= (threshold or 0))
    metrics["empty_images"] = int(empty.sum())
    metrics["false_alarms_per_empty_image"] = float(alarms.sum() / empty.sum()) if empty.any() else None
    metrics.update(score_threshold=threshold, per_class=per_class)
    return Evaluation(images, classes, truth, found, outcome, pr_curves, metrics)
