"""Labels as a file states them, before they are checked against their images."""

import json
import math
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from mmfloat.datasets.labels import Problem

Box = tuple[float, float, float, float]  # x1, y1, x2, y2

# What SeaDronesSee and copies of VisDrone call regions that are not to be scored. It is no class.
IGNORE_NAME = "ignored"
_IGNORE_NAMES = re.compile(r"ignored?([-_ ]regions?)?", re.IGNORECASE)
# A fraction may overshoot a little; beyond this it is a pixel value.
LARGEST_FRACTION = 1.5
YES = frozenset({"1", "1.0", "true", "yes", "y", "x"})


@lru_cache(maxsize=4096)
def class_name(text: str) -> str | None:
    """In one Unicode spelling and without stray spaces, or None for an ignore region."""
    name = " ".join(unicodedata.normalize("NFKC", text).split())
    return None if _IGNORE_NAMES.fullmatch(name) else name


def turned(box: Box, degrees: float) -> Box:
    """CVAT stores a turned box upright, with its angle as an attribute. This is the box around the turned one."""
    if not degrees:
        return box
    x1, y1, x2, y2 = box
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    half_w, half_h = ((x2 - x1) * cos + (y2 - y1) * sin) / 2, ((x2 - x1) * sin + (y2 - y1) * cos) / 2
    x, y = (x1 + x2) / 2, (y1 + y2) / 2
    return x - half_w, y - half_h, x + half_w, y + half_h


def around(points: Any) -> Box:
    """Of x, y pairs. In NumPy, whose minimum does not pass over a NaN."""
    points = np.reshape(np.array(points, float), (-1, 2))
    return (*points.min(0).tolist(), *points.max(0).tolist())


def around_ellipse(x: float, y: float, radius_x: float, radius_y: float, degrees: float = 0) -> Box:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    half_w, half_h = math.hypot(radius_x * cos, radius_y * sin), math.hypot(radius_x * sin, radius_y * cos)
    return x - half_w, y - half_h, x + half_w, y + half_h


@dataclass(slots=True)
class RawImage:
    reference: str  # the image's path or name
    file: str  # the label file
    split: str | None = None
    size_wh: tuple[int, int] | None = None  # as annotated
    source_id: int | str | None = None
    other_reference: str | None = None  # to try if `reference` finds nothing
    boxes: list[Box] = field(default_factory=list)
    names: list[str | None] = field(default_factory=list)  # None for an ignore region of any class
    ignored: list[bool] = field(default_factory=list)
    # Each box's line, or what stands for it in a file without lines.
    places: list[int | str] = field(default_factory=list)

    def add(self, box: Box, name: str | None, place: int | str, ignored: bool = False) -> None:
        self.boxes.append(box)
        self.names.append(name)
        self.ignored.append(ignored or name is None)
        self.places.append(place)


@dataclass
class RawLabels:
    format: str
    in_fractions: bool = False  # of the image's sides, instead of pixels
    lists_all_images: bool = False  # so that an image without an entry is no part of the data
    names_are_made_up: bool = False
    images: list[RawImage] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)  # as declared, in order; empty if the files declare none
    problems: list[Problem] = field(default_factory=list)
    category_names: dict[str | None, dict[int | str, str | None]] = field(default_factory=dict)
    # Images that a list or a data.yaml puts in a split.
    listed_splits: dict[str, str] = field(default_factory=dict)
    splits_with_lists: set[str] = field(default_factory=set)

    def error(self, kind: str, file: str, message: str, place: int | str | None = None) -> None:
        self.problems.append(Problem("error", kind, file, *_placed(message, place)))

    def warn(self, kind: str, file: str, message: str, place: int | str | None = None) -> None:
        self.problems.append(Problem("warning", kind, file, *_placed(message, place)))

    def read_text(self, path: str) -> str:
        try:
            return Path(path).read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            self.error("unreadable_labels", path, "this is not UTF-8 text; save it with that encoding")
        except OSError as error:
            self.error("unreadable_labels", path, f"this cannot be read ({error.strerror})")
        return ""

    def parse_json(self, path: str, content: bytes) -> Any:
        try:
            return json.loads(content)
        except ValueError as error:
            message = f"this is not valid JSON ({error}); export it again"
            self.error("unreadable_labels", path, message, getattr(error, "lineno", None))
            return None

    @contextmanager
    def reading_entries(self, path: str, place: int | str | None = None) -> Iterator[None]:
        try:
            yield
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            message = f"an entry lacks a field or has one of the wrong kind ({error!r})"
            self.error("unreadable_labels", path, message, place)

    def skip_shape(self, path: str, shape: str, place: int | str) -> None:
        self.warn("shape_without_box", path, f"a shape of the kind '{shape}' gives no box, and was dropped", place)

    def declare(self, names: list[str | None]) -> list[str | None]:
        """Adds a file's classes, and returns them as earlier files spelt them."""
        earlier = {name.casefold(): name for name in self.classes}
        spelt = [name if name is None or name in self.classes else earlier.get(name.casefold(), name) for name in names]
        self.classes = list(dict.fromkeys(self.classes + [name for name in spelt if name is not None]))
        return spelt


def _placed(message: str, place: int | str | None) -> tuple[str, int | None]:
    return (f"{place}: {message}", None) if isinstance(place, str) else (message, place)
