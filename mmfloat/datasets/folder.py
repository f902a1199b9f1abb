"""What a data folder holds, and which image a label refers to."""

import os
import re
import unicodedata
from collections import defaultdict
from functools import cached_property, lru_cache

from mmfloat.datasets.images import IMAGE_SUFFIXES

_SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
    "trainval": "trainval",
}
_LABEL_FOLDER = re.compile(r"(labels?|annotations?|anns?|xmls?)([-_ ].*)?", re.IGNORECASE)
# A run's folder, which holds pictures and JSON files that are no data.
_RUN_FILES = {"checkpoint.pth", "last.safetensors"}


@lru_cache(maxsize=4096)
def split_named_by(relative_path: str) -> str | None:
    """The split that the innermost telling part of a path names, as in 'images/val2017' or 'instances_train.json'."""
    for part in reversed(re.split(r"[/\\]", relative_path)):
        for word in reversed(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", part)):
            if word.lower() in _SPLIT_WORDS:
                return _SPLIT_WORDS[word.lower()]
    return None


def fold(name: str) -> str:
    """Names differ between systems in case, separators and how accents are composed."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").casefold()


def stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def natural_key(name: str) -> str:
    """Sorts 'row2' before 'row10'."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def root_of_label_file(path: str) -> str:
    """The folder in which to look for a label file's images."""
    folder = os.path.dirname(path)
    return os.path.dirname(folder) if _LABEL_FOLDER.fullmatch(os.path.basename(folder)) else folder


def splits_of_files(folder: "Folder", paths: list[str]) -> dict[str, str | None]:
    """For files that each label many images, with the training one first, since its order of classes counts.

    Files that name no split are parts of one set, unless others do name one.
    """
    named = {path: split_named_by(stem(path)) or folder.split_of_folder(path) for path in paths}
    splits = {path: name or (stem(path) if any(named.values()) else None) for path, name in named.items()}
    return dict(sorted(splits.items(), key=lambda item: item[1] != "train"))


class Folder:
    def __init__(self, root: str) -> None:
        self.root = root

    @cached_property
    def files(self) -> dict[str, list[str]]:
        """Paths by lower-case suffix, sorted, without hidden files and what systems leave behind."""
        found: dict[str, list[str]] = defaultdict(list)
        for folder, subfolders, names in os.walk(self.root, followlinks=True):
            if folder != self.root and _RUN_FILES & set(names):
                subfolders.clear()
                continue
            subfolders[:] = sorted(name for name in subfolders if self._worth_entering(folder, name))
            for name in sorted(names):
                if not name.startswith("."):
                    found[os.path.splitext(name)[1].lower()].append(os.path.join(folder, name))
        return found

    @staticmethod
    def _worth_entering(parent: str, name: str) -> bool:
        if name.startswith(".") or name in ("__MACOSX", "@eaDir", "work_dirs"):
            return False
        path = os.path.join(parent, name)
        # A link to a folder above would never end.
        return not (
            os.path.islink(path) and (os.path.realpath(parent) + os.sep).startswith(os.path.realpath(path) + os.sep)
        )

    @cached_property
    def images(self) -> list[str]:
        return sorted(path for suffix in IMAGE_SUFFIXES for path in self.files[suffix])

    def relative(self, path: str) -> str:
        return path[len(self.root) :].lstrip(os.sep) if path.startswith(self.root) else path

    def split_of_folder(self, path: str) -> str | None:
        return split_named_by(self.relative(os.path.dirname(path)))

    @cached_property
    def _by_stem(self) -> dict[str, dict[str, list[str]]]:
        """Image paths by folded stem, then by folder."""
        index: dict[str, dict[str, list[str]]] = {}
        for path in self.images:
            index.setdefault(fold(stem(path)), {}).setdefault(os.path.dirname(path), []).append(path)
        return index

    def _named(self, name: str) -> dict[str, list[str]] | None:
        base, suffix = os.path.splitext(name)
        return (self._by_stem.get(base) if suffix in IMAGE_SUFFIXES else None) or self._by_stem.get(name)

    def has_image_named(self, name: str) -> bool:
        return self._named(fold(name)) is not None

    def find_images(self, reference: str, label_file: str, split: str | None) -> list[str]:
        """The images that fit a label's reference best: one, or none or several where it cannot be told."""
        found = self._find_in_any_case(reference, label_file, split)
        if len(found) < 2:
            return found
        name = re.split(r"[/\\]", reference)[-1]
        return [path for path in found if name in (os.path.basename(path), stem(path))] or found

    def _find_in_any_case(self, reference: str, label_file: str, split: str | None) -> list[str]:
        wanted_folder, _, name = fold(reference).rpartition("/")
        has_suffix = os.path.splitext(name)[1] in IMAGE_SUFFIXES
        by_folder = self._named(name)
        if not by_folder:
            outside = os.path.join(os.path.dirname(label_file), reference)
            return [os.path.normpath(outside)] if has_suffix and os.path.isfile(outside) else []
        if has_suffix:
            exact = {
                folder: same
                for folder, paths in by_folder.items()
                if (same := [path for path in paths if fold(os.path.basename(path)) == name])
            }
            by_folder = exact or by_folder
        if len(by_folder) == 1:
            return next(iter(by_folder.values()))
        label_folder = self.relative(os.path.dirname(label_file))
        fits = {folder: _fit(self.relative(folder), wanted_folder, label_folder, split) for folder in by_folder}
        best = max(fits.values())
        return [path for folder, fit in fits.items() if fit == best for path in by_folder[folder]]


@lru_cache(maxsize=1 << 16)
def _fit(image_folder: str, wanted_folder: str, label_folder: str, split: str | None) -> tuple[int, ...]:
    """How well an image's folder fits: by the reference's own folders, the split, then nearness to the label."""
    image, wanted, label = (fold(path).split("/") for path in (image_folder, wanted_folder, label_folder))
    common = os.path.commonprefix
    return (
        len(common([image[::-1], wanted[::-1]])) if wanted_folder else 0,
        split is not None and split_named_by(image_folder) == split,
        len(common([image, label])) + len(common([image[::-1], label[::-1]])),
        any("image" in part or "img" in part for part in image),
    )
