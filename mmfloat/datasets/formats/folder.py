"""What a data folder holds."""

import os
from functools import cached_property

from mmfloat.datasets.formats.conventions import LABEL_FOLDER, split_named_by
from mmfloat.datasets.formats.image_index import ImageIndex
from mmfloat.media.finding import files_by_suffix
from mmfloat.media.images import IMAGE_SUFFIXES
from mmfloat.media.names import stem


def root_of_label_file(path: str) -> str:
    """The folder in which to look for a label file's images."""
    folder = os.path.dirname(path)
    return os.path.dirname(folder) if LABEL_FOLDER.fullmatch(os.path.basename(folder)) else folder


def splits_of_files(folder: "Folder", paths: list[str]) -> dict[str, str | None]:
    """For files that each label many images, with the training one first, since its order of classes counts.

    Files that name no split are parts of one set, unless others do name one.
    """
    named = {path: split_named_by(stem(path)) or folder.split_of_folder(path) for path in paths}
    splits = {
        path: name or (stem(path).removeprefix("instances_") if any(named.values()) else None)
        for path, name in named.items()
    }
    return dict(sorted(splits.items(), key=lambda item: item[1] != "train"))


class Folder:
    def __init__(self, root: str) -> None:
        self.root = root

    @cached_property
    def files(self) -> dict[str, list[str]]:
        return files_by_suffix(self.root)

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
