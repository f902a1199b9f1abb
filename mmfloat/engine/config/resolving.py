"""From a config as mmengine loads it to the settings of a run. The runner does this, however it got the config."""

import copy
import re
from collections.abc import Iterator
from pathlib import Path

from mmengine import Config

from mmfloat.engine.config.checking import SECTIONS, check_settings
from mmfloat.engine.config.dotted import assign, lookup
from mmfloat.errors import UserError
from mmfloat.models.build import components
from mmfloat.upstream.configs import bases_of

# MMYOLO's habitual variables, which do nothing in its child configs, and the one setting that each stands for.
SHORT_NAMES = {
    "max_epochs": "train_cfg.max_epochs",
    "batch_size": "train_dataloader.batch_size",
    "train_batch_size_per_gpu": "train_dataloader.batch_size",
    "data_root": "data.root",
}


def is_own_config(cfg: Config) -> bool:
    return cfg.get("runner_type", "FloatRunner" if "data" in cfg else None) == "FloatRunner"


def _ancestry(path: Path) -> Iterator[Config]:
    """Each base before the files that inherit from it."""
    for base in bases_of(path):
        yield from _ancestry(base)
    yield Config.fromfile(path, import_custom_modules=False, lazy_import=False)


def _is_overruled(cfg: Config, short: str, setting: str) -> bool:
    """Whether the setting itself was changed after its short name got its value."""
    if cfg[short] == lookup(cfg, setting) or not (cfg.filename and Path(cfg.filename).is_file()):
        return False
    origin = next((each for each in _ancestry(Path(cfg.filename)) if each.get(short) == cfg[short]), cfg)
    if lookup(origin, setting) is None:
        raise UserError(f"'{short}' matches no setting in {origin.filename}, which inherits none. Set it in its child.")
    return lookup(origin, setting) != lookup(cfg, setting)


def _translate_stock_spellings(cfg: Config) -> None:
    """Lines that every MMYOLO config has, and that mean what mmfloat does anyway."""
    if lookup(cfg, "train_cfg.type") == "EpochBasedTrainLoop":
        cfg.train_cfg.type = "FloatTrainLoop"
    for name, loop in (("val_cfg", "ValLoop"), ("test_cfg", "TestLoop")):
        if cfg.get(name) in ({}, {"type": loop}):
            cfg.pop(name)
    if isinstance(checkpoint := lookup(cfg, "default_hooks.checkpoint"), dict):
        checkpoint.setdefault("type", "CheckpointHook")
    if nms := lookup(cfg, "model.test_cfg.nms"):
        if nms.keys() - {"type", "iou_threshold"} or nms.get("type", "nms") != "nms":
            raise UserError(f"'model.test_cfg.nms' takes only type='nms' and an iou_threshold, not {dict(nms)}.")
        cfg.model.test_cfg.update({key: value for key, value in cfg.model.test_cfg.pop("nms").items() if key != "type"})


def expand_short_names(cfg: Config) -> None:
    given = [short for short in SHORT_NAMES if short in cfg]
    for short in [short for short in given if not _is_overruled(cfg, short, SHORT_NAMES[short])]:
        assign(cfg, SHORT_NAMES[short], cfg[short])
    for short in given:
        cfg.pop(short)
    _translate_stock_spellings(cfg)


def drop_helpers(cfg: Config) -> None:
    """Variables that the files only use to work out settings. One that is set after its last use would do nothing."""
    code = re.sub(r"#.*", "", cfg.text or "")
    for name in cfg.keys() - SECTIONS:
        mentions = re.findall(rf"^({re.escape(name)}\s*=)|\b{re.escape(name)}\b(?!\s*=[^=])", code, re.MULTILINE)
        if mentions and not mentions[-1]:
            cfg.pop(name)


def resolved(cfg: Config) -> Config:
    """A checked copy in which every setting has one name. Resolving it again changes nothing."""
    cfg, source = copy.deepcopy(cfg), cfg.filename or "The config"
    if not {"model", "data", "img_scale", "train_dataloader"} <= cfg.keys():
        raise UserError(
            f"{source} is not a complete mmfloat config. Start it from one, as in _base_ = 'mmfloat::mmfloat_n.py'."
        )
    try:
        expand_short_names(cfg)
        drop_helpers(cfg)
        # MMYOLO's habit is a (width, height) pair. Frames keep their shape here, so only the long side matters.
        if isinstance(cfg.img_scale, tuple | list):
            cfg.img_scale = max(cfg.img_scale)
        check_settings(cfg)
    except UserError as error:
        raise UserError(f"{source}: {error}") from error
    defaults = cfg.pop("component_defaults", {})
    for component in components(cfg.model):
        for key, value in defaults.get(component["type"], {}).items():
            component.setdefault(key, value)
    cfg.runner_type = "FloatRunner"
    cfg.setdefault("work_dir", str(Path("work_dirs", Path(cfg.filename or "run").stem)))
    return cfg
