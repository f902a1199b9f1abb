"""A mixture's figures, together and for each of its sets."""

from collections.abc import Sequence
from dataclasses import replace

from mmfloat.datasets.labels import LabelledImage
from mmfloat.evaluation.scoring import Evaluation, evaluate
from mmfloat.ops.detections import Detections

_KEPT = ("images", "objects", "mAP", "mAP50", "miss_rate_floor")


def evaluate_by_source(
    images: Sequence[LabelledImage],
    classes: Sequence[str],
    detections: Sequence[Detections],
    protocol: str,
    max_detections: int | None,
    model_threshold: float | None,
) -> Evaluation:
    """As `evaluate`, with `per_source` if there are several. Each one's `detections` are at the common threshold.

    Loose boxes would count a good box as a miss and a false alarm, so they are left out of the common figures.
    """

    def scored(rows: Sequence[int]) -> Evaluation:
        chosen = [images[row] for row in rows], classes, [detections[row] for row in rows]
        return evaluate(*chosen, protocol, max_detections, model_threshold)

    tight = [row for row, image in enumerate(images) if not image.source.loose_boxes]
    together = scored(tight if any(len(images[row].labels) for row in tight) else range(len(images)))
    names = dict.fromkeys(image.source.name for image in images)
    if len(names) == 1:
        return together
    per_source, threshold = {}, together.metrics["score_threshold"] or 0
    for name in names:
        rows = [row for row, image in enumerate(images) if image.source.name == name]
        figures = scored(rows).metrics
        count = sum(int((detections[row].scores >= threshold).sum()) for row in rows)
        per_source[name] = {key: figures[key] for key in _KEPT} | {"detections": count}
    return replace(together, metrics=together.metrics | {"per_source": per_source})
