"""Labels as one COCO file that points to the images where they lie, for OpenMMLab's data sets and metrics."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mmfloat.datasets.labels import ANY_CLASS, LabelledImage
from mmfloat.files import replacing


def image_ids(images: Sequence[LabelledImage]) -> list[Any]:
    """The labels' own, if they have numbers that tell the images apart."""
    own = [image.source_id for image in images]
    usable = all(isinstance(each, int) for each in own) and len(set(own)) == len(own)
    return own if usable else list(range(len(images)))


def write_coco_index(path: Path, images: Sequence[LabelledImage], classes: Sequence[str]) -> None:
    """Categories are in the order of the classes and annotations count from 1, since COCO's code assumes both."""
    entries: list[dict] = []
    annotations: list[dict] = []
    for key, image in zip(image_ids(images), images, strict=True):
        entries.append({"id": key, "file_name": image.path, "width": image.width, "height": image.height})
        rows = zip(image.boxes.tolist(), image.labels.tolist(), image.ignored.tolist(), strict=True)
        for (x1, y1, x2, y2), label, ignored in rows:
            box = {"bbox": [x1, y1, x2 - x1, y2 - y1], "area": (x2 - x1) * (y2 - y1), "iscrowd": int(ignored)}
            for each in range(len(classes)) if label == ANY_CLASS else [label]:
                annotations.append({"id": len(annotations) + 1, "image_id": key, "category_id": each + 1, **box})
    categories = [{"id": number, "name": name} for number, name in enumerate(classes, 1)]
    document = {"info": {}, "images": entries, "annotations": annotations, "categories": categories}
    with replacing(path) as scratch:
        scratch.write_text(json.dumps(document), encoding="utf-8")
