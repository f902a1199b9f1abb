"""What is slow to work out from a model, kept between runs. The folder may be deleted at any time."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from mmfloat.files import cache_folder, replacing

MAX_BYTES = 2 * 1024**3
_CHECKSUM_BYTES = 32


def cached(name: str, make: Callable[[], bytes]) -> bytes:
    """A damaged entry is made again, and a cache that cannot be written only costs time."""
    path = cache_folder() / "graphs" / name
    with suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(value := stored[_CHECKSUM_BYTES:]).digest() == stored[:_CHECKSUM_BYTES]:
            return value
    value = make()
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        _drop_oldest(path.parent)
        with replacing(path) as scratch:
            scratch.write_bytes(hashlib.sha256(value).digest() + value)
    return value


def _drop_oldest(folder: Path) -> None:
    total = 0
    for entry in sorted(folder.iterdir(), key=os.path.getmtime, reverse=True):
        total += entry.stat().st_size
        if total > MAX_BYTES:
            entry.unlink()
