"""Everything that `mmfloat data check` finds out about a data set."""

import os
from collections import defaultdict
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from mmfloat.datasets.audit.duplicates import signatures
from mmfloat.datasets.audit.splitting import look_alike_groups
from mmfloat.datasets.labels import LabelledData, LabelledImage, Problem
from mmfloat.media.drawing import Panel, class_legend, draw_sheet, label_marks
from mmfloat.ops.boxes import area
from mmfloat.ops.placement import round_up

# Two cells of the finest level: below this, objects are seldom found.
TINY_PX = 8
PERCENTILES = (5, 25, 50, 75, 95)
SAMPLE_IMAGES = 6


def with_image_problems(data: LabelledData) -> LabelledData:
    """Adds what only decoding shows, damaged files and look-alikes, and what only the whole set shows."""
    homes, images = [name for name, members in data.splits.items() for _ in members], data.images
    root = str(data.root)
    problems: list[Problem] = []
    if images:
        table, problems = signatures([image.path for image in images])
        members: dict[int, list[int]] = defaultdict(list)
        for index, group in enumerate(look_alike_groups(images, table).tolist()):
            members[group].append(index)
        for first, *rest in members.values():
            for index in rest:
                kind = "duplicate_within_split" if homes[index] == homes[first] else "duplicate_across_splits"
                message = f"it is a duplicate or near-duplicate of {images[first].path}"
                if homes[index] != homes[first]:
                    message += f" (splits '{homes[index]}' and '{homes[first]}')"
                problems.append(Problem("warning", kind, images[index].path, message))

    counts = {name: data.object_counts(members) for name, members in data.splits.items()}
    for name in [name for name in counts if name in ("train", "val")] or counts:
        if not any(counts[name].values()) and not data.errors:
            problems.append(Problem("error", "no_objects", root, f"split '{name}' has no labelled objects at all"))
    for name, total in data.object_counts(images).items():
        if not total:
            problems.append(Problem("warning", "class_without_boxes", root, f"the class '{name}' has no boxes"))
        elif "train" in counts and not counts["train"][name]:
            problems.append(
                Problem("warning", "class_not_in_train", root, f"the class '{name}' has no boxes in 'train'")
            )
    return replace(data, problems=sorted(data.problems + problems, key=lambda problem: problem.severity))


def _box_sizes(images: list[LabelledImage], img_size: int) -> dict[str, Any] | None:
    """A box's size is the side of a square of its area."""
    shares = np.concatenate([[], *(np.sqrt(area(i.object_boxes)) / max(i.width, i.height) for i in images)])
    if not len(shares):
        return None
    tiny = float((shares * img_size < TINY_PX).mean())
    native = round_up(float(np.median([max(image.width, image.height) for image in images])))
    # The size at which nine boxes in ten are not tiny. Enlarging beyond the originals adds no detail.
    enough = min(round_up(TINY_PX / np.percentile(shares, 10)), native)
    if enough > img_size:
        advice = f"{tiny:.0%} of the boxes are under {TINY_PX} px at this size. Use --img-size {enough}."
    elif tiny > 0.1:
        advice = f"{tiny:.0%} of the boxes are under {TINY_PX} px, and the images hold no more detail."
    elif (smaller := max(min(2 * enough, native), 320)) < img_size:
        advice = f"This size is ample. --img-size {smaller} would be faster and should lose little."
    else:
        advice = "This size suits the boxes."
    percentiles = dict(zip(PERCENTILES, np.percentile(shares * img_size, PERCENTILES).round(1).tolist(), strict=True))
    return {"img_size": img_size, "percentiles": percentiles, "tiny_share": tiny, "advice": advice}


def _totals(data: LabelledData, images: list[LabelledImage]) -> dict[str, Any]:
    classes = data.object_counts(images)
    return {
        "images": len(images),
        "boxes": sum(classes.values()),
        "empty_images": sum(bool(image.ignored.all()) for image in images),
        "ignore_regions": sum(int(np.count_nonzero(image.ignored)) for image in images),
        "classes": classes,
    }


def report(data: LabelledData, img_size: int) -> dict[str, Any]:
    return {
        "format": data.format,
        **_totals(data, data.images),
        "splits": {name: _totals(data, images) for name, images in data.splits.items()},
        "box_sizes": _box_sizes(data.images, img_size),
        "problems": [asdict(problem) for problem in data.problems],
    }


def draw_samples(data: LabelledData, path: Path) -> bool:
    """Up to half are images whose orientation was assumed; the rest are spread over the data. False if none reads."""
    damaged = {problem.file for problem in data.errors}
    images = [image for image in data.images if image.path not in damaged]
    images = [image for image in images if len(image.boxes)] or images
    if not images:
        return False
    assumed = {problem.file for problem in data.problems if problem.kind == "orientation_undecided"}
    chosen = [image for image in images if image.path in assumed][: SAMPLE_IMAGES // 2]
    chosen += [images[index] for index in np.linspace(0, len(images) - 1, SAMPLE_IMAGES - len(chosen)).astype(int)]

    panels = [
        Panel(
            image.path,
            f"{os.path.basename(image.path)[-70:]}: {len(image.object_labels)} boxes",
            label_marks(image.object_boxes, image.object_labels, image.boxes[image.ignored], data.classes),
        )
        for image in {image.path: image for image in chosen}.values()
    ]
    draw_sheet(path, panels, class_legend(data.classes))
    return True
