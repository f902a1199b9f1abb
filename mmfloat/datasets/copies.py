"""Finding files with the same bytes."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence


def content_keys(paths: Sequence[str]) -> list[str]:
    """Equal for files with equal bytes. Only files that share their size with another are read."""
    sizes = [os.path.getsize(path) for path in paths]
    uses = Counter(sizes)

    def digest(path: str) -> str:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return [digest(path) if uses[size] > 1 else str(size) for path, size in zip(paths, sizes, strict=True)]
