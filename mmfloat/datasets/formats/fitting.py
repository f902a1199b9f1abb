"""Fitting an image's stated boxes to its real size and orientation, with everything repaired or refused on record."""

import numpy as np

from mmfloat.datasets.formats.raw import LARGEST_FRACTION, RawImage, RawLabels
from mmfloat.datasets.labels import LabelledImage
from mmfloat.media.images import Header
from mmfloat.ops.boxes import area
from mmfloat.ops.placement import clip_to

# Less than this much overhang is rounding, and is clipped without a word.
ROUNDING_PX = 0.51
# A box with less of its area on the image was not drawn on this image.
MIN_SHARE_INSIDE = 0.05


def fit_labels(
    raw: RawLabels, stated: RawImage, path: str, header: Header, numbers: dict[str | None, int]
) -> LabelledImage | None:
    size = header.upright_wh
    if stated.size_wh and stated.size_wh not in (size, header.stored_wh):
        message = "the labels are for a {}x{} image, but {} is {}x{}".format(*stated.size_wh, path, *size)
        raw.error("size_mismatch", stated.file, f"{message}; use the image that was labelled, or rescale the labels")
        return None
    boxes = np.array(stated.boxes, np.float64).reshape(-1, 4)
    if not raw.in_fractions and len(boxes) and 0 < boxes.max() <= LARGEST_FRACTION and (boxes % 1).any():
        message = f"the boxes of '{stated.reference}' look like fractions of its sides, but this format is in pixels"
        raw.error("bad_number", stated.file, message, stated.places[0])
        return None
    if header.orientation != 1 and len(boxes) and _drawn_on_stored_pixels(raw, stated, path, header, boxes):
        boxes = header.upright_boxes(boxes)
    if raw.in_fractions:
        boxes *= size * 2
    keep, boxes = _clean_boxes(raw, stated, boxes, size)
    labels = np.array([numbers[name] for name in stated.names], np.int64)
    return LabelledImage(path, *size, boxes[keep], labels[keep], np.array(stated.ignored, bool)[keep], stated.source_id)


def _drawn_on_stored_pixels(raw: RawLabels, stated: RawImage, path: str, header: Header, boxes: np.ndarray) -> bool:
    """Some labelling tools turn a photo upright by its EXIF tag, and some do not."""
    if header.stored_wh != header.upright_wh and not raw.in_fractions:
        if stated.size_wh:
            return stated.size_wh == header.stored_wh
        fits_stored, fits_upright = (
            (boxes[:, 2:] <= np.add(size, 1)).all() for size in (header.stored_wh, header.upright_wh)
        )
        if fits_stored != fits_upright:
            return bool(fits_stored)
    raw.warn(
        "orientation_undecided",
        path,
        f"it has EXIF orientation {header.orientation}, and nothing in {stated.file} shows whether it was labelled "
        "upright. That was assumed; look at its boxes in the picture that 'mmfloat data check' draws",
    )
    return False


def _clean_boxes(
    raw: RawLabels, stated: RawImage, boxes: np.ndarray, size_wh: tuple[int, int]
) -> tuple[np.ndarray | slice, np.ndarray]:
    """Which boxes to keep, and all of them clipped to the image."""
    clipped = clip_to(boxes, (0, 0, *size_wh))
    sound = ((np.abs(clipped - boxes) <= ROUNDING_PX).all(1)) & (clipped[:, 2:] > clipped[:, :2]).all(1)
    if sound.all():
        return slice(None), clipped

    image = "the {}x{} image '{}'".format(*size_wh, stated.reference)
    for row in np.flatnonzero(~sound):
        box, place = boxes[row], stated.places[row]
        shown = "the box ({:g}, {:g}) to ({:g}, {:g})".format(*box)
        if not np.isfinite(box).all():
            raw.error("bad_number", stated.file, f"{shown} has a value that is NaN or infinite", place)
        elif (box[2:] < box[:2]).any():
            raw.error("inverted_box", stated.file, f"{shown} has a negative size; check the order of its values", place)
        elif area(box) == 0:
            raw.warn("empty_box", stated.file, f"{shown} has no size and was dropped", place)
        elif area(clipped[row]) < MIN_SHARE_INSIDE * area(box):
            raw.error("box_outside", stated.file, f"{shown} lies outside {image}; correct or remove it", place)
        else:
            sound[row] = True
            raw.warn("clipped_box", stated.file, f"{shown} reaches outside {image} and was clipped", place)
    return sound, clipped
