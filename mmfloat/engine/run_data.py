"""The data that a config's run trains or is scored on."""

from pathlib import Path
from typing import Any

from mmengine import Config

from mmfloat.datasets.audit.training_splits import with_recorded_splits, with_training_splits
from mmfloat.datasets.formats.reading import read_data
from mmfloat.datasets.labels import LabelledData
from mmfloat.errors import UserError
from mmfloat.inference.model_info import ModelInfo

READING_KEYS = ("root", "format", "rename", "classes", "unlabelled")
SPLITTING_KEYS = ("val_share", "test_share", "split_seed", "group_by", "validate_on_test")


def _settings(cfg: Config, keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: cfg.data[key] for key in keys if key in cfg.data}


def data_for_training(cfg: Config) -> tuple[LabelledData, dict[str, list[str]]]:
    """The data, and the names of the images in any split that had to be made."""
    data = read_data(**_settings(cfg, READING_KEYS))
    used = cfg.train_dataloader.dataset.split, cfg.val_dataloader.dataset.split
    held_out: dict[str, list[str]] = {}
    if used == ("train", "val"):
        data, held_out = with_training_splits(data, **_settings(cfg, SPLITTING_KEYS))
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
    data = read_data(**_settings(cfg, READING_KEYS)).with_classes_of(info.classes, model_file)
    dataset = cfg.val_dataloader.dataset
    data = with_recorded_splits(data, info.held_out, dataset.split)
    if dataset.split == "val" and "val" not in data.splits:
        dataset.split = data.split_to_score(
            "test" if cfg.data.get("validate_on_test") and "test" in data.splits else None
        )
    return data
