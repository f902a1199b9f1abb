"""Every adaptation of the OpenMMLab packages, each with its reason. Installed files are never edited."""

import importlib.machinery
import importlib.util
import os
import sys
import types
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

from mmfloat.errors import UserError

_PACKAGE = Path(__file__).parent
# Inside the package once installed; beside it in a checkout.
CONFIG_ROOT = _PACKAGE / "configs" if (_PACKAGE / "configs").is_dir() else _PACKAGE.parent / "configs"


def import_opencv() -> Any:
    """mmengine requires the desktop build of OpenCV, whose system libraries a bare server lacks."""
    try:
        return importlib.import_module("cv2")
    except ImportError as error:
        if ".so" not in str(error):
            raise
        raise UserError(
            f"OpenCV cannot load a system library ({error}). On Debian or Ubuntu run "
            "'apt-get install libgl1 libglib2.0-0'; without root, run "
            "'pip uninstall -y opencv-python && pip install opencv-python-headless'."
        ) from error


class _MissingOps(types.ModuleType):
    """Stands in for `mmcv._ext`, which MMYOLO imports but mmcv-lite does not have."""

    @staticmethod
    def nms(boxes: Any, scores: Any, iou_threshold: float, offset: int) -> Any:
        from torchvision.ops import nms

        return nms(boxes + boxes.new_tensor([0, 0, offset, offset]), scores, iou_threshold)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("__"):
            raise AttributeError(name)

        def missing(*args: Any, **kwargs: Any) -> Any:
            raise UserError(f"The operator '{name}' needs the compiled mmcv 2.0.1; mmcv-lite does not have it.")

        return missing


def provide_mmcv_ops() -> None:
    name = "mmcv._ext"
    if importlib.util.find_spec(name) is None:
        module = sys.modules[name] = _MissingOps(name)
        module.__spec__ = importlib.machinery.ModuleSpec(name, loader=None)


def _resolve_base(base: str, child: str) -> tuple[str, None]:
    """mmengine's `package::` bases need pkg_resources, know no plugins, and stamp a `_scope_` that crashes later."""
    package, separator, relative = base.partition("::")
    if not separator:
        return os.path.join(os.path.dirname(child), base), None
    if package == "mmfloat":
        return str(CONFIG_ROOT / relative), None
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None:
        raise UserError(f"{child} inherits from '{base}', but the package '{package}' is not installed.")
    return str(Path(spec.origin).parent / ".mim" / "configs" / relative), None


@cache
def prepare() -> None:
    """Make MMYOLO importable and its configs loadable."""
    import_opencv()
    provide_mmcv_ops()
    from mmengine import Config

    Config._get_cfg_path = staticmethod(_resolve_base)
    # What these packages would print in every run, about their own use of torch.
    for start in ("Setting (OMP|MKL)_NUM_THREADS", "`broadcast_buffers` is deprecated", "torch.meshgrid: in an"):
        warnings.filterwarnings("ignore", start)
    with warnings.catch_warnings():
        # Deprecations inside these packages are nothing that a user can act on.
        warnings.simplefilter("ignore")
        importlib.import_module("mmyolo.models")


@contextmanager
def visiting_config_files(redirect: Callable[[Path], Path], visit: Callable[[Path, dict], None]) -> Iterator[None]:
    """While mmengine loads a config, let `redirect` choose each file, and `visit` edit its merged settings.

    mmengine offers no hook between a base and its child, where a setting's origin is still known.
    """
    from mmengine import Config

    read = Config._file2dict

    def read_and_visit(filename: str, *args: Any, **kwargs: Any) -> Any:
        path = redirect(Path(filename).resolve())
        result = read(str(path), *args, **kwargs)
        visit(path, result[0])
        return result

    Config._file2dict = staticmethod(read_and_visit)
    try:
        yield
    finally:
        Config._file2dict = staticmethod(read)


def registered_class(registry: Any, name: str) -> Any | None:
    """What is registered as `name`. `Registry.get` would go on to import any dotted name, such as 'os.system'."""
    scope, _, key = name.rpartition(".")
    if scope in ("mmdet", "mmyolo") and scope != registry.scope:
        registry = registry.root.children.get(scope)
    elif scope and scope != registry.scope:
        return None
    while registry is not None:
        if key not in registry.module_dict:
            registry.import_from_location()
        if key in registry.module_dict:
            return registry.module_dict[key]
        registry = registry.parent
    return None


def split_strided_pointwise_convs(model: Any) -> None:
    """Makes each strided 1x1 convolution subsample first, which gives the same values.

    On a CPU, torch 2.14 corrupts the heap in the backward pass of one with few channels-last inputs: YOLOv6's stem.
    """
    from torch.nn import Conv2d

    for conv in model.modules():
        if isinstance(conv, Conv2d) and (conv.kernel_size, conv.padding) == ((1, 1), (0, 0)) and conv.stride != (1, 1):
            conv.register_forward_pre_hook(partial(_subsample, conv.stride))
            conv.stride = (1, 1)


def _subsample(stride: tuple[int, ...], conv: Any, inputs: tuple) -> Any:
    return inputs[0][..., :: stride[0], :: stride[1]]


def join_process_group(launcher: str) -> None:
    """mmengine's launchers select a CUDA device even where there is none."""
    import torch
    from mmengine.dist import init_dist, is_distributed

    if launcher == "none" or is_distributed():
        return
    if {"pytorch": "RANK", "slurm": "SLURM_PROCID", "mpi": "OMPI_COMM_WORLD_RANK"}[launcher] not in os.environ:
        raise UserError(f"'--launcher {launcher}' needs that launcher. Use tools/dist_train.sh or tools/dist_test.sh.")
    processes, gpus = int(os.environ.get("LOCAL_WORLD_SIZE", 1)), torch.cuda.device_count()
    if 0 < gpus < processes:
        raise UserError(f"{processes} processes need as many GPUs, but this machine has {gpus}.")
    if launcher == "pytorch" and not torch.cuda.is_available():
        torch.distributed.init_process_group("gloo")
    else:
        init_dist(launcher, backend="nccl")


def wrap_for_ranks(model: Any, find_unused_parameters: bool) -> Any:
    """mmengine always passes DDP a GPU index, which fails on a CPU."""
    from mmengine.model import MMDistributedDataParallel

    device = next(model.parameters()).device
    return MMDistributedDataParallel(
        model,
        device_ids=[device.index] if device.type == "cuda" else None,
        broadcast_buffers=False,
        find_unused_parameters=find_unused_parameters,
    )
