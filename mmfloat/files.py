"""Writing files so that an interruption never leaves half of one."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from mmfloat.errors import UserError


@contextmanager
def replacing_all(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yield scratch paths that take the places of `paths` once all are completely on disk."""
    scratches = [path.with_name(f".{path.name}.partial") for path in paths]
    try:
        yield scratches
        for scratch in scratches:
            with scratch.open("r+b") as file:
                os.fsync(file.fileno())
        for scratch, path in zip(scratches, paths, strict=True):
            scratch.replace(path)
    except OSError as error:
        error.filename = error.filename or os.path.commonpath(paths)  # a failed write names no file
        raise
    finally:
        for scratch in scratches:
            scratch.unlink(missing_ok=True)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    with replacing_all([path]) as (scratch,):
        yield scratch


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Refuses a second command that is aimed at the same folder. The lock ends with its process, however that ends."""
    from filelock import FileLock, Timeout

    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout as error:
        raise UserError(
            f"Another mmfloat command is writing to {folder}. Wait for it, or choose another folder."
        ) from error
    try:
        yield
    finally:
        lock.release()


def cache_folder() -> Path:
    """For what can be made again."""
    return Path(os.environ.get("MMFLOAT_CACHE") or user_cache_path("mmfloat"))


def require_empty(folder: Path, option: str) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty. Give {option} a new folder, so that nothing is overwritten.")


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2))


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8", errors="backslashreplace")
