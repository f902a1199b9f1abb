"""The photos and videos that files, folders and globs stand for, under names that tell them apart."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import NamedTuple

from mmfloat.errors import UserError
from mmfloat.media.finding import files_by_suffix, holds_results
from mmfloat.media.frames import Frame
from mmfloat.media.images import RAW_ADVICE, ImageError
from mmfloat.media.kinds import PREVIEW_SUFFIXES, Kind, kind_of, suffix_of
from mmfloat.media.names import NameIndex, natural_key, writable

# More files than this from one folder were listed by a shell's glob, and are one source.
MAX_NAMED_FILES = 20
_READABLE = Kind.PHOTO, Kind.MAP, Kind.VIDEO
_PROBLEMS = {Kind.UNREADABLE: RAW_ADVICE, Kind.UNKNOWN: "it is no photo or video that can be read"}


class Source(NamedTuple):
    name: str
    path: str
    kind: Kind
    origin: str  # the same for the files that one argument stands for

    @property
    def is_picture(self) -> bool:
        """Whether results without it would be incomplete."""
        return self.kind in (*_READABLE, Kind.UNREADABLE)

    @property
    def problem(self) -> str | None:
        return _PROBLEMS.get(self.kind)


def _files_in(folder: str) -> list[str]:
    return [path for paths in files_by_suffix(folder).values() for path in paths]


def _kinds(paths: Sequence[str]) -> dict[str, Kind]:
    """Of those that may be pictures."""
    kinds = {path: kind for path in sorted(paths, key=natural_key) if (kind := kind_of(path)) is not Kind.NO_PICTURE}
    previews = {path for path in kinds if suffix_of(path) in PREVIEW_SUFFIXES}
    real = [path for path, kind in kinds.items() if kind in _READABLE and path not in previews]
    stems = {os.path.splitext(path)[0] for path in real}
    # A preview may lie in another folder than its video, and under another name.
    copies = previews if real else set()
    copies |= {path for path, kind in kinds.items() if kind is Kind.UNREADABLE and os.path.splitext(path)[0] in stems}
    return kinds | dict.fromkeys(copies, Kind.COPY)


def _expand(source: str) -> tuple[str, dict[str, Kind]]:
    """The folder that names start from, and the files."""
    path = os.path.abspath(os.path.expanduser(source))
    if os.path.isfile(path):
        kind = kind_of(path)
        return os.path.dirname(path), {path: Kind.PHOTO if kind in (Kind.NO_PICTURE, Kind.UNKNOWN) else kind}
    if os.path.isdir(path):
        root, files = path, _files_in(path)
    elif re.search(r"[*?[]", source):
        pattern = os.path.expanduser(source)
        root = os.path.abspath(os.path.dirname(re.split(r"[*?[]", pattern)[0]))
        files, is_results = [], cache(holds_results)
        for match in map(os.path.abspath, glob.glob(pattern, recursive=True)):
            folders = (Path(match) / "_").parents
            if not any(is_results(str(each)) for each in folders if len(each.parts) > len(Path(root).parts)):
                files += _files_in(match) if os.path.isdir(match) else [match]
    else:
        raise UserError(f"There is no file or folder at {source}.")
    kinds = _kinds(files)
    if set(kinds.values()) <= {Kind.UNKNOWN}:
        raise UserError(f"{source} holds no photos or videos.")
    return root, kinds


def find_sources(sources: Sequence[str | os.PathLike]) -> list[Source]:
    """Each file that may be a picture, once. Names are from the source folder, or the one that holds all sources."""
    expanded = {os.fspath(source): _expand(os.fspath(source)) for source in sources}
    try:
        root = os.path.commonpath([root for root, _ in expanded.values()])
    except ValueError:  # Windows drives
        root = ""
    named_files = Counter(folder for source, (folder, _) in expanded.items() if os.path.isfile(source))
    found: dict[str, Source] = {}
    for source, (folder, kinds) in expanded.items():
        origin = folder if named_files[folder] > MAX_NAMED_FILES and os.path.isfile(source) else source
        for path, kind in kinds.items():
            name = Path(os.path.relpath(path, root) if root else path.replace(":", "")).as_posix()
            found.setdefault(os.path.realpath(path), Source(writable(name), path, kind, origin))
    return list(found.values())


def folder_of_names(path: str, name: str) -> str:
    """The one that the names of a source and its fellows start from."""
    return str(Path(path).parents[name.count("/")])


class SourceNames:
    """Which source a name in a user's table means."""

    def __init__(self, names_and_paths: Iterable[tuple[str, str | None]]) -> None:
        pairs = list(names_and_paths)
        self._by_path = {path: name for name, path in pairs if path}
        self._root = next((folder_of_names(path, name) for path, name in self._by_path.items()), "")
        self._meant = {name: name for name, _ in pairs}

    @cached_property
    def _index(self) -> NameIndex:
        return NameIndex(self._by_path, self._root)

    def meant(self, name: str, where: str) -> str:
        """Its own name, or '' if there is none."""
        if name not in self._meant:
            found = [self._by_path[path] for path in self._index.matching(name)]
            if len(found) > 1:
                raise UserError(f"{where}: '{name}' could be {found[0]} or {found[1]}. Give its folder too.")
            self._meant[name] = found[0] if found else ""
        return self._meant[name]


def find_photos(folder: str | os.PathLike, use: str) -> list[str]:
    """For a `use` that needs all of the folder's pictures, and no videos."""
    pictures = [source for source in find_sources([folder]) if source.is_picture]
    for source in pictures:
        if source.kind not in (Kind.PHOTO, Kind.MAP):
            problem = source.problem or f"it is a video, but {use} are photos. Save some of its frames instead"
            raise UserError(f"{source.path}: {problem}.")
    return [source.path for source in pictures]


def _map_frame(source: Source) -> Frame:
    from mmfloat.media.rasters import Raster

    try:
        raster = Raster(source.path)
    except ImageError as error:
        return Frame(source.name, source.path, error=error.cause)
    return Frame(source.name, source.path, size_wh=raster.size_wh, raster=raster)


def frames_of(sources: Iterable[Source], every: int = 1) -> Iterator[Frame]:
    for source in sources:
        if source.kind is Kind.VIDEO:
            from mmfloat.media.video import read_video

            yield from read_video(source.name, source.path, every)
        elif source.kind is Kind.MAP:
            yield _map_frame(source)
        elif source.is_picture:
            yield Frame(source.name, source.path, error=source.problem)
