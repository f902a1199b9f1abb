"""From labels as stated to labels that fit their images, with everything repaired or refused on record."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from mmfloat.datasets.folder import Folder
from mmfloat.datasets.formats.raw import RawImage, RawLabels
from mmfloat.datasets.images import Header, ImageError, read_header
from mmfloat.datasets.labels import ANY_CLASS, UNSPLIT, LabelledData, LabelledImage
from mmfloat.ops.boxes import area
from mmfloat.ops.placement import clip_to

# Less than this much overhang is rounding, and is clipped without a word.
ROUNDING_PX = 0.51


def assemble(raw: RawLabels, folder: Folder, need_images: bool) -> LabelledData:
    classes = raw.classes or sorted({name for image in raw.images for name in image.names if name is not None})
    numbers: dict[str | None, int] = {None: ANY_CLASS} | {name: index for index, name in enumerate(classes)}
    splits: dict[str, list[LabelledImage]] = defaultdict(list)
    labelled_by: dict[tuple[str | None, str], str] = {}

    for stated in raw.images:
        if not need_images and stated.size_wh:
            path, header = stated.reference, Header(stated.size_wh, 1)
        else:
            if not (found := _find_image(raw, stated, folder)):
                continue
            path, header = found
            if (stated.split, path) in labelled_by:
                message = f"{path} already has labels in {labelled_by[stated.split, path]}; keep one set of them"
                raw.error("labelled_twice", stated.file, message)
                continue
            labelled_by[stated.split, path] = stated.file
        if image := _fit_labels(raw, stated, path, header, numbers):
            splits[stated.split or UNSPLIT].append(image)

    return LabelledData(
        Path(folder.root),
        raw.format,
        tuple(classes),
        dict(splits),
        raw.problems,
        {split or UNSPLIT: names for split, names in raw.category_names.items()},
        declares_classes=bool(raw.classes),
    )


def _find_image(raw: RawLabels, stated: RawImage, folder: Folder) -> tuple[str, Header] | None:
    paths = folder.find_images(stated.reference, stated.file, stated.split)
    if not paths:
        message = f"no image '{stated.reference}' is under {folder.root}; add it or remove its labels"
        raw.error("missing_image", stated.file, message)
    elif len(paths) > 1:
        message = f"'{stated.reference}' could be either of two images, {paths[0]} or {paths[1]}; rename or remove one"
        raw.error("ambiguous_image", stated.file, message)
    else:
        try:
            return paths[0], read_header(paths[0])
        except ImageError as error:
            raw.error("unreadable_image", paths[0], error.cause)
    return None


def _fit_labels(
    raw: RawLabels, stated: RawImage, path: str, header: Header, numbers: dict[str | None, int]
) -> LabelledImage | None:
    boxes = np.array(stated.boxes, np.float64).reshape(-1, 4)
    if stated.size_wh not in (None, header.upright_wh, header.stored_wh):
        assert stated.size_wh
        raw.error(
            "size_mismatch",
            stated.file,
            "the labels are for a {}x{} image, but {} is {}x{}; ".format(*stated.size_wh, path, *header.upright_wh)
            + "use the image that was labelled, or rescale the labels",
        )
        return None
    if header.orientation != 1 and stated.size_wh == header.stored_wh != header.upright_wh:
        boxes = header.upright_boxes(boxes)
    keep, boxes = _clean_boxes(raw, stated, boxes, header.upright_wh)
    labels = np.array([numbers[name] for name in stated.names], np.int64)
    ignored = np.array(stated.ignored, bool)
    return LabelledImage(path, *header.upright_wh, boxes[keep], labels[keep], ignored[keep], stated.source_id)


def _clean_boxes(
    raw: RawLabels, stated: RawImage, boxes: np.ndarray, size_wh: tuple[int, int]
) -> tuple[np.ndarray | slice, np.ndarray]:
    """Which boxes to keep, and all of them clipped to the image."""
    clipped = clip_to(boxes, (0, 0, *size_wh))
    if (clipped == boxes).all() and (boxes[:, 2:] > boxes[:, :2]).all():
        return slice(None), boxes

    keep = np.zeros(len(boxes), bool)
    for row, (box, inside, place) in enumerate(zip(boxes, clipped, stated.places, strict=True)):
        shown = "the box ({:g}, {:g}) to ({:g}, {:g})".format(*box)
        image = "the {}x{} image '{}'".format(*size_wh, stated.reference)
        if not np.isfinite(box).all():
            raw.error("bad_number", stated.file, f"{shown} has a value that is NaN or infinite", place)
        elif (box[2:] < box[:2]).any():
            raw.error("inverted_box", stated.file, f"{shown} has a negative size; check the order of its values", place)
        elif area(box) == 0:
            raw.warn("empty_box", stated.file, f"{shown} has no size and was dropped", place)
        elif area(inside) == 0:
            raw.error("box_outside", stated.file, f"{shown} lies wholly outside {image}; correct or remove it", place)
        else:
            keep[row] = True
            if np.abs(inside - box).max() > ROUNDING_PX:
                raw.warn("clipped_box", stated.file, f"{shown} reaches outside {image} and was clipped", place)
    return keep, clipped
