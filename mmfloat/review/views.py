"""What the page is told about finds and places, and what it sends back."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from mmfloat.errors import UserError
from mmfloat.media.images import resized
from mmfloat.ops.boxes import sides
from mmfloat.ops.placement import Rect, fitted_size
from mmfloat.reports.crops import jpeg
from mmfloat.review.decisions import LABEL, SAMPLE
from mmfloat.review.journal import Entry
from mmfloat.review.results import Mark
from mmfloat.review.review import Review
from mmfloat.review.tiles import are_in
from mmfloat.review.tracked_results import CROSSING_REACH, TrackedResults
from mmfloat.transport.notes import when

# A tile is shown with this share of it around, so that an object on its edge can be recognised.
MARGIN = 0.15
# Pixels on the long side. Phones cannot hold much larger pictures.
MAX_PICTURE_SIDE, FRAME_SIDE = 6000, 1920
MAX_MARKS, MAX_CLASS_LETTERS, USUAL_OBJECT_PX = 20_000, 100, 24


def class_name(value: Any, known: list[str]) -> str:
    """A known class, however it was typed."""
    if not (isinstance(value, str) and value.strip()) or (value not in known and len(value) > MAX_CLASS_LETTERS):
        raise UserError(f"A class needs a name of 1 to {MAX_CLASS_LETTERS} letters.")
    typed = " ".join(value.split())
    return value if value in known else next((name for name in known if name.casefold() == typed.casefold()), typed)


def marks_from(values: list[dict[str, Any]], known: list[str]) -> list[Mark]:
    if len(values) > MAX_MARKS:
        raise UserError(f"A picture may have {MAX_MARKS:,} boxes at most.")
    marks: list[Mark] = []
    for value in values:
        x1, y1, x2, y2 = box = [round(float(each), 4) for each in value["box"]]
        if not (all(map(math.isfinite, box)) and x1 <= x2 and y1 <= y2):
            raise UserError(f"{box} is no box.")
        marks.append({"box": box, "class": class_name(value["class"], known)})
        if value.get("upstream"):
            marks[-1]["upstream"] = True
    return marks


def card(review: Review, row: int) -> dict[str, Any]:
    results = review.results
    return {
        "id": row,
        "class": review.decisions.class_of(row),
        "score": round(float(results.found.scores[row]), 2),
        "image": results.picture_of(row)[0],
    }


def picture_showing(review: Review, row: int) -> int:
    name, box = review.results.picture_of(row)
    pictures = enumerate(review.results.pictures)
    if (number := next((n for n, x in pictures if x.image.name == name and are_in(box, list(x.rect))), None)) is None:
        raise UserError("That frame is not among those to label, which are some seconds apart.")
    return number


def number_of(review: Review, entry: Entry) -> int | None:
    """Of the picture or the place that an entry marked."""
    if entry.get("job") == LABEL:
        places: list[Any] = [(image.name, list(rect)) for image, rect in review.results.pictures]
    else:
        places = [place[:2] for place in review.sample.order] if review.sample and "job" in entry else []
    return places.index(key) if (key := (entry.get("sheet"), entry.get("area"))) in places else None


def shown_rect(review: Review, job: str, sheet: str, area: list[float]) -> Rect:
    margin = MARGIN * max(area[2] - area[0], area[3] - area[1]) * (job == SAMPLE)
    size_wh = review.results.images[sheet].size_wh
    left, top, right, bottom = (
        np.add(area, (-margin, -margin, margin, margin)).clip(0, size_wh * 2).round().astype(int).tolist()
    )
    return left, top, right, bottom


def picture_jpeg(review: Review, job: str, number: int) -> bytes:
    sheet, area = review.place(job, number)
    left, top, right, bottom = rect = shown_rect(review, job, sheet, area)
    size_wh = fitted_size(right - left, bottom - top, min(max(right - left, bottom - top), MAX_PICTURE_SIDE))
    return jpeg(review.results.images[sheet].pixels(rect, size_wh), 92)


@lru_cache(3)
def stretch_frames(results: TrackedResults, recording: str, start: float, end: float) -> list[tuple[float, bytes]]:
    size_wh = fitted_size(*results.record.size_wh, min(max(results.record.size_wh), FRAME_SIDE))
    return [
        (seconds, jpeg(resized(pixels, size_wh), 80)) for seconds, pixels in results.frames_of(recording, start, end)
    ]


def place_view(review: Review, job: str, number: int) -> dict[str, Any]:
    with review.lock:
        results, (sheet, area) = review.results, review.place(job, number)
        marks, entry = review.marks_to_start_from(job, sheet, area)
    is_done = bool(
        entry and entry["finished"] and (job == LABEL or (review.sample and entry["sample"] == review.sample.name))
    )
    view = {
        "number": number,
        "name": sheet,
        "area": area,
        "marks": marks,
        "finished": is_done,
        "after": entry and entry["id"],
    }
    if job == SAMPLE and isinstance(results, TrackedResults):
        record = results.record
        return view | {
            "name": f"{sheet}, {when(record, record.recordings[sheet] + area[0])}",
            "times": [seconds for seconds, _ in stretch_frames(results, sheet, area[0], area[2])],
            "size": record.size_wh,
            "line": record.line,
            "downstream": record.downstream_xy,
            "reach": CROSSING_REACH.tolist(),
        }
    boxes = (
        np.reshape([mark["box"] for mark in marks], (-1, 4))
        if isinstance(results, TrackedResults)
        else results.found.boxes[:5000]
    )
    usual = float(np.median(sides(boxes))) if len(boxes) else USUAL_OBJECT_PX
    return view | {"shown": shown_rect(review, job, sheet, area), "usual": usual}
