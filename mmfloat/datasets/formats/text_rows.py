"""The per-image text files that YOLO, VisDrone and DOTA use, and telling them apart."""

import os
import re
from collections.abc import Iterator
from functools import lru_cache

from mmfloat.datasets.formats.folder import Folder
from mmfloat.datasets.formats.raw import RawLabels
from mmfloat.media.names import stem

_NUMBERS = re.compile(r"[-+]?\d[\d.eE+-]*([\s,;]+[-+.\deE]+){4,}[\s,;]*")
DOTA_TITLE = re.compile(r"(imagesource|gsd):")
_DOTA_ROW = re.compile(r"([-+]?\d[\d.eE+-]*\s+){8}\S*[^\W\deE]")
_KINDS = ("yolo", "visdrone", "dota")
_WHOLE = re.compile(r"-?\d+([.,]0*)?")
_DECIMAL_COMMA = re.compile(r"\d,\d")


def fields_of(row: str) -> list[str]:
    """Split at semicolons, spaces or commas. A comma inside a field is a decimal comma."""
    if "," not in row and ";" not in row:
        return row.split()
    row = row.strip().rstrip(",; \t")
    if ";" in row:
        return row.split(";")
    if len(row.split()) > 4 and _DECIMAL_COMMA.search(row):
        return [field.rstrip(",") for field in row.split()]
    return row.replace(",", " ").split()


def rows_of(raw: RawLabels, path: str) -> Iterator[tuple[int, list[str]]]:
    for line, row in enumerate(raw.read_text(path).splitlines(), 1):
        if not row.lstrip().startswith("#") and (fields := fields_of(row)) and fields != [""]:
            yield line, fields


@lru_cache(maxsize=1)
def _sorted_files(folder: Folder) -> dict[str, list[str]]:
    kinds: dict[str, list[str]] = {kind: [] for kind in (*_KINDS, "undecided")}
    for path in folder.files[".txt"]:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            first = next((row.strip() for row in file if row.strip()), "")
        is_in_dotas_folder = os.path.basename(os.path.dirname(path)).lower() == "labeltxt"
        if DOTA_TITLE.match(first) or _DOTA_ROW.match(first) or (is_in_dotas_folder and len(first.split()) == 10):
            kinds["dota"].append(path)
        elif _NUMBERS.fullmatch(first):
            fields = fields_of(first)
            kinds["visdrone" if len(fields) == 8 and all(map(_WHOLE.fullmatch, fields)) else "yolo"].append(path)
        elif folder.index.namesakes(stem(path)):
            kinds["undecided"].append(path)
    return kinds


def label_files(folder: Folder, kind: str) -> list[str]:
    """Empty and malformed files go with the other labels in their folder, or else with the commoner kind."""
    kinds = _sorted_files(folder)
    homes = {os.path.dirname(path): name for name in _KINDS for path in kinds[name]}
    commoner = max(_KINDS, key=lambda name: len(kinds[name]))
    return sorted(kinds[kind] + [p for p in kinds["undecided"] if homes.get(os.path.dirname(p), commoner) == kind])
