"""Oriented boxes as DOTA and Roboflow's 'YOLOv5 Oriented Bounding Boxes' have them, each read as the box around it.

There is a text file for each image, with rows of four corners in pixels, a class and whether it is difficult.
"""

from mmfloat.datasets.formats.folder import Folder
from mmfloat.datasets.formats.raw import RawImage, RawLabels, around, class_name
from mmfloat.datasets.formats.text_rows import DOTA_TITLE, label_files, rows_of
from mmfloat.media.names import stem
from mmfloat.media.numbers import decimal

SUFFIXES = ()


def read(folder: Folder, only_file: str | None) -> RawLabels:
    raw = RawLabels("dota")
    for path in label_files(folder, "dota"):
        raw.images.append(image := RawImage(stem(path), path))
        for line, fields in rows_of(raw, path):
            if DOTA_TITLE.match(fields[0]):
                continue
            words = fields[8:]
            flag = words.pop() if words[1:] and words[-1].isdecimal() else "0"
            try:
                box = around([decimal(field) for field in fields[:8]]) if words else None
            except ValueError:
                box = None
            if box:
                image.add(box, class_name(" ".join(words)), line, flag != "0")
            else:
                raw.error("bad_number", path, "a row must be the x and y of four corners, and then a class", line)
    return raw
