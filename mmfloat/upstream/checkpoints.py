"""Reading mmengine's checkpoints, whose pickled logs current torch refuses. Nothing but those is let in."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from mmengine import ConfigDict
from mmengine.logging import HistoryBuffer
from torch import serialization


def _statistic(owner: Any, name: str) -> Any:
    """Stands in for `getattr`, by which a pickled log refers to its own methods."""
    return getattr(HistoryBuffer, name) if name in ("min", "max", "mean", "current") else None


class _Inert:
    def __init__(self, *arguments: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass


_LOGS: dict[str, Any] = {
    "mmengine.logging.history_buffer.HistoryBuffer": HistoryBuffer,
    "mmengine.config.config.ConfigDict": ConfigDict,
    "builtins.getattr": _statistic,
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
    **{f"numpy.{core}.multiarray._reconstruct": np.zeros(0).__reduce__()[0] for core in ("core", "_core")},
    **{f"numpy.{core}.multiarray.scalar": np.float64(0).__reduce__()[0] for core in ("core", "_core")},
}
# Lists for `allowing_only`. Resuming needs the logs themselves; for the weights alone, they are stand-ins.
WITH_LOGS: list = [(value, name) for name, value in _LOGS.items()]
WITH_LOGS += [type(np.dtype(kind)) for kind in (np.float32, np.float64, np.int32, np.int64)]
WITHOUT_LOGS: list = [(_Inert, name) for name in _LOGS]


@contextmanager
def allowing_only(allowed: list) -> Iterator[None]:
    """torch keeps one list for the whole process, in which a name may already stand for something else."""
    before = serialization.get_safe_globals()
    serialization.clear_safe_globals()
    serialization.add_safe_globals(allowed)
    try:
        yield
    finally:
        serialization.clear_safe_globals()
        serialization.add_safe_globals(before)
