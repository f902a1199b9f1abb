"""From a network's dense predictions to a short list of boxes."""

from torch import Tensor
from torchvision.ops import nms

# Bounds the quadratic cost of NMS on an untrained network.
MAX_CANDIDATES = 30_000
FIRST_TRY_PER_DETECTION = 8


def select_detections(
    boxes: Tensor, scores: Tensor, score_threshold: float, iou_threshold: float, limit: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Class-wise NMS of one image's (P, 4) boxes with (P, classes) scores. A box may take several labels.

    Returns boxes, scores and labels, best first.
    """
    priors, labels = (scores > score_threshold).nonzero(as_tuple=True)
    scores, order = scores[priors, labels].sort(descending=True, stable=True)
    order = order[:MAX_CANDIDATES]
    boxes, labels = boxes[priors[order]], labels[order]
    if not len(order):
        return boxes, scores, labels
    # Moving classes apart lets one pass serve them all; float64 keeps the moved corners exact.
    apart = boxes.double() + labels[:, None] * (boxes.max() - boxes.min() + 1).double()
    # A box's fate depends only on better boxes, so the best few settle the result whenever enough of them survive.
    count = limit * FIRST_TRY_PER_DETECTION
    while True:
        head = apart[:count]
        keep = nms(head, scores[: len(head)].double(), iou_threshold)[:limit]
        if len(keep) == limit or count >= len(apart):
            return boxes[keep], scores[keep], labels[keep]
        count *= 3
