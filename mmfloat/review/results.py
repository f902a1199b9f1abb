"""What every kind of result looks like to a review: finds, each a box on a named sheet.

A sheet is an image, or for a count a recording, on which x is the time and y the place along the line.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, NotRequired, TypedDict

import numpy as np
import shapely

from mmfloat.ops.detections import Detections
from mmfloat.ops.placement import Rect
from mmfloat.reports.crops import SIDE, crop_jpeg, surroundings
from mmfloat.review.origin import Image, Origin
from mmfloat.review.tiles import tile_side, tiles_of

Mark = TypedDict(
    "Mark",
    {"box": list[float], "class": str, "upstream": NotRequired[bool], "row": NotRequired[int]},  # `row` is of a find
)
# A map is labelled in parts of about this many pixels across.
MAP_PART_SIDE = 1536
# Closer than in a report, since the object itself is to be judged.
LEAST_CROP_PIXELS = 90


class Picture(NamedTuple):
    """What is labelled at once."""

    image: Image
    rect: Rect


@dataclass(eq=False)
class Results(ABC):
    folder: Path
    origin: Origin
    table: Path
    classes: list[str]
    images: dict[str, Image]
    sheets: np.ndarray  # by find: its sheet's name
    found: Detections
    weights: np.ndarray  # what each adds to the count
    leads: np.ndarray  # the find that stands for its object, or -1 if it is of none

    place_word = "tiles"

    @cached_property
    def rows_on(self) -> dict[str, np.ndarray]:
        rows: dict[str, list[int]] = {}
        for row, name in enumerate(self.sheets.tolist()):
            rows.setdefault(name, []).append(row)
        return {name: np.array(each) for name, each in rows.items()}

    @property
    def line(self) -> list[float] | None:
        """For sheets of time and place: the line and its direction, without which their boxes mean nothing."""
        return None

    def sheet_names(self) -> list[str]:
        return list(self.images)

    def mark_of(self, row: int) -> Mark:
        return {"box": self.found.boxes[row].tolist(), "class": self.classes[self.found.labels[row]], "row": row}

    def crop(self, row: int) -> bytes:
        image, box = self.images[self.sheets[row]], self.found.boxes[row]
        rect = surroundings(box, image.size_wh, LEAST_CROP_PIXELS)
        return crop_jpeg(image.pixels(rect, (SIDE, SIDE)), rect, box)

    def picture_of(self, row: int) -> tuple[str, np.ndarray]:
        """The name of an image that shows a find, and its box there."""
        return self.sheets[row], self.found.boxes[row]

    def counted_part(self, image: Image) -> shapely.Geometry | None:
        """None if that is all of it."""
        return raster.outline() if (raster := image.raster) else None

    def places(self) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Each sheet, the grid of rectangles that covers it, and which of those can add to the count."""
        side = tile_side(self.found.boxes)
        for image in self.images.values():
            tiles, part = tiles_of(image.size_wh, side), self.counted_part(image)
            yield (
                image.name,
                tiles,
                np.ones(len(tiles), bool) if part is None else shapely.intersects(shapely.box(*tiles.T), part),
            )

    def worth(self, sheet: str, marks: Sequence[Mark]) -> np.ndarray:
        """What each adds to the count."""
        return np.ones(len(marks))

    def usual_worth(self) -> float:
        """Of an object, for when none was found."""
        return 1.0

    def population(self) -> Any:
        """Plain data that changes if the true count could. A sample holds for as long as it stays the same."""
        return [[image.name, image.size_wh] for image in self.images.values()]

    @cached_property
    def pictures(self) -> list[Picture]:
        """In a shuffled order, so that the first few are of all kinds."""
        pictures = []
        for image in self.images.values():
            is_map = max(image.size_wh) > 2 * MAP_PART_SIDE and image.path.suffix.lower() in (".tif", ".tiff")
            parts = tiles_of(image.size_wh, MAP_PART_SIDE).astype(int).tolist() if is_map else [(0, 0, *image.size_wh)]
            pictures += [Picture(image, (x1, y1, x2, y2)) for x1, y1, x2, y2 in parts]
        return [pictures[index] for index in np.random.default_rng(0).permutation(len(pictures))]

    def found_in(self, image: Image) -> list[Mark]:
        """The detector's own boxes."""
        return [self.mark_of(row) for row in self.rows_on.get(image.name, np.zeros(0, int)).tolist()]

    def command_again(self) -> list[str]:
        """The arguments of `mmfloat` that make such results, but for the model and the folder."""
        arguments = [self.origin.command, *self.origin.sources]
        for name, value in self.options().items():
            flag = "--no-heading-check" if name == "check_headings" else f"--{name.replace('_', '-')}"
            if isinstance(value, bool):
                arguments += [flag] if value != (name == "check_headings") else []
            else:
                arguments += [flag, *map(str, np.ravel(value).tolist())]
        return arguments

    def options(self) -> dict[str, Any]:
        return self.origin.options

    @abstractmethod
    def publish(self, out: Path, checked: dict[str, list[Mark]], review: dict[str, Any]) -> None:
        """Writes the tables and the report again, with these marks in place of the finds on their sheets."""
