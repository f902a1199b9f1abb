"""Text files that name a split's images, one per line, as in VOC's ImageSets and Darknet's train.txt."""

import os
import re

from mmfloat.datasets.formats.conventions import split_named_by
from mmfloat.datasets.formats.folder import Folder
from mmfloat.datasets.formats.raw import RawLabels
from mmfloat.media.names import stem

_LIST_NAMES = ("trainval", "train", "val", "valid", "validation", "test")
_FLAGGED = re.compile(r"(.+?) +(-1|0|1)")


def _in_voc_main(path: str) -> bool:
    return os.path.dirname(path).lower().endswith(os.path.join("imagesets", "main"))


def is_split_list(path: str) -> bool:
    return stem(path).lower() in _LIST_NAMES or _in_voc_main(path)


def assign(raw: RawLabels, images_by_split: list[tuple[str, list[str]]], source: str) -> None:
    """An image in several splits goes to the one that is scored. 'trainval' counts as training."""
    order = {"trainval": 0, "train": 1, "test": 3, "val": 4}
    for split, images in sorted(images_by_split, key=lambda entry: order.get(entry[0], 2)):
        for path in images:
            if raw.listed_splits.get(path, split) not in (split, "trainval"):
                raw.warn(
                    "listed_twice", source, f"{path} is in '{raw.listed_splits[path]}' too, and was kept in '{split}'"
                )
            raw.listed_splits[path] = split
    raw.listed_splits = {path: "train" if split == "trainval" else split for path, split in raw.listed_splits.items()}
    raw.splits_with_lists = set(raw.listed_splits.values())


def read_list(raw: RawLabels, folder: Folder, path: str, split: str) -> list[str]:
    images = []
    for line, text in enumerate(raw.read_text(path).splitlines(), 1):
        if reference := text.strip().strip('"'):
            found = folder.index.find(reference, path, split)
            if not found:
                raw.error(
                    "missing_image", path, f"no image '{reference}' is under {folder.root}; add or unlist it", line
                )
            images += found
    return images


def _is_of_one_class(raw: RawLabels, folder: Folder, path: str) -> bool:
    first = raw.read_text(path).strip().partition("\n")[0].strip()
    return "_" in stem(path) and (not first or (bool(_FLAGGED.fullmatch(first)) and not folder.index.namesakes(first)))


def read_lists(raw: RawLabels, folder: Folder) -> None:
    lists = [path for path in folder.files[".txt"] if is_split_list(path) and not folder.index.namesakes(stem(path))]
    # Beside Main, VOC has lists for other tasks; inside it, lists per class, whose rows end in 1, 0 or -1.
    in_main = [path for path in lists if _in_voc_main(path)]
    lists = [path for path in in_main if not _is_of_one_class(raw, folder, path)] or ([] if in_main else lists)
    splits = [split_named_by(stem(path)) or stem(path) for path in lists]
    listed = [(split, read_list(raw, folder, path, split)) for path, split in zip(lists, splits, strict=True)]
    assign(raw, listed, os.path.dirname(lists[0]) if lists else folder.root)
