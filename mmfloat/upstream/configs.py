"""Bases such as `mmfloat::mmfloat_n.py` and `mmyolo::yolov8/...`, for every config that mmengine loads from now on.

mmengine's own `package::` bases need pkg_resources, know no plugins, and stamp a `_scope_` that crashes later.
"""

import importlib.util
from collections.abc import Callable
from contextvars import ContextVar
from pathlib import Path

from mmengine import Config

from mmfloat.errors import UserError

_PACKAGE = Path(__file__).parent.parent
# Inside the package once installed; beside it in a checkout.
CONFIG_ROOT = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"
# From a base and the file that names it, the base to read instead.
swap_base: ContextVar[Callable[[Path, Path], Path]] = ContextVar("swap_base", default=lambda base, child: base)


def mim_folder(package: str) -> Path:
    """Where an OpenMMLab package keeps its `configs` and `tools`."""
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise UserError(f"The package '{package}' is not installed.")
    return Path(spec.origin).parent / ".mim"


def config_path(name: str, folder: Path = Path()) -> Path:
    package, separator, relative = name.partition("::")
    if not separator:
        return folder / name
    return (CONFIG_ROOT if package == "mmfloat" else mim_folder(package) / "configs") / relative


def _base_path(base: str, child: Path) -> Path:
    return swap_base.get()(config_path(base, child.parent).resolve(), child.resolve())


def bases_of(path: Path) -> list[Path]:
    return [_base_path(base, path) for base in Config._get_base_files(str(path))]


Config._get_cfg_path = staticmethod(lambda base, child: (str(_base_path(base, Path(child))), None))
