"""A user's CSV file in which each row names a photo."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mmfloat.errors import UserError
from mmfloat.media.names import NameIndex, fold
from mmfloat.media.sources import folder_of_names
from mmfloat.media.table_reading import ColumnFinder, Header, find_header, table_rows
from mmfloat.media.tables import from_text
from mmfloat.survey.photo import Photo

Row = dict[str, str]


@dataclass(frozen=True)
class PhotoTable:
    path: Path
    header: Header
    rows: list[tuple[int, Row]]  # each with its line

    @classmethod
    def read(cls, path: Path, columns_of: ColumnFinder, example: str) -> Self:
        def refuse(cause: str, line: int) -> None:
            raise UserError(f"{path}:{line}: {cause}")

        if path.is_dir():
            raise UserError(f"{path} is a folder. Give a CSV file with the columns {example}.")
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError as error:
            raise UserError(f"{path}: this is not UTF-8 text; save it with that encoding") from error
        except OSError as error:
            raise UserError(f"{path}: this cannot be read ({error.strerror})") from error
        if (header := find_header(text, columns_of)) is None:
            raise UserError(f"{path}: no row names its columns, as in: {example}.")
        rows = [(line, row | {"image": from_text(row["image"])}) for line, row in table_rows(header, text, refuse)]
        return cls(path, header, rows)

    def number(self, line: int, row: Row, column: str) -> float:
        try:
            if math.isfinite(value := self.header.number(row[column].rstrip("°").replace("\N{MINUS SIGN}", "-"))):
                return value
            raise ValueError("it is not finite")
        except ValueError as error:
            raise UserError(f"{self.path}:{line}: {column} must be a number, not '{row[column]}' ({error}).") from error

    def photos_named(self, photos: Sequence[Photo]) -> dict[str, Photo | None]:
        """The photo that each name in the table means."""
        by_path = {photo.path: photo for photo in photos if photo.path}
        root = next((folder_of_names(path, photo.name) for path, photo in by_path.items()), "")
        index = NameIndex(by_path, root)
        meant: dict[str, Photo | None] = {photo.name: photo for photo in photos}
        for line, row in self.rows:
            if (name := row["image"]) not in meant:
                found = [by_path[path] for path in index.matching(name)]
                if len(found) > 1:
                    both = f"{found[0].name} or {found[1].name}"
                    raise UserError(f"{self.path}:{line}: '{name}' could be {both}. Give its folder too.")
                meant[name] = found[0] if found else None
        return meant

    def rows_with_photos(self, photos: Sequence[Photo], one_row_each: bool) -> Iterator[tuple[int, Row, Photo | None]]:
        """Refuses two names for one photo, which would be namesakes from different folders."""
        meant = self.photos_named(photos)
        names: dict[Photo, str] = {}
        for line, row in self.rows:
            name, photo = row["image"], meant[row["image"]]
            if photo and photo in names and (one_row_each or fold(names[photo]) != fold(name)):
                raise UserError(f"{self.path}:{line}: '{name}' and an earlier '{names[photo]}' both mean {photo.name}.")
            if photo:
                names[photo] = name
            yield line, row, photo
        if self.rows and not names:
            raise UserError(f"{self.path} names none of the photos; its first is '{self.rows[0][1]['image']}'.")
