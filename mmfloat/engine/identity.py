"""What makes two runs the same run: for resuming one, and for naming a study's."""

import json
from collections.abc import Iterator
from typing import Any

from mmengine import Config

# Where and how a run is carried out and watched, which changes none of its figures.
_CIRCUMSTANCES = (
    *("work_dir", "device", "resume", "launcher", "runner_type", "default_scope", "find_unused_parameters", "env_cfg"),
    *("log_level", "log_processor", "visualizer", "test_dataloader", "test_evaluator"),
)


def plain(value: Any) -> Any:
    """As JSON would give it back."""
    return json.loads(json.dumps(value, default=str))


def run_identity(cfg: Config, data_key: str) -> dict[str, Any]:
    """A resolved config's settings, with the digest of the data in place of where that lies."""
    settings = plain({key: value for key, value in cfg.items() if key not in _CIRCUMSTANCES}) | {"data": data_key}
    for loader in ("train_dataloader", "val_dataloader"):
        for key in ("num_workers", "cache_on_device"):
            settings[loader].pop(key, None)
    return settings


def differences(before: Any, now: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """The dotted name and both values of each setting that differs."""
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            yield from differences(before.get(key), now.get(key), f"{path}.{key}".lstrip("."))
    elif before != now:
        yield path, before, now
