"""Which photo each row of a user's table means."""

from collections.abc import Iterator, Sequence

from mmfloat.errors import UserError
from mmfloat.media.names import fold
from mmfloat.media.sources import SourceNames
from mmfloat.media.table_reading import Row, Table
from mmfloat.survey.photo import Photo


def named_photos(table: Table, photos: Sequence[Photo]) -> Iterator[tuple[int, Row, Photo | None]]:
    names, by_name = SourceNames((x.name, x.path) for x in photos), {photo.name: photo for photo in photos}
    for line, row in table.rows():
        yield line, row, by_name.get(names.meant(row["image"], f"{table.path}:{line}"))


def rows_with_photos(
    table: Table, photos: Sequence[Photo], one_row_each: bool
) -> Iterator[tuple[int, Row, Photo | None]]:
    """Refuses two names for one photo, which would be namesakes from different folders."""
    names: dict[Photo, str] = {}
    first = None
    for line, row, photo in named_photos(table, photos):
        name, first = row["image"], first or row["image"]
        if photo and photo in names and (one_row_each or fold(names[photo]) != fold(name)):
            raise UserError(f"{table.path}:{line}: '{name}' and an earlier '{names[photo]}' both mean {photo.name}.")
        if photo:
            names[photo] = name
        yield line, row, photo
    if first and not names:
        raise UserError(f"{table.path} names none of the photos; its first is '{first}'.")
