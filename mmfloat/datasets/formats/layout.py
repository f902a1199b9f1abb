"""What every writer needs: a data set's images copied under names that cannot collide."""

import os
import shutil
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from mmfloat.datasets.labels import LabelledData, LabelledImage
from mmfloat.media.names import fold, stem, writable


def copy_images(data: LabelledData, folder_of: Callable[[str], Path]) -> dict[str, list[tuple[LabelledImage, Path]]]:
    """Per split, each image with its copy. Stems are unique in the whole set, since label files are named by them."""
    uses = Counter(fold(stem(image.path)) for images in data.splits.values() for image in images)
    taken = {name for name, count in uses.items() if count == 1}
    copies: dict[str, list[tuple[LabelledImage, Path]]] = {}
    for split, images in data.splits.items():
        folder_of(split).mkdir(parents=True, exist_ok=True)
        for image in images:
            name = writable(stem(image.path)).strip()
            if uses[fold(name)] > 1:
                name = "_".join(part for part in Path(data.name_of(image)).with_suffix("").parts if part != "..")
                name = writable(name).strip()
                while fold(name) in taken:
                    name += "_"
                taken.add(fold(name))
            copy = folder_of(split) / (name + os.path.splitext(image.path)[1])
            shutil.copyfile(image.path, copy)
            copies.setdefault(split, []).append((image, copy))
    return copies


def number(value: float, digits: int) -> str:
    return f"{value:.{digits}f}".rstrip("0").rstrip(".")
