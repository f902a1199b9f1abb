"""What is slow to work out from a model, kept between runs. The folder may be deleted at any time."""

import hashlib
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import suppress

from diskcache import Cache, Timeout

from mmfloat import __version__
from mmfloat.files import cache_folder

MAX_BYTES = 2 * 1024**3


def digest(*parts: bytes) -> str:
    """For the name of an entry that follows from these, in this release."""
    return hashlib.sha256(b"".join((*parts, __version__.encode()))).hexdigest()[:32]


def _checksum(value: bytes) -> str:
    return hashlib.sha256(value).hexdigest()


def cached(name: str, make: Callable[[], bytes]) -> bytes:
    """A damaged entry is made again, and a cache that cannot be written only costs time."""
    folder = cache_folder() / "graphs"
    try:
        with Cache(folder, size_limit=MAX_BYTES) as cache:
            value, checksum = cache.get(name, tag=True)
        if value is not None and checksum == _checksum(value):
            return value
    except (OSError, sqlite3.Error, Timeout):
        shutil.rmtree(folder, ignore_errors=True)
    value = make()
    with suppress(OSError, sqlite3.Error, Timeout), Cache(folder, size_limit=MAX_BYTES) as cache:
        cache.set(name, value, tag=_checksum(value))
    return value
