"""Checkpoints in torch's format, mmfloat's and other tools'. Reading one runs no code."""

import io
import pickle
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from mmfloat.errors import UserError
from mmfloat.files import replacing
from mmfloat.inference.model_info import FORMAT_VERSION, check_version, is_torch_file
from mmfloat.upstream.checkpoints import WITHOUT_LOGS, allowing_only


def write_checkpoint(path: Path, checkpoint: dict[str, Any]) -> None:
    write_torch_file(path, {"format_version": FORMAT_VERSION, **checkpoint})


def write_torch_file(path: Path, contents: dict[str, Any]) -> None:
    # By way of memory, since torch hides a full disk behind an error of its own.
    torch.save(contents, stored := io.BytesIO())
    with replacing(path) as scratch:
        scratch.write_bytes(stored.getbuffer())


def _holds_objects(path: Path, error: Exception) -> bool:
    """Whether torch refused a file that is whole. Only its zip archives have checksums to tell by."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return archive.testzip() is None
    return is_torch_file(path) and isinstance(error, pickle.UnpicklingError)


def read_torch_file(path: Path, allowed: list = WITHOUT_LOGS, map_location: Any = "cpu") -> dict[str, Any]:
    if not path.is_file():
        raise UserError(f"There is no checkpoint at {path}.")
    try:
        with allowing_only(allowed), path.open("rb") as file:
            contents = torch.load(file, map_location=map_location, weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, LookupError, TypeError, ValueError, OSError) as error:
        if _holds_objects(path, error):
            raise UserError(
                f"{path} is another tool's file, not an mmfloat checkpoint or MMYOLO's. It holds Python objects, as "
                "Ultralytics' files do, and loading those would run code. Nothing in it was run."
            ) from error
        raise UserError(f"{path} is damaged or is not an mmfloat checkpoint. Use a run's checkpoint.pth.") from error
    if not isinstance(contents, dict):
        raise UserError(f"{path} is another tool's file, not an mmfloat checkpoint or MMYOLO's.")
    if is_own(contents):
        check_version(path, contents["format_version"], FORMAT_VERSION)
    return contents


def is_own(checkpoint: dict[str, Any]) -> bool:
    return "format_version" in checkpoint


def weights_in(checkpoint: dict[str, Any]) -> dict[str, torch.Tensor]:
    """The averaged ones, if there are any. A file may also be nothing but weights."""
    weights = checkpoint.get("state_dict", checkpoint)
    if is_own(checkpoint):
        return {**weights, **checkpoint.get("ema", {}).get("state_dict", {})}
    return {name.removeprefix("module."): each for name, each in weights.items() if isinstance(each, torch.Tensor)}
