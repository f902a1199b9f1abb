"""Seeded splits that keep near-duplicates, and the user's own groups, on one side."""

import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mmfloat.datasets.audit.digests import content_keys
from mmfloat.datasets.audit.duplicates import merge_groups, near_duplicate_groups, signatures
from mmfloat.datasets.labels import LabelledData, LabelledImage, Problem
from mmfloat.errors import UserError

# Roboflow names the augmented copies of a photo alike up to this mark.
_ROBOFLOW_MARK = ".rf."
# It makes no more of one photo, so more of a name are namesakes.
MAX_AUGMENTED = 50
# A split is far from its share if it misses it by this factor, and by more than rounding.
FAR_FROM_SHARE = 1.25


def _named_groups(names: Sequence[str], group_by: str) -> list[str]:
    if group_by == "folder":
        return [os.path.dirname(name) for name in names]
    try:
        pattern = re.compile(group_by)
    except re.error as error:
        raise UserError(f"--group-by '{group_by}' is neither 'folder' nor a regular expression ({error}).") from error
    groups = []
    for name in names:
        if not (found := pattern.search(name)):
            raise UserError(f"--group-by '{group_by}' matches nothing in '{name}'. It must match every image's path.")
        groups.append(repr(found.groups() or found[0]))
    return groups


def look_alike_groups(images: Sequence[LabelledImage], table: np.ndarray) -> np.ndarray:
    """A number for each image, shared by its copies and near-copies. `table` holds the images' signatures."""
    paths = [image.path for image in images]
    return merge_groups(near_duplicate_groups(paths, table), np.array(content_keys(paths)))


def _augmented_from(images: Sequence[LabelledImage]) -> np.ndarray:
    """Roboflow's cropped and tilted copies of a photo no longer look like it, but their names still do."""
    names = [
        os.path.basename(i.path).partition(_ROBOFLOW_MARK)[0] if _ROBOFLOW_MARK in i.path else i.path for i in images
    ]
    uses = Counter(names)
    return np.array([name if uses[name] <= MAX_AUGMENTED else i.path for name, i in zip(names, images, strict=True)])


def split_images(
    data: LabelledData, images: Sequence[LabelledImage], shares: Mapping[str, float], seed: int, group_by: str | None
) -> tuple[dict[str, list[LabelledImage]], list[Problem]]:
    """'train', and a split for each of `shares`, as near to its share of the images as whole groups allow."""
    shares = {name: share for name, share in shares.items() if share}
    if not shares or min(shares.values()) < 0 or not sum(shares.values()) < 1:
        raise UserError(f"The shares {shares} must be above 0 and add up to less than 1, as in 0.2.")
    images = sorted(images, key=data.name_of)
    named = [np.array(_named_groups([data.name_of(image) for image in images], group_by))] if group_by else []
    table, problems = signatures([image.path for image in images])
    if problems:
        raise UserError(f"{problems[0]}.")
    groups = merge_groups(look_alike_groups(images, table), _augmented_from(images), *named)

    sizes = np.bincount(groups)
    objects = np.zeros((len(sizes), len(data.classes)), np.int64)
    for group, image in zip(groups, images, strict=True):
        np.add.at(objects[group], image.object_labels, 1)
    home = np.full(len(sizes), "train", object)
    in_training = objects.sum(0)
    order = np.random.default_rng(seed).permutation(len(sizes))

    def can_leave(group: int, spared: int) -> bool:
        """Training keeps some of every class, or failing that (`spared` 0) some objects at all."""
        left = in_training - objects[group]
        is_enough = left.any() if objects.any() else (home == "train").sum() > 1
        return home[group] == "train" and is_enough and bool((left >= spared * (in_training > 0)).all())

    for name, share in shares.items():
        missing = share * len(images)
        # First one group with objects, so that the split can be scored: the first to fit, or else the smallest.
        scorable = [g for g in order if objects[g].any()] if objects.any() else order[:1]
        choices = ([g for g in scorable if can_leave(g, spared)] for spared in (1, 0))
        if not (able := next(filter(None, choices), None)):
            raise UserError(
                f"The {len(images)} images of {data.root} form {len(sizes)} groups of look-alikes or of --group-by, "
                f"too few with objects to make a '{name}' split. Add images, or choose finer groups."
            )
        first = min(able, key=lambda group: max(sizes[group], 1.5 * missing))
        for group in (first, *order):
            if home[group] == "train" and (group == first or (sizes[group] < 2 * missing and can_leave(group, 1))):
                home[group], missing, in_training = name, missing - sizes[group], in_training - objects[group]
    splits = {
        name: [image for image, group in zip(images, groups, strict=True) if home[group] == name]
        for name in ("train", *shares)
    }
    largest = [image for image, group in zip(images, groups, strict=True) if group == sizes.argmax()]
    cause = "training must keep some objects of every class"
    if largest[1:]:
        cause = (
            f"{'--group-by' if group_by else 'copies'} must stay on one side: the {len(images)} images form "
            f"{len(sizes)} groups, and the largest has {len(largest)}, such as {data.name_of(largest[0])}"
        )
    for name, share in shares.items():
        got, wanted = len(splits[name]), share * len(images)
        if abs(got - wanted) > 1 and max(got / wanted, wanted / got) > FAR_FROM_SHARE:
            message = f"'{name}' has {got / len(images):.0%} of the images instead of {share:.0%}, since {cause}"
            problems.append(Problem("warning", "far_from_share", str(data.root), message))
    return splits, problems


def resplit(data: LabelledData, shares: Mapping[str, float], seed: int, group_by: str | None) -> LabelledData:
    """All of the data's images, pooled and split anew."""
    images = list({image.path: image for image in data.images}.values())
    splits, problems = split_images(data, images, shares, seed, group_by)
    return replace(data, splits=splits, problems=data.problems + problems, category_names={})
