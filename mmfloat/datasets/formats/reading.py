"""Reading the data set that a user points to, whatever its format."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mmfloat.datasets.formats import coco, cvat, dota, label_studio, labelme, table, visdrone, voc, yolo, yolo_settings
from mmfloat.datasets.formats.assemble import assemble
from mmfloat.datasets.formats.folder import Folder, root_of_label_file
from mmfloat.datasets.formats.raw import class_name
from mmfloat.datasets.labels import ANY_CLASS, LabelledData, Problem
from mmfloat.errors import UserError, suggest
from mmfloat.threads import without_cycle_collection

READERS: dict[str, Any] = {"coco": coco, "voc": voc, "yolo": yolo, "csv": table, "visdrone": visdrone}
READERS |= {"labelme": labelme, "label-studio": label_studio, "cvat": cvat, "dota": dota}
UNLABELLED = ("negative", "skip")
# In `rename`, all the classes that it does not name.
EVERY_CLASS = "*"
# Converters round to whole pixels, and some count them from 1.
SAME_BOX_PX = 2.0


def _locate(root: str | Path, format: str | None) -> tuple[Folder, str | None, list[str]]:
    """The folder to search, the one label file to read if a file was given, and the formats to try."""
    path = os.path.abspath(os.path.expanduser(root))
    if format is not None and format not in READERS:
        raise UserError(f"There is no label format '{format}'. {suggest(format, READERS)}")
    if not os.path.exists(path):
        raise UserError(
            f"There is no data at {root}. Give a folder or label file with --data PATH, "
            f"or generate practice scenes there with 'mmfloat demo --scenes-only {root}'."
        )
    if os.path.isdir(path):
        return Folder(path), None, [format] if format else list(READERS)
    suffix = os.path.splitext(path)[1].lower()
    formats = [format] if format else [name for name, reader in READERS.items() if suffix in reader.SUFFIXES]
    if not formats:
        raise UserError(f"{root} is not a label file (.json, .csv, .xml or .yaml). Give the data set's folder.")
    return Folder(yolo_settings.root_of(path) if formats == ["yolo"] else root_of_label_file(path)), path, formats


def _has_names(data: LabelledData) -> bool:
    return not all(name.startswith(yolo.UNNAMED) for name in data.classes)


def _same_labels(first: LabelledData, second: LabelledData) -> bool:
    compare_names = _has_names(first) and _has_names(second)

    def essence(data: LabelledData) -> dict[tuple[str, str], np.ndarray]:
        """Sorted coordinates by image and class."""
        found: dict[tuple[str, str], np.ndarray] = {}
        names = np.array([name.casefold() if compare_names else "" for name in data.classes])
        for image in data.images:
            labels, boxes = names[image.object_labels], image.object_boxes
            found |= {(image.path, name): np.sort(boxes[labels == name], axis=0) for name in set(labels)}
        return found

    ours, theirs = essence(first), essence(second)
    return ours.keys() == theirs.keys() and all(
        ours[key].shape == theirs[key].shape and np.abs(ours[key] - theirs[key]).max() <= SAME_BOX_PX for key in ours
    )


def _choose(candidates: list[LabelledData], root: str | Path) -> LabelledData:
    """Folders often hold their labels a second time, converted. Only if they disagree must the user choose."""
    if len(candidates) == 1:
        return candidates[0]

    def richness(data: LabelledData) -> tuple[int, ...]:
        return not data.errors, _has_names(data), len(data.splits), sum(len(image.boxes) for image in data.images)

    chosen = max(candidates, key=richness)
    for other in candidates:
        if other is not chosen and not _same_labels(chosen, other):
            raise UserError(
                f"{root} holds both {chosen.format} and {other.format} labels, and they differ. "
                f"Choose with '--format {chosen.format}' or '--format {other.format}'."
            )
    return chosen


def _renamed(names: Sequence[str], rename: Mapping[str, str]) -> list[str]:
    return [rename.get(name, rename.get(EVERY_CLASS, name)) for name in names]


def check_class_choice(present: Sequence[str], rename: Mapping[str, str], classes: Sequence[str], where: Any) -> None:
    for names, known in ((rename.keys() - {EVERY_CLASS}, present), (classes, _renamed(present, rename))):
        for name in names:
            if name not in known:
                raise UserError(f"{where} has no class '{name}'. {suggest(name, set(known))}")


def with_chosen_classes(data: LabelledData, rename: Mapping[str, str], classes: Sequence[str]) -> LabelledData:
    if not (rename or classes):
        return data
    renamed = _renamed(data.classes, rename)
    kept = [name for name in dict.fromkeys(classes or renamed) if class_name(name) is not None]
    labels = [kept.index(name) if name in kept else None if class_name(name) else ANY_CLASS for name in renamed]
    counts = data.object_counts(data.images)
    dropped = [
        Problem("warning", "class_dropped", str(data.root), f"{counts[old]} boxes of '{old}' were not selected")
        for old, label in zip(data.classes, labels, strict=True)
        if label is None and counts[old]
    ]
    data = data.relabelled(kept, labels)
    return replace(data, problems=data.problems + dropped)


def inspect_data(
    root: str | Path,
    format: str | None = None,
    rename: Mapping[str, str] | None = None,
    classes: Sequence[str] | None = None,
    unlabelled: str | None = None,
    need_images: bool = True,
) -> LabelledData:
    """All that can be read from a folder or label file, with what could not among its `problems`."""
    if unlabelled not in (None, *UNLABELLED):
        raise UserError(f"'unlabelled' cannot be '{unlabelled}'. {suggest(str(unlabelled), UNLABELLED)}")
    folder, only_file, formats = _locate(root, format)
    with without_cycle_collection():
        found = [READERS[name].read(folder, only_file) for name in formats]
        # Stray files can look like a format's broken or empty labels, so those count only if there is nothing else.
        found = [raw for raw in found if any(image.boxes for image in raw.images)] or [
            max(found, key=lambda raw: (len(raw.images), len(raw.problems)))
        ]
        if not (found[0].images or any(problem.severity == "error" for problem in found[0].problems)):
            raise UserError(
                f"{root} holds {len(folder.images)} images but no labels in {' or '.join(formats)} format. Give the "
                "folder that holds both. A CSV needs named columns, as in: filename, class, xmin, ymin, xmax, ymax."
                + "".join(f" {problem}." for problem in found[0].problems[:1])
            )
        data = _choose([assemble(raw, folder, need_images, unlabelled) for raw in found], root)
    classes = [classes] if isinstance(classes, str) else classes or ()
    check_class_choice(data.classes, rename or {}, classes, data.root)
    return with_chosen_classes(data, rename or {}, classes)


def read_data(root: str | Path, **options: Any) -> LabelledData:
    """As `inspect_data`, but any error in the data raises a `UserError`."""
    data = inspect_data(root, **options)
    if errors := data.errors:
        more = f" There are {len(errors) - 1} more errors; 'mmfloat data check' lists them." if errors[1:] else ""
        raise UserError(f"{errors[0]}.{more}")
    return data
