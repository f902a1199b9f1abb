"""Networks, assigners and losses. Importing this package registers them in `mmyolo.registry`."""

import importlib
import pkgutil

from mmfloat import upstream

upstream.prepare()

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
