"""Writing a data set, images included, to a new folder."""

import shutil
from pathlib import Path

from mmfloat.datasets.formats import coco, table, voc, yolo
from mmfloat.datasets.labels import LabelledData
from mmfloat.errors import UserError
from mmfloat.files import require_empty

WRITERS = {"coco": coco.write, "yolo": yolo.write, "voc": voc.write, "csv": table.write}


def check_destination(data: LabelledData, out: Path) -> None:
    require_empty(out, "--out")
    if out.resolve().is_relative_to(data.root.resolve()) and "work_dirs" not in out.resolve().parts:
        raise UserError(
            f"{out} is inside {data.root}, where it would be read as more data. Choose a folder outside it."
        )


def write_data(data: LabelledData, format: str, out: Path) -> None:
    check_destination(data, out)
    write_complete(data, format, out)


def write_complete(data: LabelledData, format: str, out: Path) -> None:
    """`out` appears only once it is complete, since half of a data set reads as a valid one."""
    out = out.resolve()
    scratch = out.with_name(f".{out.name}.partial")
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        try:
            WRITERS[format](data, scratch)
        except ValueError as error:
            raise UserError(f"A file or class name in {data.root} cannot be written as {format}: {error}") from error
        if out.exists():
            out.rmdir()
        scratch.rename(out)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
