"""From labels as stated to a data set: each label's image and split, and the images that have no labels."""

import os
from collections import Counter, defaultdict
from pathlib import Path

from mmfloat.datasets.formats.fitting import fit_labels
from mmfloat.datasets.formats.folder import Folder
from mmfloat.datasets.formats.raw import RawImage, RawLabels
from mmfloat.datasets.labels import ANY_CLASS, UNSPLIT, LabelledData, LabelledImage
from mmfloat.media.images import Header, ImageError, read_header
from mmfloat.media.names import fold, natural_key, stem

# The split of images that have none, where others do.
UNASSIGNED = "unassigned"
# So many unlabelled images, if they also outnumber the labelled ones, look like unfinished work.
MANY_UNLABELLED = 50
# For an image that is neither at hand nor described: large enough to clip nothing.
UNKNOWN_SIZE = (1 << 30, 1 << 30)


def assemble(raw: RawLabels, folder: Folder, need_images: bool, unlabelled: str | None) -> LabelledData:
    classes, numbers = _number_classes(raw, folder)
    splits: dict[str | None, list[LabelledImage]] = defaultdict(list)
    labelled_by: dict[str, dict[str | None, RawImage]] = defaultdict(dict)  # by image and split
    without_images = not need_images and raw.format == "coco"

    def add(stated: RawImage, path: str) -> None:
        try:
            # Another tool's detections are in the frame that the labels were written in, turned or not.
            as_stated = without_images or (not need_images and stated.size_wh)
            header = Header(stated.size_wh or UNKNOWN_SIZE, 1) if as_stated else read_header(path)
        except ImageError as error:
            raw.error("unreadable_image", path, error.cause)
            return
        if image := fit_labels(raw, stated, path, header, numbers):
            splits[stated.split].append(image)

    referenced_folders = {_folder_name(stated.reference) for stated in raw.images} - {""}
    for stated in raw.images:
        if without_images:
            add(stated, stated.reference)
        elif path := _find_image(raw, stated, folder, referenced_folders):
            stated.split = stated.split or _split_of(raw, folder, path, stated.file)
            # The same labels in two splits are a leak, which training mends. Other labels are for another image.
            rivals = [x for x in labelled_by[path].values() if x.split == stated.split or x.boxes != stated.boxes]
            if rivals:
                message = (
                    f"{path} already has labels in {rivals[0].file}; keep one set, or add the image that is missing"
                )
                raw.error("labelled_twice", stated.file, message)
            else:
                labelled_by[path][stated.split] = stated
                add(stated, path)
    if not raw.lists_all_images or (unlabelled == "negative" and need_images):
        for stated in _negatives(raw, folder, labelled_by, unlabelled):
            add(stated, stated.reference)

    nameless = UNSPLIT if len(splits) == 1 else UNASSIGNED
    if nameless == UNASSIGNED and None in splits:
        message = (
            f"{len(splits[None])} images, such as this one, are in no split and will be neither trained on nor scored"
        )
        raw.warn("not_in_a_split", splits[None][0].path, f"{message}; 'mmfloat data split' splits all images anew")
    order = {"train": 0, "val": 1, "test": 2}
    return LabelledData(
        Path(folder.root),
        raw.format,
        classes,
        {name or nameless: splits[name] for name in sorted(splits, key=lambda name: order.get(name or "", 3))},
        list(dict.fromkeys(raw.problems)),
        {
            name or nameless: raw.category_names.get(name, raw.category_names.get(None, dict(enumerate(classes))))
            for name in splits
        },
        declares_classes=bool(raw.classes) and not raw.names_are_made_up,
    )


def _number_classes(raw: RawLabels, folder: Folder) -> tuple[tuple[str, ...], dict[str | None, int]]:
    """Declared classes first. Undeclared spellings that differ only in case are one class, spelt the commonest way."""
    spelling = {name.casefold(): name for name in raw.classes}
    used = Counter(name for image in raw.images for name in image.names if name is not None)
    meant = {name: name for name in raw.classes}
    for name, count in used.most_common():
        if meant.setdefault(name, spelling.setdefault(name.casefold(), name)) != name:
            raw.warn("class_spelling", folder.root, f"{count} boxes of '{name}' were counted as '{meant[name]}'")
    classes = (*raw.classes, *sorted(set(meant.values()) - set(raw.classes), key=natural_key))
    index = {name: number for number, name in enumerate(classes)}
    return classes, {None: ANY_CLASS} | {name: index[target] for name, target in meant.items()}


def _folder_name(path: str) -> str:
    return os.path.basename(os.path.dirname(fold(path)))


def _find_image(raw: RawLabels, stated: RawImage, folder: Folder, referenced_folders: set[str]) -> str | None:
    split = stated.split or folder.split_of_folder(stated.file)
    paths = folder.index.find(stated.reference, stated.file, split)
    if not paths and stated.other_reference:
        paths = folder.index.find(stated.other_reference, stated.file, split)
    paths = paths or folder.index.uploaded_as(stated.reference)
    if paths[1:] and stated.other_reference:
        named = fold(stated.other_reference).rpartition("/")[2]
        paths = [path for path in paths if fold(os.path.basename(path)) == named] or paths
    # A stale folder in a reference is no obstacle, unless the image's real folder is one that other references name.
    if referenced_folders and (wanted := _folder_name(stated.reference)):
        paths = [path for path in paths if _folder_name(path) == wanted or _folder_name(path) not in referenced_folders]
    line = stated.places[0] if stated.places and raw.format == "csv" else None
    if not paths:
        message = f"no image '{stated.reference}' is under {folder.root}; add it or remove its labels"
        raw.error("missing_image", stated.file, message, line)
    elif len(paths) > 1:
        message = f"'{stated.reference}' could be either of two images, {paths[0]} or {paths[1]}; rename or remove one"
        raw.error("ambiguous_image", stated.file, message, line)
    return paths[0] if len(paths) == 1 else None


def _split_of(raw: RawLabels, folder: Folder, image: str, label_file: str) -> str | None:
    """As listed, or else as a folder's name says, unless that split has a list without this image."""
    named = folder.split_of_folder(label_file) or folder.split_of_folder(image)
    return raw.listed_splits.get(image) or (None if named in raw.splits_with_lists else named)


def _negatives(
    raw: RawLabels, folder: Folder, labelled_by: dict[str, dict[str | None, RawImage]], unlabelled: str | None
) -> list[RawImage]:
    """Images without labels count as having no objects, if they lie among labelled ones or a split lists them."""
    without_labels = [path for path in folder.images if path not in labelled_by]
    if not without_labels:
        return []
    splits_in: dict[str, set[str | None]] = defaultdict(set)
    for path, by_split in labelled_by.items():
        splits_in[os.path.dirname(path)].update(by_split)
    labelled_splits = {split for splits in splits_in.values() for split in splits}
    labelled_stems = {os.path.splitext(path)[0] for path in labelled_by}
    read_stems = {fold(stem(stated.file)) for stated in raw.images}
    in_other_formats = {
        name
        for path in folder.files[".xml"] + folder.files[".txt"] + folder.files[".json"]
        if (name := fold(stem(path))) not in read_stems and os.path.getsize(path)
    }
    negatives, left_out = [], Counter[str]()
    for path in without_labels:
        near, split = splits_in.get(os.path.dirname(path), set()), _split_of(raw, folder, path, path)
        if split is None and len(near) == 1 and not raw.listed_splits:
            split = next(iter(near))
        belongs = split in near or (path in raw.listed_splits and split in labelled_splits)
        # Beside a labelled picture of the same stem, it is likely that one in another format.
        belongs &= os.path.splitext(path)[0] not in labelled_stems
        if unlabelled == "negative" or (belongs and unlabelled is None and fold(stem(path)) not in in_other_formats):
            negatives.append(RawImage(path, path, split))
        else:
            left_out[os.path.dirname(path)] += 1

    for place, count in left_out.items():
        raw.warn("unlabelled_left_out", place, f"{count} images without labels were left out")
    if unlabelled is None and len(negatives) >= max(MANY_UNLABELLED, len(labelled_by)):
        raw.error(
            "mostly_unlabelled",
            folder.root,
            f"{len(negatives)} images have no labels and only {len(labelled_by)} do. If they show no objects, use "
            "'--unlabelled negative'; if they are still to be labelled, use '--unlabelled skip'",
        )
    elif unlabelled is None:
        for image in negatives:
            raw.warn("unlabelled_negative", image.file, "it has no labels, and counts as an image without objects")
    return negatives
