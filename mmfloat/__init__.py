"""Find floating litter in drone, bridge and boat imagery.

Importing this package is cheap. `import mmfloat.engine` registers every component with MMYOLO.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mmfloat.inference.detector import Detector

__version__ = "0.4.0"
__all__ = ["Detector", "__version__"]


def __getattr__(name: str) -> Any:
    if name == "Detector":
        return importlib.import_module("mmfloat.inference.detector").Detector
    raise AttributeError(f"module 'mmfloat' has no attribute '{name}'")
