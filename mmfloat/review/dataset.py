"""The finished pictures as a COCO data set. Nothing else goes in, since what is unmarked would be taught as water."""

import hashlib
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from PIL import Image as Pillow

from mmfloat.datasets.formats import coco
from mmfloat.datasets.formats.layout import copy_image
from mmfloat.datasets.labels import LabelledImage
from mmfloat.files import replacing
from mmfloat.inference.outputs import results_folder
from mmfloat.review.journal import Entry
from mmfloat.review.origin import Image, size_of

TRAIN, KEPT_ASIDE = "train", "val"
# One picture in so many is kept aside.
KEPT_ASIDE_EVERY = 4


def split_for(finished: Sequence[Entry]) -> str:
    """Of the next picture. The second is the first to be kept aside."""
    aside = sum(entry["split"] == KEPT_ASIDE for entry in finished)
    return KEPT_ASIDE if len(finished) > KEPT_ASIDE_EVERY * aside else TRAIN


def _stem(entry: Entry) -> str:
    digest = hashlib.sha256(repr((entry["sheet"], entry["area"])).encode()).hexdigest()[:8]
    return re.sub(r"[^\w-]", "_", entry["sheet"].rpartition("/")[2])[-60:] + f"_{digest}"


def _store(image: Image, entry: Entry, folder: Path) -> Path:
    """A whole photo keeps its tags, from which a model learns how large litter is."""
    left, top, right, bottom = map(round, entry["area"])
    if image.seconds is None and (right - left, bottom - top) == size_of(image.path):
        copy = copy_image(str(image.path), folder, ".partial")
        return copy.replace(folder / (_stem(entry) + copy.suffix))
    with replacing(path := folder / f"{_stem(entry)}.jpg") as scratch:
        Pillow.fromarray(image.pixels((left, top, right, bottom))).save(scratch, "JPEG", quality=95, subsampling=0)
    return path


def write_dataset(
    folder: Path, finished: Sequence[Entry], images: Mapping[str, Image], known: Sequence[str]
) -> dict[int, Path]:
    """Brings it up to date, and gives each entry's picture. Its classes are those of `known` that were used."""
    if not (finished or folder.exists()):
        return {}
    used = {mark["class"] for entry in finished for mark in entry["marks"]}
    classes, paths = [name for name in known if name in used] or list(known[:1]), {}
    (results_folder(folder) / "annotations").mkdir(exist_ok=True)
    for split in (TRAIN, KEPT_ASIDE):
        (place := folder / "images" / split).mkdir(parents=True, exist_ok=True)
        stored, labelled = {path.stem: path for path in place.iterdir()}, []
        for entry in (each for each in finished if each["split"] == split):
            if not (path := stored.pop(_stem(entry), None)) and entry["sheet"] not in images:
                continue
            paths[entry["id"]] = path = path or _store(images[entry["sheet"]], entry, place)
            left, top, right, bottom = map(round, entry["area"])
            boxes = np.reshape([mark["box"] for mark in entry["marks"]], (-1, 4)) - (left, top, left, top)
            boxes = boxes.clip(0, (right - left, bottom - top) * 2)
            labels = np.array([classes.index(mark["class"]) for mark in entry["marks"]], int)
            labelled.append(LabelledImage(str(path), right - left, bottom - top, boxes, labels, labels < 0))
        labels_file = folder / "annotations" / f"instances_{split}.json"
        if labelled:
            with replacing(labels_file) as scratch:
                coco.write_file(scratch, classes, labelled, [Path(image.path).name for image in labelled])
        else:
            labels_file.unlink(missing_ok=True)
        for path in stored.values():
            if re.search(r"_[0-9a-f]{8}$", path.stem):  # ours, of a picture that is no longer finished
                path.unlink()
    return paths
