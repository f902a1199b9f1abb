"""Writing files so that an interruption never leaves half of one."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from mmfloat.errors import UserError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` once it is completely on disk."""
    scratch = path.with_name(f".{path.name}.partial")
    try:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)  # a failed write names no file
        raise
    finally:
        scratch.unlink(missing_ok=True)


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
