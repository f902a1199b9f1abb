"""CSV files with a row for an image or a part of one, as people and spreadsheets save them."""

import csv
import io
import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self, TextIO

from mmfloat.errors import UserError
from mmfloat.media.numbers import NumberStyle
from mmfloat.media.tables import from_text

MAX_TITLE_ROWS, MAX_HEADER_LETTERS = 20, 10_000
# Of a long table, so many letters say how it writes its numbers.
SAMPLE_LETTERS = 1_000_000
Row = dict[str, str]
DELIMITERS = ",;\t|"
# From a row's cells, the place of each known column; None if the row is no header.
ColumnFinder = Callable[[list[str]], dict[str, int] | None]


@dataclass(frozen=True)
class Header:
    line: int
    delimiter: str
    cells: list[str]
    columns: dict[str, int]
    number: NumberStyle


def named_columns(cells: list[str], known_names: dict[str, str]) -> dict[str, int]:
    names = [re.sub(r"\((px|pixels?|deg|degrees)\)|[^\w%]|_", "", cell.casefold()) for cell in cells]
    return {
        column: names.index(name)
        for column, known in known_names.items()
        for name in reversed(known.split())
        if name in names
    }


def find_header(text: str, columns_of: ColumnFinder) -> Header | None:
    for line, row in enumerate(itertools.islice(io.StringIO(text), MAX_TITLE_ROWS + 1), 1):
        sniffer = csv.Sniffer()
        # It would otherwise take one comma in a column's name over any number of semicolons.
        sniffer.preferred = sorted(DELIMITERS, key=row.count, reverse=True)
        try:
            delimiter = sniffer.sniff(row[:MAX_HEADER_LETTERS], DELIMITERS).delimiter
        except csv.Error:  # a title
            continue
        cells = next(csv.reader([row[:MAX_HEADER_LETTERS]], delimiter=delimiter, skipinitialspace=True))
        if columns := columns_of(cells):
            return Header(line, delimiter, [cell.strip() for cell in cells], columns, NumberStyle.of(text, delimiter))
    return None


def table_rows(header: Header, lines: Iterable[str], refuse: Callable[[str, int], None]) -> Iterator[tuple[int, Row]]:
    """Each row's line, and its cells by column. A row that cannot be read goes to `refuse`, with the cause."""
    lines = itertools.islice(lines, header.line, None)
    rows = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=header.delimiter != "\t")
    width, end = len(header.cells), header.line
    try:
        for cells in rows:
            line, end = end + 1, header.line + rows.line_num
            if end > line and any("\n" in cell and cell.count(header.delimiter) >= width - 1 for cell in cells):
                refuse("a quote in this row is not closed, and swallows the next rows", line)
                continue
            cells = [cell.strip() for cell in cells] + [""] * (width - len(cells))
            if not any(cells) or cells[:width] == header.cells:
                continue
            row = {column: cells[index] for column, index in header.columns.items()}
            if row.get("image") == "":
                refuse("this row names no image", line)
            elif any(cells[width:]):
                refuse("this row has more fields than the header", line)
            else:
                yield line, row
    except csv.Error as error:
        refuse(f"this is not valid CSV ({error}); check its quotes", end + 1)


@contextmanager
def _opened(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield file
    except UnicodeDecodeError as error:
        raise UserError(f"{path}: this is not UTF-8 text; save it with that encoding") from error
    except OSError as error:
        raise UserError(f"{path}: this cannot be read ({error.strerror})") from error


@dataclass(frozen=True)
class Table:
    """A file that is read a row at a time, and refused at its first fault."""

    path: Path
    header: Header

    @classmethod
    def open(cls, path: Path, columns_of: ColumnFinder, example: str) -> Self:
        if path.is_dir():
            raise UserError(f"{path} is a folder. Give a CSV file with the columns {example}.")
        with _opened(path) as file:
            header = find_header(file.read(SAMPLE_LETTERS) + file.readline(), columns_of)
        if header is None:
            raise UserError(f"{path}: no row names its columns, as in: {example}.")
        return cls(path, header)

    def rows(self) -> Iterator[tuple[int, Row]]:
        """Each with its line."""

        def refuse(cause: str, line: int) -> None:
            raise UserError(f"{self.path}:{line}: {cause}")

        with _opened(self.path) as file:
            for line, row in table_rows(self.header, file, refuse):
                if "image" in row:
                    row["image"] = from_text(row["image"])
                yield line, row

    def number(self, line: int, row: Row, column: str) -> float:
        try:
            if math.isfinite(value := self.header.number(row[column].rstrip("°").replace("\N{MINUS SIGN}", "-"))):
                return value
            raise ValueError("it is not finite")
        except ValueError as error:
            raise UserError(f"{self.path}:{line}: {column} must be a number, not '{row[column]}' ({error}).") from error
