"""Reading detections back: as `mmfloat detect` wrote them, or as a user has edited or made them."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import shapely

from mmfloat.datasets.formats.raw import IGNORE_NAME, YES
from mmfloat.datasets.formats.table import DEFAULT_CLASS
from mmfloat.datasets.formats.table_columns import SHAPES, box_columns, box_shape
from mmfloat.errors import UserError
from mmfloat.inference.outputs import DETECTOR, IMAGES
from mmfloat.media.names import fold
from mmfloat.media.table_reading import Row, Table, named_columns
from mmfloat.media.tables import from_text
from mmfloat.ops.boxes import iou
from mmfloat.ops.detections import Detections
from mmfloat.ops.nms import SAME_OBJECT_IOU

# Rounding may put a box this far outside its image, in pixels.
BOX_SLACK = 2


class Found(NamedTuple):
    x1: float
    y1: float
    x2: float
    y2: float
    score: float
    label: int


class DetectionsTable:
    def __init__(self, path: Path) -> None:
        self.table = Table.open(path, box_columns, "image, class, score, x1, y1, x2, y2")
        if not (shape := box_shape(self.table.header)):
            cells = self.table.header.cells
            raise UserError(f"{path}: the columns {cells} do not say where a box is. Name them x1, y1, x2, y2.")
        self._shape = shape
        self._labels: dict[str, int] = {}
        self.classes: list[str] = []  # of the rows read so far

    def knowing(self, classes: list[str]) -> Self:
        for name in classes:
            self._label(name)
        return self

    def _label(self, name: str) -> int:
        if name not in self._labels:
            self._labels[name] = self._labels.setdefault(fold(name), len(self.classes))
            if self._labels[name] == len(self.classes):
                self.classes.append(name)
        return self._labels[name]

    def has_box(self, row: Row) -> bool:
        is_region = row.get("ignore", "").lower() in YES or row.get("class", "").casefold() == IGNORE_NAME
        return not is_region and any(row[column] for column in self._shape)

    def found(self, line: int, row: Row) -> Found:
        box = SHAPES[self._shape](*[self.table.number(line, row, column) for column in self._shape])
        score = self.table.number(line, row, "score") if row.get("score") else 1.0
        return Found(*box, score, self._label(from_text(row.get("class") or DEFAULT_CLASS)))


def detections_of(rows: list[Found]) -> Detections:
    """Many tools write a box once for each class that it may have. Boxes of one class may be a crowd, and stay."""
    values = np.array(rows, float).reshape(-1, 6)
    found = Detections(values[:, :4], values[:, 4], values[:, 5].astype(np.int64))
    if not rows or not np.ptp(found.labels):
        return found
    ranks, shapes = np.argsort(np.argsort(-found.scores, kind="stable")), shapely.box(*found.boxes.T)
    ours, theirs = shapely.STRtree(shapes).query(shapes)
    is_beaten = (found.labels[ours] != found.labels[theirs]) & (ranks[ours] > ranks[theirs])
    is_beaten &= iou(found.boxes[ours], found.boxes[theirs]) > SAME_OBJECT_IOU
    return found[np.setdiff1d(np.arange(len(found)), ours[is_beaten])]


def images_beside(detections: Path) -> Table | None:
    """The list of what was searched, if `mmfloat detect` wrote one. Older ones have no seconds."""
    needed = {name: name for name in ("image", "width", "height", "tiles", "problem")}

    def columns_of(cells: list[str]) -> dict[str, int] | None:
        columns = named_columns(cells, needed | {"seconds": "seconds"})
        return columns if columns.keys() >= needed.keys() else None

    with suppress(UserError):  # none, or some other file of that name
        return Table.open(detections.with_name(IMAGES), columns_of, "")
    return None


def detector_beside(detections: Path) -> dict[str, Any]:
    """What `mmfloat detect` recorded of its model, if it wrote this table."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        record = json.loads(detections.with_name(DETECTOR).read_bytes())
        kinds = {"model": str, "score_threshold": float, "is_shipped": bool, "classes": list}
        return {key: kind(record[key]) for key, kind in kinds.items()}
    return {}


def provenance(detections: Path | None, model: dict[str, Any]) -> tuple[str, list[str]]:
    """Where a report's detections came from, and what its reader should know of that."""
    origins = [detections.name] if detections else []
    origins += ["{model}, at scores above {score_threshold:.2f}".format(**model)] if model else []
    note = (
        "The shipped model takes rocks, pale leaves and other things on land for litter, and misses real litter too. "
        "Look at what it found before you use its counts."
    )
    return ", made by ".join(origins), [note] if model.get("is_shipped") else []
