"""Loading a config so that every setting in it, and every override, either takes effect or is refused."""

import ast
import importlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config, ConfigDict

from mmfloat import upstream
from mmfloat.engine.settings import SECTIONS, check_settings
from mmfloat.errors import UserError, suggest
from mmfloat.models.build import components, with_classes
from mmfloat.upstream import CONFIG_ROOT

RECIPES = (CONFIG_ROOT / "_base_" / "recipes").resolve()
# MMYOLO's habitual variables, which do nothing in its child configs, and the one setting that each stands for.
SHORTHANDS = {
    "max_epochs": "train_cfg.max_epochs",
    "batch_size": "train_dataloader.batch_size",
    "train_batch_size_per_gpu": "train_dataloader.batch_size",
    "data_root": "data.root",
}


def shipped_configs() -> dict[str, Path]:
    paths = (path.relative_to(CONFIG_ROOT) for path in sorted(CONFIG_ROOT.rglob("*.py")))
    return {path.with_suffix("").as_posix(): CONFIG_ROOT / path for path in paths if path.parts[0] != "_base_"}


def find_config(name: str | Path) -> Path:
    """A path, or the name of a shipped config."""
    if Path(name).is_file():
        return Path(name)
    shipped, key = shipped_configs(), str(name).removeprefix("configs/").removesuffix(".py")
    if key not in shipped:
        raise UserError(f"'{name}' is neither a config file nor a shipped config. {suggest(key, shipped)}")
    return shipped[key]


def _assign(settings: Any, dotted: str, value: Any, create: bool = False) -> None:
    *parents, last = dotted.split(".")
    try:
        for key in parents:
            if isinstance(settings, list):
                settings = settings[int(key)]
            elif create:
                settings = settings.setdefault(key, ConfigDict())
            elif key not in settings:
                raise UserError(f"The override '{dotted}' matches no setting. {suggest(key, settings)}")
            else:
                settings = settings[key]
        settings[int(last) if isinstance(settings, list) else last] = value
    except (IndexError, TypeError, ValueError) as error:
        raise UserError(f"The override '{dotted}' matches no setting.") from error


def _variables(path: Path) -> tuple[set[str], set[str], set[str]]:
    """The names that a config file assigns, those that it reads, and those that it reads from its bases."""
    nodes = list(ast.walk(ast.parse(path.read_bytes()))) if path.suffix == ".py" else []
    assigned, read = (
        {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, kind)}
        for kind in (ast.Store, ast.Load)
    )
    return assigned, read, {node.attr for node in nodes if isinstance(node, ast.Attribute)}


def custom_modules(cfg: Config) -> list[str]:
    names = (cfg.get("custom_imports") or {}).get("imports", [])
    return [names] if isinstance(names, str) else list(names)


def _find_recipe(name: str) -> Path:
    shipped = {path.stem: path for path in RECIPES.glob("*.py")}
    if not Path(name).is_file() and name not in shipped:
        raise UserError(f"'{name}' is neither a recipe file nor a shipped recipe. {suggest(name, shipped)}")
    return Path(name).resolve() if Path(name).is_file() else shipped[name]


def _import_custom_modules(cfg: Config, path: Path) -> None:
    """A user's modules may lie beside the config or in the current folder."""
    for name in custom_modules(cfg):
        if not name.startswith("mmfloat."):
            sys.path += [folder for folder in (str(path.resolve().parent), os.getcwd()) if folder not in sys.path]
            importlib.invalidate_caches()
        importlib.import_module(name)


def _read(path: Path, recipe: str | None = None) -> Config:
    helper_names: set[str] = set()
    unread: set[str] = set()
    unused_recipe = [_find_recipe(recipe)] if recipe else []

    def redirect(file: Path) -> Path:
        return unused_recipe.pop() if unused_recipe and file.parent == RECIPES else file

    def visit(file: Path, settings: dict) -> None:
        assigned, read, inherited = _variables(file)
        helper_names.update(read, inherited)
        # Reassigning a base's variable changes nothing that the base worked out from it.
        unread.difference_update(inherited)
        unread.update(assigned - read)
        for shorthand in SHORTHANDS.keys() & assigned if "runner_type" in settings else ():
            _assign(settings, SHORTHANDS[shorthand], settings.pop(shorthand), create=True)

    try:
        with upstream.visiting_config_files(redirect, visit):
            cfg = Config.fromfile(path, import_custom_modules=False, lazy_import=False)
        _import_custom_modules(cfg, path)
    except UserError:
        raise
    except Exception as error:  # a config is the user's own code
        raise UserError(f"{path} cannot be loaded: {type(error).__name__}: {error.__cause__ or error}") from error
    if unused_recipe:
        raise UserError(f"{path} inherits from no shipped recipe, so --recipe has nothing to replace.")
    # Variables that the files only use to work out settings are not settings.
    for name in (helper_names & cfg.keys()) - SECTIONS - unread:
        cfg.pop(name)
    return cfg


def load_model_settings(name: str | Path) -> dict:
    """The model of any config, MMYOLO's own included."""
    path = find_config(name)
    cfg = _read(path)
    if cfg.get("runner_type") == "FloatRunner":
        cfg = _finish(cfg, path)
    elif "model" not in cfg:
        raise UserError(f"{path} has no 'model'.")
    return with_classes(cfg.model, cfg.num_classes) if cfg.get("num_classes") else cfg.model


def load_config(name: str | Path, overrides: Mapping[str, Any] | None = None, recipe: str | None = None) -> Config:
    """`overrides` maps dotted names to values, as --cfg-options does. `recipe` replaces the inherited recipe."""
    path = find_config(name)
    cfg = _read(path, recipe)
    if cfg.get("runner_type") != "FloatRunner" or not {"model", "data", "img_scale"} <= cfg.keys():
        raise UserError(
            f"{path} is not a complete mmfloat config. Start it from one, as in _base_ = 'mmfloat::mmfloat_n.py'."
        )
    for dotted, value in (overrides or {}).items():
        _assign(cfg, SHORTHANDS.get(dotted, dotted), value)
    return _finish(cfg, path)


def _finish(cfg: Config, path: Path) -> Config:
    # MMYOLO's habit is a (width, height) pair. Frames keep their shape here, so only the long side matters.
    if isinstance(cfg.get("img_scale"), tuple | list):
        cfg.img_scale = max(cfg.img_scale)
    try:
        check_settings(cfg)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    defaults = cfg.pop("component_defaults", {})
    for component in components(cfg.model):
        for key, value in defaults.get(component["type"], {}).items():
            component.setdefault(key, value)
    cfg.setdefault("work_dir", str(Path("work_dirs", path.stem)))
    return cfg
