"""The header of a box-per-row CSV file: its columns by name, and how the file writes numbers."""

import csv
import io
import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass

from mmfloat.datasets.formats.raw import Box

MAX_TITLE_ROWS = 20

# Each column's names, likeliest first, in lower case and without separators.
IMAGE_NAMES = "filename imagename imagefile imagepath filepath file image path img photo picture imageid"
_NAMES = {
    "image": IMAGE_NAMES,
    "folder": "folder directory dir",
    "class": "classname labelname categoryname class label category classes labels objectclass object type tag "
    "name classid categoryid",
    "xmin": "xmin x1 left minx xtl bboxx bboxleft",
    "ymin": "ymin y1 top miny ytl bboxy bboxtop",
    "xmax": "xmax x2 right maxx xbr",
    "ymax": "ymax y2 bottom maxy ybr",
    "x_center": "xcenter xcentre cx centerx centrex xc",
    "y_center": "ycenter ycentre cy centery centrey yc",
    "box_width": "bboxwidth boxwidth bboxw w",
    "box_height": "bboxheight boxheight bboxh h",
    "image_width": "imagewidth imgwidth",
    "image_height": "imageheight imgheight",
    "width": "width",
    "height": "height",
    "split": "split subset set",
    "ignore": "ignore ignored difficult iscrowd",
    "score": "score confidence",
    "x": "x",
}
# The columns of each way to give a box, and its corners from them.
SHAPES: dict[tuple[str, ...], Callable[..., Box]] = {
    ("xmin", "ymin", "xmax", "ymax"): lambda x1, y1, x2, y2: (x1, y1, x2, y2),
    ("xmin", "ymin", "box_width", "box_height"): lambda x, y, w, h: (x, y, x + w, y + h),
    ("x_center", "y_center", "box_width", "box_height"): lambda x, y, w, h: (
        x - w / 2,
        y - h / 2,
        x + w / 2,
        y + h / 2,
    ),
}
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    cells: list[str]
    columns: dict[str, int]
    decimal_marks: str  # those that some number in the file uses beyond doubt

    @property
    def shape(self) -> tuple[str, ...] | None:
        return next((shape for shape in SHAPES if self.columns.keys() >= set(shape)), None)

    def number(self, text: str) -> float:
        if text.isdecimal():
            return float(text)
        text = "".join(text.split())  # spaces between thousands
        if "." in text and "," in text:  # the later mark is the decimal one
            text = text.replace("," if text.rfind(".") > text.rfind(",") else ".", "")
        elif (doubtful := _MAYBE_THOUSANDS.fullmatch(text)) and doubtful[1] not in self.decimal_marks:
            if self.decimal_marks:
                return float(text.replace(doubtful[1], ""))
            if doubtful[1] != ("," if self.delimiter == ";" else "."):
                raise ValueError(f"the '{doubtful[1]}' in '{text}' could mark thousands or decimals")
        return float(text.replace(",", "."))


def named_columns(cells: list[str], known_names: dict[str, str]) -> dict[str, int]:
    names = [re.sub(r"\((px|pixels?|deg|degrees)\)|[^\w%]|_", "", cell.casefold()) for cell in cells]
    return {
        column: names.index(name)
        for column, known in known_names.items()
        for name in reversed(known.split())
        if name in names
    }


def box_columns(cells: list[str]) -> dict[str, int] | None:
    columns = named_columns(cells, _NAMES)
    has_box = (
        columns.keys() & {"xmin", "xmax", "x_center"}
        or columns.keys() >= {"x", "box_width"}
        or columns.keys() >= {"x", "width"}
    )
    if "image" not in columns or not has_box:
        return None
    # A bare width is the image's if the box is given by its corners, or has a width of its own.
    owner = "image" if "xmax" in columns or "box_width" in columns else "box"
    return {f"{owner}_{side}": columns[side] for side in ("width", "height") if side in columns} | columns


def _decimal_marks(text: str, delimiter: str) -> str:
    def is_used(mark: str) -> bool:
        edge = '"' if mark == delimiter else rf'["\n {re.escape(delimiter)}]'
        number = rf"(?:(?:0|\d{{4,}})[{mark}]\d+|\d+[{mark}](?:\d\d?|\d{{4,}}))"
        return re.search(rf"{edge}{number}(?:{edge}|$)", text) is not None

    return "".join(filter(is_used, ".,"))


def find_header(text: str, columns_of: Callable[[list[str]], dict[str, int] | None] = box_columns) -> Header | None:
    for line, row in enumerate(itertools.islice(io.StringIO(text), MAX_TITLE_ROWS + 1), 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([row[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            if columns := columns_of(cells):
                return Header(
                    line, delimiter, [cell.strip() for cell in cells], columns, _decimal_marks(text, delimiter)
                )
    return None
