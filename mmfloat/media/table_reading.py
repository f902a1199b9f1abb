"""CSV files with a row for an image or a part of one, as people and spreadsheets save them."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from mmfloat.media.numbers import NumberStyle

MAX_TITLE_ROWS, MAX_HEADER_LETTERS = 20, 10_000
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


def table_rows(header: Header, text: str, refuse: Callable[[str, int], None]) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line, and its cells by column. A row that cannot be read goes to `refuse`, with the cause."""
    lines = itertools.islice(io.StringIO(text), header.line, None)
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
            if not row["image"]:
                refuse("this row names no image", line)
            elif any(cells[width:]):
                refuse("this row has more fields than the header", line)
            else:
                yield line, row
    except csv.Error as error:
        refuse(f"this is not valid CSV ({error}); check its quotes", end + 1)
