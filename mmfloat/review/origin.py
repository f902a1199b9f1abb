"""Where results came from: the command, its options and its pictures, wherever those are now."""

import json
import os
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, Self
from urllib.parse import unquote_to_bytes

import numpy as np

from mmfloat.errors import UserError
from mmfloat.inference.outputs import SOURCES, SOURCES_VERSION
from mmfloat.media.images import ImageError, read_header, read_image, resized
from mmfloat.media.kinds import Kind, kind_of
from mmfloat.media.rasters import Raster
from mmfloat.media.video import FRAME_MARK, moments_from
from mmfloat.ops.placement import Rect


@dataclass(frozen=True)
class Origin:
    command: str
    folder: Path  # that the pictures' names start from
    sources: list[str]
    model: str | None = None
    detector: dict[str, Any] | None = None
    options: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def read(cls, results: Path, command: str, photos: Path | None) -> Self:
        """`photos` is where the sources are now. `command` is the one to assume if none is recorded."""
        if photos and not photos.exists():
            raise UserError(f"There is no file or folder at {photos}.")
        moved = photos and Path(os.path.abspath(photos if photos.is_dir() else photos.parent))
        try:
            record = json.loads((results / SOURCES).read_bytes()) if (results / SOURCES).exists() else {}
            if record.get("format_version", 0) > SOURCES_VERSION:
                raise UserError(f"{results} is from a newer mmfloat. Upgrade to open it.")
            folder, sources = record.get("folder"), record.get("sources", [])
        except (ValueError, AttributeError, TypeError) as error:
            raise UserError(
                f"{results / SOURCES} is damaged. Delete it, and give the pictures with --photos."
            ) from error
        if not (now := moved or folder):
            raise UserError(f"{results} does not say where its pictures are. Give their folder with --photos.")
        if moved:
            sources = [os.path.normpath(moved / os.path.relpath(each, folder)) for each in sources] or [str(moved)]
        known = {name: record[name] for name in ("model", "detector", "options") if record.get(name)}
        return cls(record.get("command", command), Path(now), sources, **known)

    def path_of(self, name: str, is_frame: bool = False) -> Path:
        """Never one outside the folder, whatever a table says."""
        file = PurePosixPath((name.rpartition(FRAME_MARK)[0] if is_frame else name).replace("\\", "/"))
        if file.is_absolute() or ".." in file.parts or ":" in str(file)[:2]:
            raise UserError(f"The results name '{name}', which lies outside {self.folder}.")
        path = self.folder / file
        return path if "%" not in name or path.exists() else self.folder / os.fsdecode(unquote_to_bytes(str(file)))

    def require(self, paths: list[Path]) -> None:
        if missing := [path for path in dict.fromkeys(paths) if not path.is_file()]:
            more = f", nor {len(missing) - 1:,} more of the results' files" if missing[1:] else ""
            raise UserError(f"{missing[0]} is not there{more}. If they have moved, give their folder with --photos.")


@dataclass(frozen=True)
class Image:
    """A photo, a map, or the frame of a video at `seconds`."""

    name: str
    path: Path
    size_wh: tuple[int, int]
    seconds: float | None = None

    @property
    def raster(self) -> Raster | None:
        return None if self.seconds is not None else _raster(self.path)

    def pixels(self, rect: Rect, size_wh: tuple[int, int] | None = None) -> np.ndarray:
        if raster := self.raster:
            return raster.read(rect, size_wh)[0]
        left, top, right, bottom = rect
        return resized(_whole(self)[top:bottom, left:right], size_wh or (right - left, bottom - top))


@lru_cache(64)
def _raster(path: Path) -> Raster | None:
    return Raster(str(path)) if kind_of(str(path)) is Kind.MAP else None


@lru_cache(4)
def _whole(image: Image) -> np.ndarray:
    if image.seconds is None:
        return read_image(str(image.path), image.size_wh)
    for _, pixels in moments_from(str(image.path), image.seconds):
        return resized(pixels(), image.size_wh)
    raise ImageError(str(image.path), f"the video cannot be read at {image.seconds:.1f} s")


def size_of(path: Path) -> tuple[int, int]:
    return raster.size_wh if (raster := _raster(path)) else read_header(str(path)).upright_wh
