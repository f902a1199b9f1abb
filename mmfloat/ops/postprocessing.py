"""The one way from a network's outputs on an image's views to detections in that image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from mmfloat.ops.boxes import sides
from mmfloat.ops.detections import Detections
from mmfloat.ops.merging import SHAPING_SHARE, merge_tiles
from mmfloat.ops.nms import VOTING_SHARE, best_of_each_object, candidates, suppress, voted
from mmfloat.ops.views import Views

# Past `max_per_img`, a view still keeps up to so many boxes with this score, or a crowd would be cut short.
CROWD_SCORE, MAX_CROWD = 0.05, 5000
MAX_DETECTIONS = 100_000


@dataclass(frozen=True)
class Postprocessing:
    """A config's `model.test_cfg`. Scoring lets a box have several classes; counting needs `one_per_object`."""

    score_thr: float
    iou_threshold: float
    max_per_img: int
    vote_iou: float | None = None
    one_per_object: bool = False
    limit: int = MAX_DETECTIONS  # of a whole image

    @classmethod
    def from_test_cfg(cls, test_cfg: Mapping[str, Any]) -> Self:
        """MMYOLO keeps the IoU under `nms`, which counts here too."""
        iou_threshold = {**test_cfg, **(test_cfg.get("nms") or {})}["iou_threshold"]
        return cls(test_cfg["score_thr"], iou_threshold, test_cfg["max_per_img"], test_cfg.get("vote_iou"))

    def _view_threshold(self, views: Views) -> float:
        return self.score_thr * (SHAPING_SHARE if len(views) > 1 else 1)

    def floor(self, views: Views) -> float:
        """No score below this can change the result."""
        return self._view_threshold(views) * (VOTING_SHARE if self.vote_iou else 1)

    def in_view(self, boxes: np.ndarray, scores: np.ndarray, views: Views, index: int) -> Detections:
        """From one canvas's (P, 4) boxes and (P, classes) scores, in the scaled image's pixels."""
        voters = candidates(boxes, scores, self.floor(views))
        passed = voters[voters.scores > self._view_threshold(views)]
        found = suppress(passed, self.iou_threshold, self.max_per_img)
        if len(found) == self.max_per_img and found.scores[-1] > CROWD_SCORE:
            found = suppress(passed[passed.scores > CROWD_SCORE], self.iou_threshold, max(MAX_CROWD, len(found)))
        found = voted(found, voters, self.vote_iou) if self.vote_iou else found
        found = replace(found, boxes=views.placements[index].to_image(found.boxes))
        found = found[sides(found.boxes).min(1) > 0]
        return best_of_each_object(found, self.iou_threshold) if self.one_per_object else found

    def in_image(self, per_view: Sequence[Detections], views: Views) -> Detections:
        tiles = np.array([placement.source for placement in views.placements])
        found = merge_tiles(per_view, tiles, self.one_per_object) if len(views) > 1 else per_view[0]
        found = found[found.scores > self.score_thr][: self.limit]
        return replace(found, boxes=views.scaling.to_image(found.boxes))
