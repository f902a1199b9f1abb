"""The training and validation splits of any data, such that no image is in both."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import replace

from mmfloat.datasets.audit.digests import content_keys
from mmfloat.datasets.labels import LabelledData, Problem
from mmfloat.errors import UserError

# By split, the names of the images that a run took out of training.
HeldOut = dict[str, list[str]]


def _pool(data: LabelledData) -> str:
    """The split that training draws on."""
    for name in ("train", "trainval", *(data.splits if len(data.splits) == 1 else ())):
        if name in data.splits:
            return name
    others = [name for name in data.splits if name not in ("val", "test")]
    if len(others) != 1:
        raise UserError(
            f"{data.root} has the splits {', '.join(data.splits)}, but none to train on. Name one 'train', "
            "or give one label file with --data."
        )
    return others[0]


def with_recorded_splits(data: LabelledData, records: Sequence[HeldOut], wanted: str | None = None) -> LabelledData:
    """With the splits that a run made, if this is one of the sets that it made them from.

    Data that is only partly recognised may hold the run's training images, so it needs a `wanted` split.
    """
    if "val" in data.splits and len(data.splits) > 1:
        return data
    for held_out, (pool, images) in itertools.product(filter(None, records), data.splits.items()):
        home = {name: split for split, names in held_out.items() for name in names}
        if home.keys() <= set(map(data.name_of, images)):
            made = {
                split: [i for i in images if home.get(data.name_of(i), "train") == split]
                for split in ("train", *held_out)
            }
            return replace(data, splits={name: rest for name, rest in data.splits.items() if name != pool} | made)
    if wanted in (None, "val") and len(data.splits) == 1 and not data.splits.keys() & {"val", "test"}:
        names = {os.path.basename(name) for record in records for split in record.values() for name in split}
        if shared := [image.path for image in data.images if os.path.basename(image.path) in names]:
            raise UserError(
                f"{shared[0]} has the name of an image that the model's training held out, but {data.root} is not laid "
                "out as that data was, so its training images cannot be left out. Give the data as it was, or score "
                f"every image with '--split {next(iter(data.splits))}'."
            )
    return data


def _without_validation_images(data: LabelledData) -> LabelledData:
    train, val = data.splits["train"], data.splits["val"]
    keys = content_keys([image.path for image in train + val])
    in_val = dict(zip(keys[len(train) :], val, strict=True))
    kept = [image for image, key in zip(train, keys, strict=False) if key not in in_val]
    if not kept:
        message = "'train' and 'val' are the same images, so the scores will say nothing about new ones"
        return replace(data, problems=[*data.problems, Problem("warning", "train_is_val", str(data.root), message)])
    dropped = [
        Problem(
            "warning", "in_validation", image.path, f"it was dropped from training: 'val' has it as {in_val[key].path}"
        )
        for image, key in zip(train, keys, strict=False)
        if key in in_val
    ]
    return replace(data, splits=data.splits | {"train": kept}, problems=data.problems + dropped)


def with_training_splits(
    data: LabelledData,
    val_share: float = 0.2,
    test_share: float = 0.0,
    split_seed: int = 0,
    group_by: str | None = None,
    validate_on_test: bool = False,
) -> tuple[LabelledData, HeldOut]:
    """Data with 'train' and 'val', and the names of the images in any split that had to be made for that."""
    pool = _pool(data)
    splits = {"train" if name == pool else name: images for name, images in data.splits.items()}
    if validate_on_test and "val" not in splits and "test" in splits:
        splits["val"] = splits["test"]
    if "val" in splits:
        return _without_validation_images(replace(data, splits=splits)), {}

    from mmfloat.datasets.audit.splitting import split_images

    shares = {"val": val_share} | ({} if "test" in splits else {"test": test_share})
    made, problems = split_images(data, splits["train"], shares, split_seed, group_by)
    held_out = {name: [data.name_of(image) for image in images] for name, images in made.items() if name != "train"}
    return replace(data, splits=splits | made, problems=data.problems + problems), held_out
