"""Telling whether files, or whole data sets, are the same."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple, replace
from pathlib import Path

from mmfloat.datasets.labels import LabelledData, Source


def content_keys(paths: Sequence[str]) -> list[str]:
    """Equal for files with equal bytes. Only files that share their size with another are read."""
    sizes = [os.path.getsize(path) for path in paths]
    uses = Counter(sizes)

    def digest(path: str) -> str:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    return [digest(path) if uses[size] > 1 else str(size) for path, size in zip(paths, sizes, strict=True)]


def data_digest(data: LabelledData) -> str:
    """Changes with the classes, splits, labels, mixture or any image's size in bytes, but not with the data's place."""
    digest = hashlib.sha256(repr(data.classes).encode())
    for split, images in sorted(data.splits.items()):
        for image in images:
            path = Path(image.path)
            digest.update(repr((split, path.name, path.stat().st_size)).encode())
            if replace(image.source, name="") != Source():
                digest.update(repr(astuple(image.source)[1:]).encode())
            digest.update(image.boxes.tobytes() + image.labels.tobytes() + image.ignored.tobytes())
    return digest.hexdigest()
