"""Text files that name a split's images, one per line, as in VOC's ImageSets and Darknet's train.txt."""

import os

from mmfloat.datasets.folder import Folder, split_named_by, stem
from mmfloat.datasets.formats.raw import RawLabels

_LIST_NAMES = ("trainval", "train", "val", "valid", "validation", "test")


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


def read_list(raw: RawLabels, folder: Folder, path: str, split: str) -> list[str]:
    images = []
    for line, text in enumerate(raw.read_text(path).splitlines(), 1):
        if reference := text.strip():
            found = folder.find_images(reference, path, split)
            if not found:
                raw.error(
                    "missing_image", path, f"no image '{reference}' is under {folder.root}; add or unlist it", line
                )
            images += found
    return images


def read_lists(raw: RawLabels, folder: Folder) -> None:
    lists = [path for path in folder.files[".txt"] if is_split_list(path) and not folder.has_image_named(stem(path))]
    # Beside Main, VOC has lists for other tasks; inside it, lists per class such as boat_train.txt.
    lists = [path for path in lists if _in_voc_main(path) and "_" not in stem(path)] or [
        path for path in lists if not _in_voc_main(path)
    ]
    splits = [split_named_by(stem(path)) or stem(path) for path in lists]
    listed = [(split, read_list(raw, folder, path, split)) for path, split in zip(lists, splits, strict=True)]
    assign(raw, listed, os.path.dirname(lists[0]) if lists else folder.root)
