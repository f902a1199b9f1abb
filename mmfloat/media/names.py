"""File names as people and other systems spell them, and which image such a name means."""

import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import PureWindowsPath

from mmfloat.media.images import IMAGE_SUFFIXES

_UNWRITABLE = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def writable(name: str) -> str:
    """As it can stand in any text file. A byte that is no letter in UTF-8, as from an old camera, becomes %XX."""
    return name if name.isprintable() else _UNWRITABLE.sub(lambda found: f"%{ord(found[0]) & 0xFF:02X}", name)


def fold(name: str) -> str:
    """Names differ between systems in case, separators and how accents are composed, and tables trim them."""
    parts = unicodedata.normalize("NFC", writable(name)).replace("\\", "/").casefold()
    return "/".join(part.strip() for part in parts.split("/")) if " " in parts else parts


def stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def natural_key(name: str) -> str:
    """Sorts 'row2' before 'row10'."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


class NameIndex:
    """Finds images by name, whatever the letter case and the separators, with or without the suffix."""

    def __init__(self, paths: Iterable[str], root: str = "") -> None:
        """The folders in here leave out `root`."""
        self._start = len(os.path.join(root, ""))
        self._by_stem: dict[str, dict[str, list[str]]] = {}
        self.folders: set[str] = set()
        for path in paths:
            self.folders.add(folder := self.folder_of(path))
            self._by_stem.setdefault(fold(stem(path)), {}).setdefault(folder, []).append(path)

    def folder_of(self, path: str) -> str:
        return os.path.dirname(path[self._start :])

    def namesakes(self, name: str) -> dict[str, list[str]]:
        """By folder, the images that share the stem of a name without folders."""
        base, suffix = os.path.splitext(name := fold(name))
        return (self._by_stem.get(base) if suffix in IMAGE_SUFFIXES else None) or self._by_stem.get(name) or {}

    def matching(self, reference: str) -> list[str]:
        """The images that a name can mean, which may have more or fewer folders before it than they have."""
        *folders, name = fold(reference).split("/")
        folders = [folder for folder in folders if folder not in ("", ".")]
        # A whole path may be from before the images were moved, but 'day2/a.jpg' is never day1's.
        start = self._start if PureWindowsPath(reference).anchor else 0

        def fits(path: str) -> bool:
            *own_folders, own_name = fold(path[start:]).split("/")
            pairs = zip(own_folders[::-1], folders[::-1], strict=False)
            return name in (own_name, stem(own_name)) and all(own == wanted for own, wanted in pairs)

        namesakes = self.namesakes(name) or self.namesakes(stem(name))  # which may be videos
        return [path for paths in namesakes.values() for path in paths if fits(path)]
