"""From a network's dense predictions to a short list of boxes."""

from dataclasses import replace

import numpy as np

from mmfloat.ops.boxes import iou, sides
from mmfloat.ops.detections import Detections
from mmfloat.upstream.opencv import import_opencv

# Bounds the quadratic cost of NMS on an untrained network.
MAX_CANDIDATES = 30_000
FIRST_TRY_PER_DETECTION = 8
# A box votes only if it has this share of the winner's score, so that weaker ones need not be looked at.
VOTING_SHARE = 0.25
WINNERS_AT_ONCE = 32
# For boxes that come with no model to say.
SAME_OBJECT_IOU = 0.55


def candidates(boxes: np.ndarray, scores: np.ndarray, floor: float) -> Detections:
    """Of (P, 4) boxes with (P, classes) scores, those above `floor`, best first. A box may take several labels."""
    priors, labels = np.divmod(np.flatnonzero(scores > floor), scores.shape[1])
    order = np.argsort(-scores[priors, labels], kind="stable")[:MAX_CANDIDATES]
    priors, labels = priors[order], labels[order]
    return Detections(boxes[priors].astype(np.float64), scores[priors, labels].astype(np.float64), labels)


def suppress(found: Detections, iou_threshold: float, limit: int) -> Detections:
    """Class-wise NMS of detections that come best first."""
    if not len(found):
        return found
    # Moving classes apart lets one pass serve them all.
    corners = found.boxes[:, :2] + found.labels[:, None] * (np.ptp(found.boxes) + 1)
    rectangles = np.hstack([corners, sides(found.boxes)])
    # A box's fate depends only on better boxes, so the best few settle the result whenever enough of them survive.
    count = limit * FIRST_TRY_PER_DETECTION
    while True:
        kept = import_opencv().dnn.NMSBoxes(rectangles[:count], found.scores[:count], 0, iou_threshold)[:limit]
        if len(kept) == limit or count >= len(found):
            return found[np.asarray(kept, np.int64)]
        count *= 3


def best_of_each_object(found: Detections, iou_threshold: float) -> Detections:
    """NMS across classes, of detections that come best first. It also parts boxes that voting has pulled together."""
    if len(found) < 2:
        return found
    rectangles = np.hstack([found.boxes[:, :2], sides(found.boxes)])
    return found[np.sort(import_opencv().dnn.NMSBoxes(rectangles, np.arange(len(found), 0, -1.0), 0, iou_threshold))]


def voted(winners: Detections, voters: Detections, iou_threshold: float) -> Detections:
    """Box voting (Gidaris and Komodakis, 2015): each box becomes the mean, by score, of those that agree with it."""
    boxes = winners.boxes.copy()
    # Winners that lie side by side share the few voters near them, which keeps a crowded image cheap.
    order = np.argsort(boxes[:, 0])
    for start in range(0, len(order), WINNERS_AT_ONCE):
        group = winners[rows := order[start : start + WINNERS_AT_ONCE]]
        near = voters[(voters.boxes[:, 2] > group.boxes[:, 0].min()) & (voters.boxes[:, 0] < group.boxes[:, 2].max())]
        may_vote = (near.labels == group.labels[:, None]) & (near.scores >= VOTING_SHARE * group.scores[:, None])
        winner, voter = np.nonzero(
            may_vote & (near.boxes[:, 3] > group.boxes[:, 1:2]) & (near.boxes[:, 1] < group.boxes[:, 3:])
        )
        weights = np.zeros(may_vote.shape)
        weights[winner, voter] = near.scores[voter] * (iou(group.boxes[winner], near.boxes[voter]) > iou_threshold)
        totals = weights.sum(1, keepdims=True)
        boxes[rows] = np.divide(weights @ near.boxes, totals, out=group.boxes, where=totals > 0)
    return replace(winners, boxes=boxes)
