"""Which image a label refers to. Names such as DJI_0001 repeat, so a namesake must never stand in for a missing one."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache

from mmfloat.datasets.formats.conventions import IMAGE_FOLDER, LABEL_FOLDER, split_named_by
from mmfloat.media.images import IMAGE_SUFFIXES
from mmfloat.media.names import NameIndex, fold, stem

_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}(-|__)")


def _upload_name(name: str) -> str:
    """Label Studio puts a hash before a name, and drops or replaces its spaces and signs."""
    return re.sub(r"[^-\w.]", "", fold(name).replace(" ", "_"))


@lru_cache(maxsize=4096)
def _twin_key(folder: str) -> str:
    """The same for folders that mirror each other, such as labels/day1 and images/day1."""
    return "/".join(
        "*" if LABEL_FOLDER.fullmatch(p) or IMAGE_FOLDER.fullmatch(p) else p for p in fold(folder).split("/")
    )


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


class ImageIndex(NameIndex):
    """Also goes by how data sets lay out their folders: by split, and with labels beside images."""

    def __init__(self, root: str, paths: Sequence[str]) -> None:
        super().__init__(paths, root)
        folders, self._paths = self.folders, paths
        self._twins: dict[str, list[str]] = defaultdict(list)
        self._by_ending: dict[str, list[str]] = defaultdict(list)
        for folder in sorted(folders):
            # A stray picture among the label files does not make theirs the image folder.
            if not LABEL_FOLDER.fullmatch(os.path.basename(folder)) or len(folders) == 1:
                self._twins[_twin_key(folder)].append(folder)
            parts = fold(folder).split("/")
            for start in range(len(parts)):
                self._by_ending["/".join(parts[start:])].append(folder)
        self._splits = set(map(split_named_by, folders))

    @cached_property
    def _by_upload_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self._paths:
            found[_upload_name(stem(path))].append(path)
        return found

    def uploaded_as(self, reference: str) -> list[str]:
        """The originals of a file that Label Studio has renamed."""
        name = fold(reference).rpartition("/")[2]
        name = stem(name) if os.path.splitext(name)[1] in IMAGE_SUFFIXES else name
        return self._by_upload_name.get(name[prefix.end() :], []) if (prefix := _UPLOAD_PREFIX.match(name)) else []

    def _ending_as(self, wanted_folder: str) -> list[str]:
        parts = wanted_folder.split("/") if wanted_folder else []
        return next(filter(None, (self._by_ending.get("/".join(parts[start:])) for start in range(len(parts)))), [])

    def find(self, reference: str, label_file: str, split: str | None) -> list[str]:
        """The images that fit best: one, or none or several where it cannot be told."""
        wanted_folder, _, name = fold(reference).rpartition("/")
        by_folder, label_folder = self.namesakes(name), self.folder_of(label_file)
        named = self._ending_as(wanted_folder)
        twins = self._twins.get(_twin_key(label_folder), []) if label_folder else []
        if named:
            folders = [folder for folder in twins if folder in named] or named
            folders = [folder for folder in folders if folder in by_folder] or [f for f in named if f in by_folder]
        else:
            folders = [folder for folder in (*twins, label_folder) if folder in by_folder] if twins else []
            # A file that labels one image has it in its twin folder, if there is such a folder.
            if not folders and not (twins and reference == stem(label_file)):
                has_own_folder = split is not None and split in self._splits
                folders = [f for f in by_folder if not has_own_folder or split_named_by(f) in (split, None)]
        paths = [path for folder in dict.fromkeys(folders) for path in by_folder[folder]]
        if len(paths) > 1:
            paths = [path for path in paths if fold(os.path.basename(path)) == name] or paths
            fits = [_fit(self.folder_of(path), wanted_folder, label_folder, split) for path in paths]
            best, spelt = max(fits), re.split(r"[/\\]", reference)[-1]
            paths = [path for path, fit in zip(paths, fits, strict=True) if fit == best]
            return [path for path in paths if spelt in (os.path.basename(path), stem(path))] or paths
        outside = os.path.join(os.path.dirname(label_file), reference)
        if not paths and os.path.splitext(name)[1] in IMAGE_SUFFIXES and os.path.isfile(outside):
            return [os.path.normpath(outside)]
        return paths
