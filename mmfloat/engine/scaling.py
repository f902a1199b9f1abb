"""The scale at which a run shows each image, and what its model is to know of that."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmfloat.datasets.dataset import FloatDataset
from mmfloat.datasets.labels import LabelledData, LabelledImage
from mmfloat.engine.hardware import training_device
from mmfloat.evaluation.scoring import Evaluation
from mmfloat.geo.tags import ground_resolution
from mmfloat.inference.backends.pytorch import TorchBackend
from mmfloat.inference.model_info import ModelInfo
from mmfloat.inference.pipeline import Pipeline
from mmfloat.ops.boxes import area
from mmfloat.ops.detections import Detections
from mmfloat.ops.scales import Scales, Seen, size_key

AUTO = "auto"
SIZES_REMEMBERED, PHOTOS_MEASURED = 256, 16


def _key(image: LabelledImage) -> str:
    return size_key((image.width, image.height))


def long_sides_by_labels(data: LabelledData, img_scale: int, tile_scale: float | str | None) -> dict[str, int]:
    """By path. The images of one size in one set share a scale, in all splits. `tile_scale` is the config's."""
    groups = defaultdict(list)
    for image in data.images:
        groups[image.source.name, _key(image)].append(image)
    scales = Scales(img_scale, finest=1.0)
    long_sides: dict[str, int] = {}
    for images in groups.values():
        size_wh, areas = (images[0].width, images[0].height), np.concatenate([area(i.object_boxes) for i in images])
        # A set with a `scale` of its own states that from the input size.
        if not tile_scale or any(image.source.scale != 1 for image in images):
            side = img_scale
        elif not isinstance(tile_scale, str):
            side = max(round(max(size_wh) * tile_scale), img_scale) if max(size_wh) > img_scale else img_scale
        else:
            side = scales.for_labels(size_wh, float(np.median(areas)) ** 0.5) if len(areas) else 0
        long_sides |= dict.fromkeys((image.path for image in images), side)
    # Images without objects are shown as others of their size are.
    by_size = {_key(image): side for image in data.images if (side := long_sides[image.path])}
    return {
        i.path: long_sides[i.path] or by_size.get(_key(i)) or scales.unseen((i.width, i.height)).long_side
        for i in data.images
    }


def long_sides_as_detected(images: Sequence[LabelledImage], detector: Any, info: ModelInfo) -> dict[str, int]:
    pipeline = Pipeline.for_scoring(TorchBackend(detector, str(training_device())), info)
    frames = (chooser(frame) for chooser, members in pipeline.by_set(images) for frame in members)
    return {frame.name: frame.scale.long_side for frame in frames if frame.scale}


def describe_scales(images: Sequence[LabelledImage], long_sides: Mapping[str, int], img_scale: int) -> list[str]:
    others = Counter((i.width, i.height, long_sides[i.path]) for i in images if long_sides[i.path] != img_scale)
    return [
        f"{count} images of {width}x{height} are learnt and scored at scale {side / max(width, height):.2g}"
        f"{', in tiles' if side > img_scale else ''}; see --tile-scale, --no-tile."
        for (width, height, side), count in others.most_common(3)
    ]


def sizes_seen(evaluation: Evaluation, dataset: FloatDataset, object_metres: float | None) -> dict[str, Any]:
    """The `sizes` of `ModelInfo`. They are those of what the model finds, as detection will measure them."""
    images, found, threshold = evaluation.images, evaluation.found, evaluation.metrics["score_threshold"] or 0
    sides = np.array([dataset.long_sides[image.path] for image in images])
    factors = sides / [max(image.width, image.height) for image in images]
    shown = Detections(found.boxes * factors[found.images, None], found.scores, found.labels)
    if not (overall := Seen.of(shown, threshold)).weight:
        return {
            "learnt": {_key(image): [int(side), Scales.object_px] for image, side in zip(images, sides, strict=True)}
        }
    keys, learnt = np.array([_key(image) for image in images]), {}
    for key, _ in Counter(keys.tolist()).most_common(SIZES_REMEMBERED):
        seen = Seen.of(shown[keys[found.images] == key], threshold)
        learnt[key] = [int(sides[keys == key][0]), round((seen if seen.is_enough else overall).object_px, 1)]
    measured = np.unique(found.images[found.scores > threshold])[:PHOTOS_MEASURED]
    if not object_metres and (metres_per_px := ground_resolution([images[index].path for index in measured])):
        object_metres = round(overall.object_px / float(np.median(factors[measured])) * metres_per_px, 3)
    return {"object_px": round(overall.object_px, 1), "object_metres": object_metres, "learnt": learnt}
