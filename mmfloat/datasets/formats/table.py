"""CSV with one box per row. Columns are found by name."""

import csv
import io
import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass

from mmfloat.datasets.folder import Folder, split_named_by, splits_of_files
from mmfloat.datasets.formats.raw import YES, Box, RawImage, RawLabels, class_name

SUFFIXES = (".csv", ".tsv")
DEFAULT_CLASS = "object"
MAX_TITLE_ROWS = 20

# Each column's names, likeliest first, in lower case and without separators.
_NAMES = {
    "image": "filename imagename imagefile imagepath filepath file image path img photo imageid",
    "class": "classname labelname categoryname class label category name classid categoryid",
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
_SHAPES: dict[tuple[str, ...], Callable[..., Box]] = {
    ("xmin", "ymin", "xmax", "ymax"): lambda x1, y1, x2, y2: (x1, y1, x2, y2),
    ("xmin", "ymin", "box_width", "box_height"): lambda x, y, w, h: (x, y, x + w, y + h),
    ("x_center", "y_center", "box_width", "box_height"): lambda x, y, w, h: (
        x - w / 2,
        y - h / 2,
        x + w / 2,
        y + h / 2,
    ),
}
_MAYBE_THOUSANDS = re.compile(r"[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class _Header:
    line: int
    delimiter: str
    cells: list[str]
    columns: dict[str, int]

    @property
    def shape(self) -> tuple[str, ...] | None:
        return next((shape for shape in _SHAPES if self.columns.keys() >= set(shape)), None)

    def number(self, text: str) -> float:
        if "," not in text:
            return float(text)
        if "." in text:  # the later mark is the decimal one
            text = text.replace("," if text.rfind(".") > text.rfind(",") else ".", "")
        elif self.delimiter == "," and _MAYBE_THOUSANDS.fullmatch(text):
            raise ValueError(f"the comma in '{text}' could mark thousands or decimals")
        return float(text.replace(",", "."))


def _columns(cells: list[str]) -> dict[str, int]:
    present = {re.sub(r"\(.*\)|[\W_]", "", cell.casefold()): index for index, cell in reversed(list(enumerate(cells)))}
    columns = {
        column: present[name] for column, names in _NAMES.items() for name in reversed(names.split()) if name in present
    }
    # A bare width is the image's if the box is given by its corners, or has a width of its own.
    owner = "image" if "xmax" in columns or "box_width" in columns else "box"
    return {f"{owner}_{side}": columns[side] for side in ("width", "height") if side in columns} | columns


def _find_header(text: str) -> _Header | None:
    for line, row in enumerate(itertools.islice(io.StringIO(text), MAX_TITLE_ROWS + 1), 1):
        for delimiter in ",;\t|":
            cells = [
                cell.strip()
                for cell in next(csv.reader([row[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            ]
            columns = _columns(cells)
            if "image" in columns and (
                columns.keys() & {"xmin", "xmax", "x_center"} or columns.keys() >= {"x", "box_width"}
            ):
                return _Header(line, delimiter, cells, columns)
    return None


def read(folder: Folder, only_file: str | None) -> RawLabels:
    raw = RawLabels("csv")
    tables = {}
    for path in [only_file] if only_file else [path for suffix in SUFFIXES for path in folder.files[suffix]]:
        text = raw.read_text(path)
        header = _find_header(text)
        if header and not header.shape:
            ways = "; or ".join(", ".join(shape) for shape in _SHAPES)
            message = f"the columns {header.cells} do not say where a box is. Name them {ways}"
            raw.error("unreadable_labels", path, message, header.line)
        elif header and (only_file or "score" not in header.columns):  # with scores, it holds detections
            tables[path] = header, text
        elif only_file and not raw.problems:
            raw.error(
                "unreadable_labels", path, "no row names the columns, as in: filename, class, xmin, ymin, xmax, ymax"
            )
    # Images that one file does not mention may be labelled in another beside it.
    raw.lists_all_images = bool(only_file) and sum(len(folder.files[suffix]) for suffix in SUFFIXES) > 1
    for path, split in splits_of_files(folder, list(tables)).items():
        try:
            _read_table(raw, path, split, *tables[path])
        except csv.Error as error:
            raw.error("unreadable_labels", path, f"this is not valid CSV ({error}); check its quotes")
    return raw


def _read_table(raw: RawLabels, path: str, split: str | None, header: _Header, text: str) -> None:
    shape = header.shape
    assert shape
    images: dict[tuple[str, str | None], RawImage] = {}
    stated_sizes: dict[tuple[str, str | None], set[tuple[float, float]]] = {}
    sizes_are_the_boxes = True
    lines = itertools.islice(io.StringIO(text), header.line, None)
    rows = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=header.delimiter != "\t", strict=False)
    width = len(header.cells)
    for cells in rows:
        line = header.line + rows.line_num
        cells = [cell.strip() for cell in cells] + [""] * (width - len(cells))
        if not any(cells) or cells[:width] == header.cells:
            continue
        row = {column: cells[index] for column, index in header.columns.items()}
        if any(cells[width:]) or not row["image"]:
            cause = "has more fields than the header" if row["image"] else "names no image"
            raw.error("unreadable_labels", path, f"this row {cause}", line)
            continue
        row_split = (split_named_by(row["split"]) or re.sub(r"\W+", "-", row["split"])) if row.get("split") else split
        key = row["image"], row_split
        image = images.get(key) or images.setdefault(key, RawImage(row["image"], path, row_split))
        try:
            size = None
            if row.get("image_width") and row.get("image_height"):
                size = header.number(row["image_width"]), header.number(row["image_height"])
                stated_sizes.setdefault(key, set()).add(size)
            if not any(row[column] for column in shape):
                continue  # an image without objects
            box = _SHAPES[shape](*[header.number(row[column]) for column in shape])
        except ValueError as error:
            raw.error("bad_number", path, f"{', '.join(shape)} and the image's size must be numbers: {error}", line)
            continue
        if size and not (abs(box[2] - box[0] - size[0]) <= 1 and abs(box[3] - box[1] - size[1]) <= 1):
            sizes_are_the_boxes = False
        if name := row.get("class", DEFAULT_CLASS):
            image.add(box, class_name(name), line, row.get("ignore", "").lower() in YES)
        else:
            raw.error("unknown_class", path, "this box has no class", line)

    for key, sizes in () if sizes_are_the_boxes else stated_sizes.items():
        if len(sizes) > 1:
            raw.error("size_mismatch", path, f"the rows of '{key[0]}' give it several sizes: {sorted(sizes)[:3]}")
            continue
        image_width, image_height = sizes.pop()
        if 0 < image_width < 1e9 and 0 < image_height < 1e9:
            images[key].size_wh = int(image_width), int(image_height)
    raw.images += images.values()
