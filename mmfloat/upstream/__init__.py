"""Every adaptation of the OpenMMLab packages, each with its reason. Installed files are never edited."""

import importlib
import os
import warnings
from functools import cache

from mmfloat.upstream.compiled_ops import provide_mmcv_ops
from mmfloat.upstream.opencv import import_opencv


@cache
def prepare() -> None:
    """Make MMYOLO importable and its configs loadable."""
    import_opencv()
    provide_mmcv_ops()
    # MMDetection imports Albumentations if it is there, which would ask a server for its latest version.
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    # What these packages would print in every run, about their own use of torch.
    for start in ("Setting (OMP|MKL)_NUM_THREADS", "`broadcast_buffers` is deprecated", "torch.meshgrid: in an"):
        warnings.filterwarnings("ignore", start)
    with warnings.catch_warnings():
        # Deprecations inside these packages are nothing that a user can act on.
        warnings.simplefilter("ignore")
        for name in ("mmyolo.models", "mmfloat.upstream.configs"):
            importlib.import_module(name)
