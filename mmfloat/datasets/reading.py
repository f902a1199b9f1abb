"""Reading the data set that a user points to."""

import os
from pathlib import Path

from mmfloat.datasets.assemble import assemble
from mmfloat.datasets.folder import Folder, root_of_label_file
from mmfloat.datasets.formats import coco
from mmfloat.datasets.labels import LabelledData
from mmfloat.errors import UserError


def read_data(root: str | Path, need_images: bool = True) -> LabelledData:
    """The labelled images in a folder or label file. Any error in them raises a `UserError`."""
    path = os.path.abspath(os.path.expanduser(root))
    if not os.path.exists(path):
        raise UserError(
            f"There is no data at {root}. Give a folder or label file with --data PATH, "
            f"or generate practice scenes there with 'mmfloat demo --scenes-only {root}'."
        )
    only_file = path if os.path.isfile(path) else None
    folder = Folder(root_of_label_file(path))
    raw = coco.read(folder, only_file)
    if not raw.images and not raw.problems:
        raise UserError(f"{root} holds no COCO labels.")
    data = assemble(raw, folder, need_images)
    if errors := [problem for problem in data.problems if problem.severity == "error"]:
        raise UserError(f"{errors[0]}" + (f" ({len(errors) - 1} more errors follow.)" if errors[1:] else ""))
    return data
