"""VisDrone-DET: one text file per image, with rows of x, y, width, height, flag, category, truncation, occlusion."""

from mmfloat.datasets.formats.folder import Folder
from mmfloat.datasets.formats.raw import RawImage, RawLabels
from mmfloat.datasets.formats.text_rows import label_files, rows_of
from mmfloat.media.names import stem
from mmfloat.media.numbers import decimal

SUFFIXES = ()
CLASSES = ("pedestrian", "people", "bicycle", "car", "van", "truck", "tricycle", "awning-tricycle", "bus", "motor")
# Category 0 marks regions to ignore, and 11 ("others") is not scored.
_CATEGORIES: dict[float, str | None] = {0: None, **dict(enumerate(CLASSES, 1)), 11: None}


def read(folder: Folder, only_file: str | None) -> RawLabels:
    raw = RawLabels("visdrone", classes=list(CLASSES))
    for path in label_files(folder, "visdrone"):
        image = RawImage(stem(path), path)
        raw.images.append(image)
        for line, fields in rows_of(raw, path):
            try:
                x, y, width, height, flag, category = map(decimal, fields[:6])
            except ValueError:
                raw.error("bad_number", path, "a row must start with x, y, width, height, flag and category", line)
                continue
            if category in _CATEGORIES:
                image.add((x, y, x + width, y + height), _CATEGORIES[category] if flag else None, line)
            else:
                raw.error("unknown_class", path, f"category {category:g} is out of VisDrone's range, 0 to 11", line)
    return raw
