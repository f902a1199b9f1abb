"""Seeded splits that keep near-duplicates, and the user's own groups, on one side."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from mmfloat.datasets.audit.digests import content_keys
from mmfloat.datasets.audit.duplicates import merge_groups, near_duplicate_groups, signatures
from mmfloat.datasets.labels import LabelledData, LabelledImage
from mmfloat.errors import UserError

# Roboflow names the augmented copies of a photo alike up to this mark.
_ROBOFLOW_MARK = ".rf."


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
    origins = [
        os.path.basename(path).partition(_ROBOFLOW_MARK)[0] if _ROBOFLOW_MARK in path else path for path in paths
    ]
    return merge_groups(near_duplicate_groups(table), np.array(content_keys(paths)), np.array(origins))


def split_images(
    data: LabelledData, images: Sequence[LabelledImage], shares: Mapping[str, float], seed: int, group_by: str | None
) -> dict[str, list[LabelledImage]]:
    """'train', and a split for each of `shares`, as near to its share of the images as whole groups allow."""
    shares = {name: share for name, share in shares.items() if share}
    if not shares or min(shares.values()) < 0 or not sum(shares.values()) < 1:
        raise UserError(f"The shares {shares} must be above 0 and add up to less than 1, as in 0.2.")
    images = sorted(images, key=data.name_of)
    named = [np.array(_named_groups([data.name_of(image) for image in images], group_by))] if group_by else []
    table, problems = signatures([image.path for image in images])
    if problems:
        raise UserError(f"{problems[0]}.")
    groups = merge_groups(look_alike_groups(images, table), *named)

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
    return {
        name: [image for image, group in zip(images, groups, strict=True) if home[group] == name]
        for name in ("train", *shares)
    }


def resplit(data: LabelledData, shares: Mapping[str, float], seed: int, group_by: str | None) -> LabelledData:
    """All of the data's images, pooled and split anew."""
    images = list({image.path: image for image in data.images}.values())
    return replace(data, splits=split_images(data, images, shares, seed, group_by), category_names={})
