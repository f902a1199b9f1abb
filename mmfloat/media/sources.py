"""The photos and videos that files, folders and globs stand for, under names that tell them apart."""

import glob
import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mmfloat.errors import UserError
from mmfloat.media.finding import files_by_suffix, holds_results
from mmfloat.media.frames import Frame
from mmfloat.media.images import IMAGE_SUFFIXES
from mmfloat.media.names import natural_key

VIDEO_SUFFIXES = frozenset({".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".wmv"})
# Photos that are named as skipped, so that nobody takes them for searched.
UNSUPPORTED_SUFFIXES = frozenset({".heic", ".heif", ".dng", ".cr2", ".cr3", ".nef", ".arw"})


class Source(NamedTuple):
    name: str
    path: str

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.path)[1].lower()

    @property
    def is_video(self) -> bool:
        return self.suffix in VIDEO_SUFFIXES


def _media_in(folder: str) -> list[str]:
    files = files_by_suffix(folder)
    readable = [path for suffix in IMAGE_SUFFIXES | VIDEO_SUFFIXES for path in files[suffix]]
    # Cameras save a raw file beside each JPEG.
    stems = {os.path.splitext(path)[0] for path in readable}
    others = [
        path for suffix in UNSUPPORTED_SUFFIXES for path in files[suffix] if os.path.splitext(path)[0] not in stems
    ]
    return readable + others


def _expand(source: str) -> tuple[str, list[str]]:
    """The folder that names start from, and the files."""
    path = os.path.abspath(os.path.expanduser(source))
    if os.path.isfile(path):
        return os.path.dirname(path), [path]
    if os.path.isdir(path):
        root, files = path, _media_in(path)
    elif re.search(r"[*?[]", source):
        pattern = os.path.expanduser(source)
        root = os.path.abspath(os.path.dirname(re.split(r"[*?[]", pattern)[0]))
        files, is_results = [], cache(holds_results)
        for match in map(os.path.abspath, glob.glob(pattern, recursive=True)):
            folders = (Path(match) / "_").parents
            if any(is_results(str(each)) for each in folders if len(each.parts) > len(Path(root).parts)):
                continue
            is_media = os.path.splitext(match)[1].lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES | UNSUPPORTED_SUFFIXES
            if os.path.isdir(match):
                files += _media_in(match)
            elif is_media:
                files.append(match)
    else:
        raise UserError(f"There is no file or folder at {source}.")
    if not files:
        raise UserError(f"{source} holds no photos ({', '.join(sorted(IMAGE_SUFFIXES))}) or videos.")
    return root, sorted(files, key=natural_key)


def find_sources(sources: Sequence[str | os.PathLike]) -> list[Source]:
    """Each file once. Names are relative to the source folder, or to the folder that holds all the sources."""
    expanded = [_expand(os.fspath(source)) for source in sources]
    try:
        root = os.path.commonpath([root for root, _ in expanded])
    except ValueError:  # Windows drives
        root = ""
    paths: dict[str, str] = {}
    for _, files in expanded:
        for path in files:
            paths.setdefault(os.path.realpath(path), path)
    return [
        Source(Path(os.path.relpath(path, root) if root else path.replace(":", "")).as_posix(), path)
        for path in paths.values()
    ]


def frames_of(sources: Sequence[Source], every: int = 1) -> Iterator[Frame]:
    for source in sources:
        if source.is_video:
            from mmfloat.media.video import read_video

            yield from read_video(source.name, source.path, every)
        elif source.suffix in UNSUPPORTED_SUFFIXES:
            yield Frame(source.name, source.path, error="this format cannot be read; save the photo as JPEG")
        else:
            yield Frame(source.name, source.path)
