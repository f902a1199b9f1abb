"""CSV with one box per row."""

import io
import re
from functools import partial
from pathlib import Path

from mmfloat.datasets.formats.conventions import split_named_by
from mmfloat.datasets.formats.folder import Folder, splits_of_files
from mmfloat.datasets.formats.layout import copy_images
from mmfloat.datasets.formats.raw import IGNORE_NAME, YES, RawImage, RawLabels, class_name
from mmfloat.datasets.formats.table_columns import SHAPES, box_columns, box_shape
from mmfloat.datasets.labels import ANY_CLASS, UNSPLIT, LabelledData
from mmfloat.media.table_reading import Header, find_header, table_rows
from mmfloat.media.tables import from_text, table_writer

SUFFIXES = (".csv", ".tsv")
DEFAULT_CLASS = "object"
_BLANK = frozenset({"", "NA", "N/A", "n/a"})
_NO = frozenset({"", "0", "0.0", "false", "no", "n", "na"})
_WRITTEN_COLUMNS = (
    "filename",
    "image_width",
    "image_height",
    "split",
    "class",
    "xmin",
    "ymin",
    "xmax",
    "ymax",
    "ignore",
)
_NO_HEADER = "no row names its columns, as in: filename, class, xmin, ymin, xmax, ymax (in pixels)"


def read(folder: Folder, only_file: str | None) -> RawLabels:
    raw = RawLabels("csv")
    everywhere = [path for suffix in SUFFIXES for path in folder.files[suffix]]
    tables = {}
    for path in [only_file] if only_file else everywhere:
        text = raw.read_text(path)
        header = find_header(text, box_columns)
        if header is None and text and only_file:
            raw.error("unreadable_labels", path, _NO_HEADER)
        elif header is None:
            if any(map(folder.index.namesakes, re.findall(r'[^,;|"\t\n/\\]+\.\w+', text[:20_000]))):
                raw.warn("file_skipped", path, f"it names images but was not read: {_NO_HEADER}")
        elif not box_shape(header):
            ways = "; or ".join(", ".join(shape) for shape in SHAPES)
            message = f"the columns {header.cells} do not say where a box is. Name them {ways}"
            raw.error("unreadable_labels", path, message, header.line)
        elif "score" in header.columns and not only_file:
            raw.warn(
                "file_skipped", path, "it has scores, so it was taken for detections; to use it, give it as --data"
            )
        else:
            tables[path] = header, text
    # An image that these files do not mention may be labelled in one that was not read.
    raw.lists_all_images = len(everywhere) > 1 if only_file else bool(raw.problems)
    for path, split in splits_of_files(folder, list(tables)).items():
        _read_table(raw, path, split, *tables[path])
    return raw


def _read_table(raw: RawLabels, path: str, split: str | None, header: Header, text: str) -> None:
    shape = box_shape(header)
    assert shape
    if "class" not in header.columns:
        raw.warn(
            "no_class_column", path, f"none of {header.cells} is named 'class', so every box is an '{DEFAULT_CLASS}'"
        )
    images: dict[tuple[str, str | None], RawImage] = {}
    stated_sizes: dict[tuple[str, str | None], set[tuple[float, float]]] = {}
    sizes_are_the_boxes = True
    for line, row in table_rows(header, io.StringIO(text), partial(raw.error, "unreadable_labels", path)):
        row |= {column: from_text(row[column]) for column in row.keys() & {"image", "class"}}
        row_split = (split_named_by(row["split"]) or re.sub(r"\W+", "-", row["split"])) if row.get("split") else split
        key = f"{row['folder']}/{row['image']}" if row.get("folder") else row["image"], row_split
        image = images.get(key) or images.setdefault(key, RawImage(key[0], path, row_split))
        name, flag = row.get("class", DEFAULT_CLASS), row.get("ignore", "").lower()
        values = [row[column] for column in shape]
        try:
            size = None
            if not _BLANK & {row.get("image_width", ""), row.get("image_height", "")}:
                size = header.number(row["image_width"]), header.number(row["image_height"])
                stated_sizes.setdefault(key, set()).add(size)
            box = None if _BLANK.issuperset(values) else SHAPES[shape](*map(header.number, values))
        except ValueError as error:
            raw.error("bad_number", path, f"{', '.join(shape)} and the image's size must be numbers: {error}", line)
            continue
        if box is None:
            if "class" in row and name not in _BLANK:
                raw.warn("class_without_box", path, f"'{name}' has no box, so this row marks no object", line)
        elif not name:
            raw.error("unknown_class", path, "this box has no class", line)
        elif flag not in YES and flag not in _NO:
            raw.error(
                "unreadable_labels", path, f"'{flag}' could mean that the box is ignored or not; use 1 or 0", line
            )
        else:
            # Spreadsheets write a class id 1 as 1.0.
            image.add(
                box, class_name(name[:-2] if name[-2:] == ".0" and name[:-2].isdecimal() else name), line, flag in YES
            )
            if size and not (abs(box[2] - box[0] - size[0]) <= 1 and abs(box[3] - box[1] - size[1]) <= 1):
                sizes_are_the_boxes = False

    for key, sizes in () if sizes_are_the_boxes else stated_sizes.items():
        if len(sizes) > 1:
            raw.error("size_mismatch", path, f"the rows of '{key[0]}' give it several sizes: {sorted(sizes)[:3]}")
            continue
        image_width, image_height = sizes.pop()
        if 0 < image_width < 1e9 and 0 < image_height < 1e9:
            images[key].size_wh = int(image_width), int(image_height)
    raw.images += images.values()


def write(data: LabelledData, out: Path) -> None:
    """An image without objects has a row without a box."""
    with table_writer(out / "labels.csv", _WRITTEN_COLUMNS) as add:
        for split, copies in copy_images(data, lambda split: out / "images").items():
            for image, copy in copies:
                start = copy.name, image.width, image.height, "" if split == UNSPLIT else split
                names = (IGNORE_NAME if label == ANY_CLASS else data.classes[label] for label in image.labels)
                boxes = zip(names, image.boxes.round(6).tolist(), image.ignored.tolist(), strict=True)
                add([(*start, name, *box, int(ignored)) for name, box, ignored in boxes] or [(*start, *[""] * 6)])
