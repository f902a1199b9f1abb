"""Finding and loading a config, mmfloat's or a stock one, as the commands do."""

import importlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmengine import Config

from mmfloat.engine.config.checking import SECTIONS
from mmfloat.engine.config.dotted import assign
from mmfloat.engine.config.resolving import SHORT_NAMES, drop_helpers, expand_short_names, is_own_config, resolved
from mmfloat.errors import UserError, suggest
from mmfloat.models.build import with_classes
from mmfloat.upstream.configs import CONFIG_ROOT, bases_of, config_path, swap_base

RECIPES = (CONFIG_ROOT / "_base_" / "recipes").resolve()


def shipped_configs() -> dict[str, Path]:
    paths = (path.relative_to(CONFIG_ROOT) for path in sorted(CONFIG_ROOT.rglob("*.py")))
    return {path.with_suffix("").as_posix(): CONFIG_ROOT / path for path in paths if "_base_" not in path.parts}


def find_config(name: str | Path) -> Path:
    """A path, the name of a shipped config, or one in a package, as in 'mmyolo::yolov8/....py'."""
    if (path := config_path(str(name))).is_file():
        return path
    shipped, key = shipped_configs(), str(name).removeprefix("configs/").removesuffix(".py")
    if key not in shipped:
        raise UserError(f"'{name}' is neither a config file nor a shipped config. {suggest(key, shipped)}")
    return shipped[key]


def custom_modules(cfg: Config) -> list[str]:
    names = (cfg.get("custom_imports") or {}).get("imports", [])
    return [names] if isinstance(names, str) else list(names)


def import_modules(names: Sequence[str], folder: Path = Path()) -> None:
    """Each is a file, or the name of a module, which may lie in `folder` or in the current one."""
    for given in names:
        name, place = (Path(given).stem, Path(given).parent) if given.endswith(".py") else (given, folder)
        if not name.startswith("mmfloat."):
            sys.path += [each for each in (str(place.resolve()), os.getcwd()) if each not in sys.path]
            importlib.invalidate_caches()
        try:
            importlib.import_module(name)
        except Exception as error:  # the user's own code
            raise UserError(f"The module '{given}' cannot be imported: {type(error).__name__}: {error}") from error


@contextmanager
def _with_recipe(name: str | None) -> Iterator[None]:
    """Meanwhile, a config that inherits from a shipped recipe inherits from this one."""
    if name is None:
        yield
        return
    shipped = {each.stem: each for each in RECIPES.glob("*.py")}
    if not Path(name).is_file() and name not in shipped:
        raise UserError(f"'{name}' is neither a recipe file nor a shipped recipe. {suggest(name, shipped)}")
    recipe = Path(name).resolve() if Path(name).is_file() else shipped[name]
    own_files = {recipe, *_all_bases(recipe)}
    replaced = []

    def swap(base: Path, child: Path) -> Path:
        # By name, since a clone's configs have their own copies of the installed recipes.
        if base.parent.parts[-2:] != RECIPES.parts[-2:] or child in own_files:
            return base
        replaced.append(base)
        return recipe

    token = swap_base.set(swap)
    try:
        yield
    finally:
        swap_base.reset(token)
    if not replaced:
        raise UserError("it inherits from no shipped recipe, so --recipe has nothing to replace.")


def _all_bases(path: Path) -> list[Path]:
    return [each for base in bases_of(path) for each in (base, *_all_bases(base))]


def read_config(name: str | Path, recipe: str | None = None) -> Config:
    """As `Config.fromfile`, with the short names of an mmfloat config expanded. `recipe` replaces the inherited one."""
    path = find_config(name)
    try:
        with _with_recipe(recipe):
            cfg = Config.fromfile(path, import_custom_modules=False, lazy_import=None if _is_lazy(path) else False)
            if is_own_config(cfg):
                expand_short_names(cfg)
                drop_helpers(cfg)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    except Exception as error:  # a config is the user's own code
        raise UserError(f"{path} cannot be loaded: {type(error).__name__}: {error.__cause__ or error}") from error
    import_modules(custom_modules(cfg), path.parent)
    return cfg


def _is_lazy(path: Path) -> bool:
    """mmengine would take any config with an import for one of its lazy kind, which has no `_base_`."""
    return b"with read_base" in path.read_bytes()


def overridden(cfg: Config, overrides: Mapping[str, Any]) -> Config:
    """`overrides` maps dotted names to values, as --cfg-options does."""
    for name, value in overrides.items():
        dotted = SHORT_NAMES.get(name, name)
        # What is made here is checked with the rest.
        assign(cfg, dotted, value, may_create=dotted.split(".")[0] in SECTIONS)
    return resolved(cfg)


def load_config(name: str | Path, overrides: Mapping[str, Any] | None = None, recipe: str | None = None) -> Config:
    """The settings of a run by an mmfloat config."""
    return overridden(read_config(name, recipe), overrides or {})


def load_model_settings(name: str | Path) -> dict:
    """The model of any config, MMYOLO's own included."""
    cfg = read_config(name)
    if "model" not in cfg:
        raise UserError(f"{cfg.filename} has no 'model'.")
    if not is_own_config(cfg):
        return cfg.model
    cfg = resolved(cfg)
    return with_classes(cfg.model, cfg.num_classes) if cfg.get("num_classes") else cfg.model
