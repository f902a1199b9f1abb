"""The data that a config's run trains or is scored on: one set, or a mixture."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmengine import Config

from mmfloat.datasets.audit.training_splits import HeldOut, with_recorded_splits, with_training_splits
from mmfloat.datasets.formats.reading import check_class_choice, read_data, with_chosen_classes
from mmfloat.datasets.labels import LabelledData, Source
from mmfloat.datasets.mixture import from_source, mixed, read_negatives
from mmfloat.errors import UserError
from mmfloat.inference.model_info import ModelInfo

READING_KEYS = ("root", "format", "rename", "classes", "unlabelled")
SPLITTING_KEYS = ("val_share", "test_share", "split_seed", "group_by", "validate_on_test")
MIXING_KEYS = ("weight", "scale", "loose_boxes")
# What another set takes from the first unless it has its own.
_SHARED_KEYS = ("unlabelled", "split_seed", "group_by")
MAX_SCALE = 4


def _only(settings: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: settings[key] for key in keys if key in settings}


def listed_sets(data: Mapping[str, Any], key: str) -> list[dict[str, Any]]:
    """`data.others` or `data.negatives`, in which a path stands for a set with default settings."""
    entries = data.get(key) or []
    entries = entries if isinstance(entries, list | tuple) else [entries]
    return [dict(each) if isinstance(each, Mapping) else {"root": each} for each in entries]


def _read_labelled(data: Mapping[str, Any]) -> list[tuple[LabelledData, dict[str, Any]]]:
    """Each labelled set with its settings. The first one's choice of classes holds for all, after their own."""
    others = [_only(data, _SHARED_KEYS) | each for each in listed_sets(data, "others")]
    if not others:
        return [(read_data(**_only(data, READING_KEYS)), dict(data))]
    first = {key: value for key, value in data.items() if key not in ("rename", "classes")}
    sets = [(read_data(**_only(each, READING_KEYS)), each) for each in (first, *others)]
    rename, classes = data.get("rename") or {}, data.get("classes") or ()
    check_class_choice([name for part, _ in sets for name in part.classes], rename, classes, "The data")
    return [(with_chosen_classes(part, rename, classes), settings) for part, settings in sets]


def _as_source(part: LabelledData, settings: Mapping[str, Any], name: str) -> LabelledData:
    weight, scales = settings.get("weight", 1), settings.get("scale", 1)
    scales = list(scales) if isinstance(scales, list | tuple) else [scales]
    are_numbers = all(isinstance(each, int | float) and each > 0 for each in (weight, *scales))
    if not (scales and are_numbers and max(scales) <= MAX_SCALE):
        raise UserError(f"{part.root} needs a weight above 0 and scales up to {MAX_SCALE}, not {weight} and {scales}.")
    return from_source(part, Source(name, weight, loose_boxes=bool(settings.get("loose_boxes"))), scales)


def _names(parts: list[LabelledData]) -> list[str]:
    """Short, and different for each."""
    short = [part.root.name for part in parts]
    common = os.path.commonpath([part.root for part in parts])
    names = short if len(set(short)) == len(short) else [os.path.relpath(part.root, common) for part in parts]
    return [name if names.count(name) == 1 else f"{name} ({number})" for number, name in enumerate(names, 1)]


def _split(part: LabelledData, settings: Mapping[str, Any], is_first: bool) -> tuple[LabelledData, HeldOut]:
    if not is_first and (settings.get("val_share") == 0 or len(part.images) == 1):
        return replace(part, splits={"train": list({image.path: image for image in part.images}.values())}), {}
    return with_training_splits(part, **_only(settings, SPLITTING_KEYS))


def data_for_training(cfg: Config) -> tuple[LabelledData, list[HeldOut]]:
    """The data, and for each of its sets the names of the images in any split that had to be made."""
    sets = _read_labelled(cfg.data) + [
        (read_negatives(each["root"]), each) for each in listed_sets(cfg.data, "negatives")
    ]
    used = cfg.train_dataloader.dataset.split, cfg.val_dataloader.dataset.split
    if used != ("train", "val") and len(sets) > 1:
        raise UserError(f"A run on several sets uses their splits 'train' and 'val', not {used}.")
    parts, held_out = [], []
    for number, ((part, settings), name) in enumerate(zip(sets, _names([part for part, _ in sets]), strict=True)):
        part, made = _split(part, settings, not number) if used == ("train", "val") else (part, {})
        parts.append(_as_source(part, settings, name))
        held_out.append(made)
    data = mixed(parts)
    for split in used:
        if not any(data.object_counts(data.split(split)).values()):
            raise UserError(f"Split '{split}' of {data.root} has no labelled objects at all.")
    if cfg.get("num_classes") not in (None, len(data.classes)):
        raise UserError(
            f"num_classes is {cfg.num_classes}, but {data.root} has {len(data.classes)}: {', '.join(data.classes)}. "
            "Remove the setting, since classes come from the data."
        )
    return data, held_out


def data_for_scoring(cfg: Config, info: ModelInfo, model_file: Path) -> LabelledData:
    """Also sets the config's split to the one that stands for 'val' in this data."""
    dataset = cfg.val_dataloader.dataset
    if dataset.split == "val" and (cfg.data.get("others") or cfg.data.get("negatives")):
        data, held_out = data_for_training(cfg)
        if any(made and made not in info.all_held_out for made in held_out):
            raise UserError(f"{model_file} was not trained on this mixture. Score its sets singly, with --data.")
        return data.with_classes_of(info.classes, model_file)
    data = read_data(**_only(cfg.data, READING_KEYS)).with_classes_of(info.classes, model_file)
    data = with_recorded_splits(data, info.all_held_out, dataset.split)
    if dataset.split == "val" and "val" not in data.splits:
        dataset.split = data.split_to_score(
            "test" if cfg.data.get("validate_on_test") and "test" in data.splits else None
        )
    return data
