"""What every writer needs: a data set's images copied under names that cannot collide."""

import os
import shutil
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from PIL import Image

from mmfloat.datasets.labels import LabelledData, LabelledImage
from mmfloat.media.images import opened, read_image
from mmfloat.media.names import fold, stem, writable

# What every labelling tool and trainer opens, with the suffixes that say so.
_COMMON = {
    "JPEG": (".jpg", ".jpeg"),
    "MPO": (".jpg", ".jpeg"),
    "PNG": (".png",),
    "BMP": (".bmp",),
    "TIFF": (".tif", ".tiff"),
    "WEBP": (".webp",),
}


def copy_image(path: str, folder: Path, name: str) -> Path:
    """A photo in another format becomes an upright JPEG."""
    with opened(path) as image:
        suffixes, own = _COMMON.get(str(image.format)), os.path.splitext(path)[1]
    if suffixes:
        return Path(shutil.copyfile(path, folder / (name + (own if own.lower() in suffixes else suffixes[0]))))
    Image.fromarray(read_image(path)).save(copy := folder / f"{name}.jpg", quality=95, subsampling=0)
    return copy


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
            copy = copy_image(image.path, folder_of(split), name)
            copies.setdefault(split, []).append((image, copy))
    return copies


def number(value: float, digits: int) -> str:
    return f"{value:.{digits}f}".rstrip("0").rstrip(".")
