"""Which detections found which objects, under each protocol."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from hotcoco import COCO, COCOeval

from mmfloat.datasets.labels import ANY_CLASS, LabelledImage
from mmfloat.ops.boxes import EPS, area, intersection, iou, sides
from mmfloat.ops.detections import Detections

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
# COCO's bands of box area, in the original's pixels.
SIZE_BANDS = {"small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
ANY_SIZE = (0, 1e10)

FALSE_ALARM = -1
UNSCORED = -2


@dataclass(frozen=True)
class Boxes:
    """The labelled boxes or the detections of a whole split, image by image."""

    images: np.ndarray
    boxes: np.ndarray
    labels: np.ndarray
    scores: np.ndarray  # of detections; zeros otherwise
    ignored: np.ndarray  # of labelled boxes

    @classmethod
    def of_labels(cls, images: Sequence[LabelledImage]) -> "Boxes":
        owners = np.repeat(np.arange(len(images)), [len(image.boxes) for image in images])
        boxes, labels, ignored = (
            np.concatenate([getattr(image, name) for image in images]) for name in ("boxes", "labels", "ignored")
        )
        return cls(owners, boxes, labels, np.zeros(len(owners)), ignored)

    @classmethod
    def of_detections(cls, detections: Sequence[Detections]) -> "Boxes":
        ranked = [found.best_first() for found in detections]
        owners = np.repeat(np.arange(len(ranked)), [len(found) for found in ranked])
        boxes, labels, scores = (
            np.concatenate([getattr(found, name) for found in ranked]) for name in ("boxes", "labels", "scores")
        )
        return cls(owners, boxes.astype(np.float64), labels, scores.astype(np.float64), np.zeros(len(owners), bool))

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: np.ndarray | slice) -> "Boxes":
        return Boxes(self.images[rows], self.boxes[rows], self.labels[rows], self.scores[rows], self.ignored[rows])

    def in_band(self, band: tuple[float, float]) -> np.ndarray:
        areas = area(self.boxes)
        return (areas >= band[0]) & (areas <= band[1])

    def rows_of(self, image: int) -> slice:
        return slice(*np.searchsorted(self.images, [image, image + 1]))


def _coco_evaluation(truth: Boxes, found: Boxes, num_classes: int, bands: Sequence[tuple[float, float]]) -> tuple:
    """hotcoco's evaluation, and the row of `truth` behind each of its annotations."""
    # COCO ignores per class, so a region of any class is given once for each.
    copies = np.where(truth.labels == ANY_CLASS, num_classes, 1)
    rows = np.repeat(np.arange(len(truth)), copies)
    copy_number = np.arange(len(rows)) - np.repeat(copies.cumsum() - copies, copies)
    truth = truth[rows]
    images = [{"id": int(index) + 1} for index in np.union1d(truth.images, found.images)]
    categories = [{"id": label + 1, "name": str(label)} for label in range(num_classes)]
    # Ids count from 1, since COCO takes a match with annotation 0 for none.
    labelled = COCO.from_arrays(
        images,
        categories,
        truth.images + 1,
        np.where(truth.labels == ANY_CLASS, copy_number, truth.labels) + 1,
        np.column_stack([truth.boxes[:, :2], sides(truth.boxes)]),
        ids=np.arange(1, len(rows) + 1),
        iscrowd=truth.ignored.astype(np.int64),
    )
    table = np.column_stack([found.images + 1, found.boxes[:, :2], sides(found.boxes), found.scores, found.labels + 1])
    evaluation = COCOeval(labelled, labelled.load_res(table), "bbox")
    evaluation.params.max_dets = [max(len(found), 1)]  # the caller has applied the cap
    evaluation.params.area_rng = [list(band) for band in bands]
    evaluation.params.area_rng_lbl = [str(band) for band in bands]
    evaluation.evaluate()
    return evaluation, rows


def match_coco(truth: Boxes, found: Boxes, num_classes: int) -> np.ndarray:
    """Per IoU threshold and detection: the row of `truth` that it found, FALSE_ALARM or UNSCORED.

    Best first, each detection takes the free object that it overlaps most.
    """
    outcome = np.full((len(IOU_THRESHOLDS), len(found)), FALSE_ALARM)
    if not len(found) or not len(truth):
        return outcome
    evaluation, rows = _coco_evaluation(truth, found, num_classes, [ANY_SIZE])
    row_of_id = np.concatenate([[FALSE_ALARM], np.where(truth.ignored[rows], UNSCORED, rows)])
    for result in evaluation.eval_imgs:
        if result and result["dtIds"] and result["gtIds"]:
            outcome[:, np.array(result["dtIds"]) - 1] = row_of_id[np.array(result["dtMatches"])]
    return outcome


def coco_ap_by_size(truth: Boxes, found: Boxes, num_classes: int) -> np.ndarray:
    """(bands, classes), with NaN where a class has no object in a band."""
    evaluation, _ = _coco_evaluation(truth, found, num_classes, list(SIZE_BANDS.values()))
    evaluation.accumulate()
    ap = evaluation.eval["precision"][..., 0].mean((0, 1)).T
    return np.where(ap < 0, np.nan, ap)


def match_paper(truth: Boxes, found: Boxes, num_classes: int) -> np.ndarray:
    """As `match_coco`, but each detection has one pick, and loses if a better detection made the same one."""
    outcome = np.full((len(IOU_THRESHOLDS), len(found)), FALSE_ALARM)
    for image in np.intersect1d(truth.images, found.images):
        truth_rows, found_rows = truth.rows_of(image), found.rows_of(image)
        labelled, detected = truth[truth_rows], found[found_rows]
        applies = (detected.labels[:, None] == labelled.labels) | (labelled.labels == ANY_CLASS)
        overlaps = iou(detected.boxes[:, None], labelled.boxes) * (applies & ~labelled.ignored)
        covered = intersection(detected.boxes[:, None], labelled.boxes) * (applies & labelled.ignored)
        covered = covered.max(1) / area(detected.boxes).clip(min=EPS)
        picks, best = overlaps.argmax(1), overlaps.max(1)
        for row, threshold in zip(outcome[:, found_rows], IOU_THRESHOLDS, strict=True):
            row[covered >= threshold] = UNSCORED
            (close,) = np.nonzero(best >= threshold)
            objects, first = np.unique(picks[close], return_index=True)
            row[close[first]] = objects + truth_rows.start
    return outcome
