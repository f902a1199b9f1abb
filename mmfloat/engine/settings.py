"""Refusing settings that nothing would read, and values that cannot work, before a run starts."""

import inspect
import math
from collections.abc import Collection, Iterable
from typing import Any

from mmengine import Config
from mmyolo import registry

from mmfloat import upstream
from mmfloat.engine.run_data import READING_KEYS, SPLITTING_KEYS
from mmfloat.errors import UserError, suggest
from mmfloat.ops.placement import SIZE_STEP

# Per section, the registries in which the `type`s inside it are found.
_REGISTRIES = {
    "model": (registry.MODELS, registry.TASK_UTILS),
    "train_dataloader": (registry.DATASETS, registry.DATA_SAMPLERS),
    "val_dataloader": (registry.DATASETS,),
    "val_evaluator": (registry.METRICS,),
    "train_cfg": (registry.LOOPS,),
    "optim_wrapper": (registry.OPTIM_WRAPPERS, registry.OPTIMIZERS),
    "default_hooks": (registry.HOOKS,),
    "custom_hooks": (registry.HOOKS,),
}
# The keys of the dicts that have no `type` whose constructor would name them.
_PLAIN_KEYS: dict[str, Collection[str]] = {
    "data": (*READING_KEYS, *SPLITTING_KEYS),
    "randomness": ("seed", "deterministic"),
    "train_dataloader": ("dataset", "sampler", "batch_size", "num_workers", "cache_on_device"),
    "val_dataloader": ("dataset", "num_workers"),
    "model.train_cfg": ("assigner", "initial_assigner", "initial_epoch"),
    "model.test_cfg": ("score_thr", "iou_threshold", "max_per_img", "vote_iou"),
}
SECTIONS = {
    *_REGISTRIES,
    *("data", "img_scale", "tile_scale", "num_classes", "randomness", "component_defaults"),
    *("custom_imports", "default_scope", "runner_type", "work_dir", "resume", "load_from", "launcher"),
    *("find_unused_parameters", "log_level", "visualizer"),
}
# What the runner works out and passes to components itself.
_DERIVED = {
    "data",
    "img_scale",
    "tiling",
    "frames",
    "seed",
    "runner",
    "dataloader",
    "model",
    "params",
    "batch_size",
    "updates",
}
_DERIVED_FOR_SAMPLERS = {"max_epochs"}
# Dicts that mmcv and mmengine interpret by rules of their own, or whose keys are the user's.
_OPAQUE = ("norm_cfg", "act_cfg", "init_cfg", "rename")
# The kind of number that a setting must be, and its least and greatest values.
_NUMBERS: dict[str, tuple[type, float, float]] = {
    "img_scale": (int, 2 * SIZE_STEP, 8192),
    "num_classes": (int, 1, math.inf),
    "randomness.seed": (int, 0, 2**32 - 1),
    "train_cfg.max_epochs": (int, 1, math.inf),
    "tile_scale": (float, 0.01, 4),
    "train_cfg.minutes": (float, 0.01, 10**6),
    "train_dataloader.sampler.crop_size": (int, 8, math.inf),
    "train_cfg.val_interval": (int, 1, math.inf),
    "train_dataloader.batch_size": (int, 1, math.inf),
    "train_dataloader.num_workers": (int, 0, math.inf),
    "train_dataloader.sampler.crops_per_epoch": (int, 1, math.inf),
    "train_dataloader.sampler.grid": (int, 1, math.inf),
    "model.test_cfg.max_per_img": (int, 1, math.inf),
    "model.test_cfg.score_thr": (float, 0, 1),
    "model.test_cfg.iou_threshold": (float, 0, 1),
    "model.test_cfg.vote_iou": (float, 0, 1),
    "data.val_share": (float, 0, 1),
    "data.test_share": (float, 0, 1),
    "data.split_seed": (int, 0, math.inf),
}


def _refuse_unknown(keys: Iterable[str], known: Collection[str], where: str) -> None:
    for key in keys:
        if key not in known:
            raise UserError(f"'{where}{key}' matches no setting. {suggest(key, known)}")


def _check_component(settings: dict, name: Any, registries: tuple, where: str) -> None:
    found = (
        name if callable(name) else next(filter(None, (upstream.registered_class(r, name) for r in registries)), None)
    )
    if found is None:
        known = [key for each in registries for key in each.module_dict]
        raise UserError(f"'{where}type' is '{name}', which is not registered. {suggest(name, known)}")
    parameters = inspect.signature(found).parameters
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values()):
        _refuse_unknown(
            settings,
            {"type", *parameters} - _DERIVED - (_DERIVED_FOR_SAMPLERS if "frames" in parameters else set()),
            where,
        )


def _check_tree(settings: Any, registries: tuple, path: str) -> None:
    if isinstance(settings, dict):
        if path in _PLAIN_KEYS:
            _refuse_unknown(settings, _PLAIN_KEYS[path], f"{path}.")
        elif "type" in settings:
            _check_component(settings, settings["type"], registries, f"{path}.")
        elif path.startswith("default_hooks.") and path.count(".") == 1:
            raise UserError(f"'{path}' matches no hook. A new hook needs a 'type'.")
        children = [(key, value) for key, value in settings.items() if key not in _OPAQUE]
    else:
        children = list(enumerate(settings)) if isinstance(settings, list | tuple) else []
    for key, value in children:
        _check_tree(value, registries, f"{path}.{key}")


def check_settings(cfg: Config) -> None:
    _refuse_unknown(cfg, SECTIONS, "")
    for section in ("data", "randomness", *_REGISTRIES):
        _check_tree(cfg.get(section), _REGISTRIES.get(section, ()), section)
    for name, defaults in cfg.get("component_defaults", {}).items():
        _check_component(defaults, name, _REGISTRIES["model"], f"component_defaults.{name}.")

    for dotted, (kind, least, greatest) in _NUMBERS.items():
        value: Any = cfg
        for key in dotted.split("."):
            value = None if value is None else value.get(key)
        if value is not None and not (type(value) in (int, kind) and least <= value <= greatest):
            limits = f"at least {least}" + f" and at most {greatest}" * (greatest < math.inf)
            raise UserError(f"'{dotted}' must be a {'whole ' * (kind is int)}number of {limits}, not {value!r}.")
    if "max_detections" in cfg.val_evaluator:
        raise UserError(
            "Set 'model.test_cfg.max_per_img' instead of 'val_evaluator.max_detections': scoring follows it."
        )
    if cfg.img_scale % SIZE_STEP:
        raise UserError(f"The image size must be a multiple of {SIZE_STEP}, not {cfg.img_scale}.")
