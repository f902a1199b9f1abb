"""What a data folder holds."""

import os
from collections import defaultdict
from functools import cached_property

from mmfloat.datasets.image_index import ImageIndex
from mmfloat.datasets.images import IMAGE_SUFFIXES
from mmfloat.datasets.names import LABEL_FOLDER, split_named_by, stem

# These mark a folder of results, whose pictures and JSON files are no data unless it is given itself.
RESULTS_MARK = ".mmfloat_results"
_RUN_FILES = {"checkpoint.pth", "last.safetensors", RESULTS_MARK}
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")


def root_of_label_file(path: str) -> str:
    """The folder in which to look for a label file's images."""
    folder = os.path.dirname(path)
    return os.path.dirname(folder) if LABEL_FOLDER.fullmatch(os.path.basename(folder)) else folder


def splits_of_files(folder: "Folder", paths: list[str]) -> dict[str, str | None]:
    """For files that each label many images, with the training one first, since its order of classes counts.

    Files that name no split are parts of one set, unless others do name one.
    """
    named = {path: split_named_by(stem(path)) or folder.split_of_folder(path) for path in paths}
    splits = {path: name or (stem(path) if any(named.values()) else None) for path, name in named.items()}
    return dict(sorted(splits.items(), key=lambda item: item[1] != "train"))


def _refuse_unreadable(error: OSError) -> None:
    """Passing over a folder would silently lose its images."""
    raise error


def holds_results(folder: str) -> bool:
    return os.path.basename(folder) == "work_dirs" or any(os.path.exists(os.path.join(folder, n)) for n in _RUN_FILES)


class Folder:
    def __init__(self, root: str) -> None:
        self.root = root

    @cached_property
    def files(self) -> dict[str, list[str]]:
        """Paths by lower-case suffix, sorted, without hidden files and what systems leave behind."""
        found: dict[str, list[str]] = defaultdict(list)
        for folder, subfolders, names in os.walk(self.root, onerror=_refuse_unreadable, followlinks=True):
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
        if name.startswith(".") or name in (*_SYSTEM_FOLDERS, "work_dirs"):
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
    def index(self) -> ImageIndex:
        return ImageIndex(self.root, self.images)
