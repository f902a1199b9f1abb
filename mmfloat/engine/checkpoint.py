"""Resumable checkpoints: tensors and plain data only, so that loading one runs no code."""

import io
import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch

from mmfloat.errors import UserError
from mmfloat.files import replacing
from mmfloat.inference.model_file import read_model
from mmfloat.inference.model_info import ModelInfo, check_version

FORMAT_VERSION = 2


def write_checkpoint(path: Path, checkpoint: dict[str, Any]) -> None:
    # By way of memory, since torch hides a full disk behind an error of its own.
    torch.save({"format_version": FORMAT_VERSION, **checkpoint}, stored := io.BytesIO())
    with replacing(path) as scratch:
        scratch.write_bytes(stored.getbuffer())


def read_checkpoint(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"There is no checkpoint at {path}.")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
        version = checkpoint["format_version"]
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError, ValueError, OSError) as error:
        raise UserError(f"{path} is damaged or is not an mmfloat checkpoint. Use a run's checkpoint.pth.") from error
    check_version(path, version, FORMAT_VERSION)
    return checkpoint


def read_weights(path: Path) -> tuple[dict[str, torch.Tensor], ModelInfo]:
    """A model file's weights, or a checkpoint's averaged ones."""
    if path.suffix != ".pth":
        return read_model(path)
    checkpoint = read_checkpoint(path)
    return checkpoint["state_dict"] | checkpoint.get("ema", {}).get("state_dict", {}), ModelInfo(**checkpoint["model"])


def differences(before: Any, now: Any, path: str = "") -> Iterator[tuple[str, Any, Any]]:
    """The dotted name and both values of each setting that differs."""
    if isinstance(before, dict) and isinstance(now, dict):
        for key in before | now:
            yield from differences(before.get(key), now.get(key), f"{path}.{key}".lstrip("."))
    elif before != now:
        yield path, before, now
