"""CSV files in which users' text stays text."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mmfloat.files import replacing

# A spreadsheet would run text that starts with one of these.
_FORMULA_STARTS = tuple("=+-@\t\r")


def as_text(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.lstrip("'").startswith(_FORMULA_STARTS) else value


def from_text(cell: str) -> str:
    """The inverse of `as_text`."""
    return cell[1:] if cell.startswith("'") and cell.lstrip("'").startswith(_FORMULA_STARTS) else cell


@contextmanager
def table_writer(path: Path, columns: Sequence[str]) -> Iterator[Callable[[Iterable[Iterable[Any]]], None]]:
    """A function that adds rows. They are in the file when it returns, so they survive an interruption."""
    with path.open("w", newline="", encoding="utf-8", errors="backslashreplace") as file:
        writer = csv.writer(file)

        def add(rows: Iterable[Iterable[Any]]) -> None:
            writer.writerows(map(as_text, row) for row in rows)
            file.flush()

        add([columns])
        yield add


def write_records(path: Path, records: Sequence[dict[str, Any]]) -> None:
    """A row for each record. All have the same keys."""
    with replacing(path) as scratch, table_writer(scratch, list(records[0])) as add:
        add(record.values() for record in records)
