"""Refusing settings that nothing would read, and values that cannot work, before a run starts.

A component's keys are compared with its constructor. What lies deeper is checked only inside mmfloat's own.
"""

import inspect
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from difflib import get_close_matches
from typing import Any

from mmengine import Config
from mmyolo import registry

from mmfloat.datasets.dataset import FloatDataset
from mmfloat.engine.config.dotted import lookup
from mmfloat.engine.mmdet_api import INFERENCE_SETTINGS
from mmfloat.engine.run_data import MIXING_KEYS, READING_KEYS, SPLITTING_KEYS, listed_sets
from mmfloat.engine.scaling import AUTO
from mmfloat.errors import UserError, suggest
from mmfloat.models.build import components
from mmfloat.models.preprocessor import PADDING_KEYS
from mmfloat.ops.placement import SIZE_STEP

# Per section, the registries in which the `type`s inside it are found.
_REGISTRIES = {
    "model": (registry.MODELS, registry.TASK_UTILS),
    "train_dataloader": (registry.DATASETS, registry.DATA_SAMPLERS, registry.TRANSFORMS),
    "val_dataloader": (registry.DATASETS,),
    "val_evaluator": (registry.METRICS,),
    "test_evaluator": (registry.METRICS,),
    "train_cfg": (registry.LOOPS,),
    "optim_wrapper": (registry.OPTIM_WRAPPERS, registry.OPTIMIZERS),
    "param_scheduler": (registry.PARAM_SCHEDULERS,),
    "default_hooks": (registry.HOOKS,),
    "custom_hooks": (registry.HOOKS,),
    "visualizer": (registry.VISUALIZERS,),
}
# The keys of the dicts whose constructor, if they have one, does not name them.
_PLAIN_KEYS: dict[str, Collection[str]] = {
    "data": (*READING_KEYS, *SPLITTING_KEYS, *MIXING_KEYS, "others", "negatives"),
    "randomness": ("seed", "deterministic"),
    "train_dataloader": ("dataset", "sampler", "batch_size", "num_workers", "cache_on_device"),
    "train_dataloader.dataset": ("type", "split", "pipeline"),
    "val_dataloader": ("dataset", "num_workers", "batch_size"),
    "val_dataloader.dataset": ("type", "split"),
    "test_dataloader": ("dataset", "num_workers", "batch_size"),
    "test_dataloader.dataset": ("type", "split", "pipeline"),
    "model.data_preprocessor": ("type", "mean", "std", "bgr_to_rgb", "batch_augments", *PADDING_KEYS),
    "model.train_cfg": ("assigner", "initial_assigner", "initial_epoch", "allowed_border", "pos_weight", "debug"),
    "model.test_cfg": ("score_thr", "iou_threshold", "max_per_img", "vote_iou"),
    "optim_wrapper.paramwise_cfg": (
        *("custom_keys", "bias_lr_mult", "dcn_offset_lr_mult", "bypass_duplicate"),
        *(f"{kind}_decay_mult" for kind in ("bias", "norm", "dwconv", "flat")),
    ),
}
SECTIONS = {
    *_REGISTRIES,
    *("data", "img_scale", "tile_scale", "num_classes", "randomness", "component_defaults", "test_dataloader"),
    *("custom_imports", "default_scope", "runner_type", "work_dir", "resume", "load_from", "launcher"),
    *("find_unused_parameters", "log_level", "log_processor", "env_cfg", "auto_scale_lr", "device", "object_metres"),
}
# By place, the arguments that the runner gives a component, and the keys that the runner itself reads there.
_GIVEN = {
    "train_dataloader.sampler": {"frames", "img_scale", "seed", "max_epochs"},
    "train_cfg": {"runner", "dataloader"},
    "optim_wrapper.optimizer": {"params", "updates", "num_classes"},
}
_READ_BY_RUNNER = {
    "optim_wrapper": {"constructor", "paramwise_cfg", "nominal_batch_size"},
    "optim_wrapper.optimizer": {"batch_size_per_gpu"},
    "default_hooks": {"priority"},
    "custom_hooks": {"priority"},
    "param_scheduler": {"convert_to_iter_based"},
}
# Dicts that mmcv and mmengine interpret by rules of their own, or whose keys are the user's.
_OPAQUE = ("norm_cfg", "act_cfg", "init_cfg", "rename", "clip_grad", "custom_keys")
# Settings that are easily looked for in the wrong place, and the right one.
_ELSEWHERE = {
    **dict.fromkeys(
        ("horizontal_flip", "vertical_flip", "hsv_gains", "transpose", "tint", "blur_share", "glare_share"),
        "Flips, colours, blur and glare are transforms in 'train_dataloader.dataset.pipeline'.",
    ),
    **dict.fromkeys(("ann_file", "data_prefix", "metainfo"), "Labels and classes are found under 'data.root'."),
    "max_grad_norm": "Use clip_grad=dict(max_norm=...).",
    "multi_label": "Scoring always keeps several labels for a box.",
    "num_classes": "It follows the data, so delete it.",
    "data_root": "Set 'data_root' at the top of the config, or give --data.",
    "max_epochs": "Set 'max_epochs' at the top of the config; every schedule follows it.",
    "base_lr": "Use 'optim_wrapper.optimizer.lr'.",
}
# The kind of number that a setting must be, and its least and greatest values.
_NUMBERS: dict[str, tuple[type, float, float]] = {
    "img_scale": (int, 2 * SIZE_STEP, 8192),
    "num_classes": (int, 1, math.inf),
    "randomness.seed": (int, 0, 2**32 - 1),
    "train_cfg.max_epochs": (int, 1, math.inf),
    "tile_scale": (float, 0.01, 4),
    "object_metres": (float, 0.001, 1000),
    "train_cfg.minutes": (float, 0.01, 10**6),
    "train_dataloader.sampler.crop_size": (int, 8, math.inf),
    "train_cfg.val_interval": (int, 1, math.inf),
    "train_dataloader.batch_size": (int, 1, math.inf),
    "train_dataloader.num_workers": (int, 0, math.inf),
    "train_dataloader.sampler.crops_per_epoch": (int, 1, math.inf),
    "train_dataloader.sampler.grid": (int, 1, math.inf),
    "train_dataloader.sampler.prob": (float, 0, 1),
    "train_dataloader.sampler.plain_epochs": (int, 0, math.inf),
    "model.test_cfg.max_per_img": (int, 1, math.inf),
    "model.test_cfg.score_thr": (float, 0, 1),
    "model.test_cfg.iou_threshold": (float, 0, 1),
    "model.test_cfg.vote_iou": (float, 0, 1),
    "data.val_share": (float, 0, 1),
    "data.test_share": (float, 0, 1),
    "data.split_seed": (int, 0, math.inf),
}


def _unknown(keys: Iterable[str], known: Collection[str], where: str) -> Iterator[str]:
    for key in keys:
        if key not in known:
            yield f"'{where}{key}' matches no setting. {_ELSEWHERE.get(key) or suggest(key, known)}"


def find_component(name: Any, registries: Sequence, where: str = "") -> Any:
    found = next(filter(None, (each.get(name) for each in registries)), None) if isinstance(name, str) else name
    if not callable(found):
        known = [key for each in registries for part in (each, each.root) for key in part.module_dict]
        known += [f"mmdet.{name}" for each in registries if each.get(f"mmdet.{name}")]
        nearest = "".join(f" Did you mean '{each}'?" for each in get_close_matches(str(name), known, n=1))
        raise UserError(
            f"'{where}type' is '{name}', which is not registered.{nearest} For a part of your own, name its module in "
            "custom_imports = dict(imports=[...])."
        )
    return found


def _unknown_arguments(settings: dict, component: Any, path: str) -> Iterator[str]:
    parameters = inspect.signature(component).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    section, _, rest = path.partition(".")
    place = section if section in ("default_hooks", "custom_hooks", "param_scheduler") and "." not in rest else path
    known = {"type", "_scope_", *parameters, *_READ_BY_RUNNER.get(place, ())} - _GIVEN.get(place, set())
    yield from _unknown(settings, known, f"{path}.")


def _unread_in(settings: Any, registries: tuple, path: str) -> Iterator[str]:
    if isinstance(settings, dict):
        if path in _PLAIN_KEYS:
            yield from _unknown(settings, _PLAIN_KEYS[path], f"{path}.")
        elif "_scope_" in settings:
            return
        elif "type" in settings:
            component = find_component(settings["type"], registries, f"{path}.")
            yield from _unknown_arguments(settings, component, path)
            is_own = component.__module__.startswith("mmfloat.") and not component.__module__.endswith(".albu")
            if not (is_own or path == "optim_wrapper"):
                return
        elif path.startswith("default_hooks.") and path.count(".") == 1:
            yield f"'{path}' matches no hook. A new hook needs a 'type'."
        known = _PLAIN_KEYS.get(path, settings)
        children = [(key, value) for key, value in settings.items() if key in known and key not in _OPAQUE]
    else:
        children = list(enumerate(settings)) if isinstance(settings, list | tuple) else []
    for key, value in children:
        yield from _unread_in(value, registries, f"{path}.{key}")


def _unread_settings(cfg: Config) -> Iterator[str]:
    yield from _unknown(cfg, SECTIONS, "")
    for section in ("data", "randomness", *_REGISTRIES):
        yield from _unread_in(cfg.get(section), _REGISTRIES.get(section, ()), section)
    yield from _unread_in(cfg.test_dataloader, (registry.TRANSFORMS,), "test_dataloader")
    for name, defaults in cfg.get("component_defaults", {}).items():
        yield from _unread_in({"type": name, **defaults}, _REGISTRIES["model"], f"component_defaults.{name}")


def _refuse_all(problems: Iterable[str]) -> None:
    """A config that was written for MMYOLO has several, and each try costs its author a start."""
    found: list[str] = []
    try:
        found.extend(problems)
    except UserError as error:
        found.append(str(error))
    if found:
        raise UserError("\n  ".join(found))


def _check_numbers(cfg: Config) -> None:
    for dotted, (kind, least, greatest) in _NUMBERS.items():
        value = lookup(cfg, dotted)
        if (dotted, value) == ("tile_scale", AUTO):
            continue
        if value is not None and not (type(value) in (int, kind) and least <= value <= greatest):
            limits = f"at least {least}" if greatest == math.inf else f"at least {least} and at most {greatest}"
            number = "whole number" if kind is int else "number"
            raise UserError(f"'{dotted}' must be a {number} of {limits}, not {value!r}.")
    if cfg.img_scale % SIZE_STEP:
        raise UserError(f"The image size must be a multiple of {SIZE_STEP}, not {cfg.img_scale}.")


def _check_loaders(cfg: Config) -> None:
    for name in ("train_dataloader", "val_dataloader", "test_dataloader"):
        dataset = find_component(cfg[name].dataset.type, [registry.DATASETS], f"{name}.dataset.")
        if not issubclass(dataset, FloatDataset):
            raise UserError(f"'{name}.dataset.type' stays 'FloatDataset', which reads any format under 'data.root'.")
        if name != "train_dataloader" and cfg[name].get("batch_size", 1) != 1:
            raise UserError(f"'{name}.batch_size' can only be 1, since padding to a common size would change scores.")
    if cfg.test_dataloader.dataset.pipeline != Config.fromfile(INFERENCE_SETTINGS).test_dataloader.dataset.pipeline:
        raise UserError("'test_dataloader.dataset.pipeline' cannot change scoring. Set 'img_scale' or 'tile_scale'.")


def _check_mixture(data: dict) -> None:
    keys = {
        "others": (*READING_KEYS, *SPLITTING_KEYS, *MIXING_KEYS),
        "negatives": ("root", "val_share", "weight", "scale"),
    }
    for name, known in keys.items():
        for number, settings in enumerate(listed_sets(data, name)):
            _refuse_all(_unknown(settings, known, f"data.{name}.{number}."))
            if "root" not in settings:
                raise UserError(f"'data.{name}.{number}' needs a 'root'.")


def check_settings(cfg: Config) -> None:
    _check_loaders(cfg)
    _refuse_all(_unread_settings(cfg))
    _check_numbers(cfg)
    _check_mixture(cfg.data)
    if any("max_detections" in each and each["type"] == "FloatMetric" for each in components(cfg.val_evaluator)):
        raise UserError("Set 'model.test_cfg.max_per_img' instead of 'max_detections': scoring follows it.")
    if isinstance(cfg.get("test_evaluator"), dict) and "type" not in cfg.test_evaluator:
        raise UserError("'test_evaluator' needs a 'type', such as 'mmdet.CocoMetric'.")
    if cfg.get("param_scheduler") and cfg.train_cfg.get("minutes"):
        raise UserError("A 'param_scheduler' cannot follow a run that is timed in minutes. Give its epochs instead.")
