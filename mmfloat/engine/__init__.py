"""Training and scoring runs. Importing this package registers every mmfloat component in `mmyolo.registry`."""

import importlib
import pkgutil

import mmfloat.models  # first, since it makes MMYOLO importable

# isort: split
import mmfloat.datasets.sampling
import mmfloat.datasets.transforms
import mmfloat.engine.distillation
import mmfloat.engine.runner
import mmfloat.upstream.albu

for _package in (mmfloat.datasets.sampling, mmfloat.datasets.transforms, importlib.import_module(f"{__name__}.hooks")):
    for _module in pkgutil.iter_modules(_package.__path__, f"{_package.__name__}."):
        importlib.import_module(_module.name)
