"""Several data sets, and photos without litter, as one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmfloat.datasets.audit.digests import content_keys
from mmfloat.datasets.labels import UNSPLIT, LabelledData, LabelledImage, Problem, Source
from mmfloat.media.images import read_header
from mmfloat.media.names import fold
from mmfloat.media.sources import find_photos


def read_negatives(folder: str | Path) -> LabelledData:
    """Every photo in a folder, as an image without objects."""
    nothing = np.zeros((0, 4)), np.zeros(0, np.int64), np.zeros(0, bool)
    images = [LabelledImage(path, *read_header(path).upright_wh, *nothing) for path in find_photos(folder, "negatives")]
    return LabelledData(Path(folder).absolute(), "no litter", (), {UNSPLIT: images}, declares_classes=False)


def from_source(data: LabelledData, source: Source, scales: Sequence[float]) -> LabelledData:
    """With each training image once at each scale."""
    copies = [replace(source, weight=source.weight / len(scales), scale=scale) for scale in scales]
    splits = {name: [replace(image, source=source) for image in images] for name, images in data.splits.items()}
    if "train" in splits:
        splits["train"] = [replace(image, source=copy) for copy in copies for image in data.splits["train"]]
    return replace(data, splits=splits)


def mixed(parts: Sequence[LabelledData]) -> LabelledData:
    """Classes are matched by name. No training image is a validation image of any part."""
    if len(parts) == 1:
        return parts[0]
    spellings: dict[str, str] = {}
    for name in (name for part in parts for name in part.classes):
        spellings.setdefault(fold(name), name)
    classes, numbers = list(spellings.values()), {key: number for number, key in enumerate(spellings)}
    parts = [part.relabelled(classes, [numbers[fold(name)] for name in part.classes]) for part in parts]
    train, val = ([image for part in parts for image in part.splits.get(name, ())] for name in ("train", "val"))

    keys = content_keys([image.path for image in val + train])
    in_val = dict(zip(keys, val, strict=False))
    kept, leaks = [], {}
    for image, key in zip(train, keys[len(val) :], strict=True):
        if key in in_val and in_val[key].source.name != image.source.name:
            message = f"it was dropped from training: another set validates on it, as {in_val[key].path}"
            leaks[image.path] = Problem("warning", "in_validation", image.path, message)
        else:
            kept.append(image)
    problems = [problem for part in parts for problem in part.problems] + list(leaks.values())
    return replace(parts[0], splits=parts[0].splits | {"train": kept, "val": val}, problems=problems)
