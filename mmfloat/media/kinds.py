"""What a file is, by its content. Its suffix only says what it should have been, if nothing can read it."""

import codecs
import mimetypes
import os
from enum import Enum, auto

from PIL import Image, UnidentifiedImageError

from mmfloat.media.images import IMAGE_SUFFIXES, TIFF_STARTS, identified

# These are tried as video first, since a stream of JPEG frames begins like one photo.
_VIDEO_SUFFIXES = frozenset(
    {".mp4", ".mov", ".m4v", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts", ".wmv", ".asf", ".flv"}
    | {".3gp", ".h264", ".h265", ".264", ".265", ".hevc", ".mjpeg", ".mjpg", ".mxf", ".dav", ".vob", ".ogv", ".y4m"}
    | {".mjp"}
)
# Decoders would take the preview in a raw file for the photo.
_RAW_SUFFIXES = frozenset({".dng", ".cr2", ".cr3", ".nef", ".nrw", ".arw", ".raf", ".orf", ".rw2", ".pef", ".gpr"})
# Small copies that cameras save beside a video, and GIS programs beside a map.
PREVIEW_SUFFIXES = frozenset({".lrf", ".lrv", ".thm", ".scr", ".ovr", ".msk"})
_HEAD_BYTES = 2048


class Kind(Enum):
    PHOTO = auto()
    MAP = auto()  # a GeoTIFF
    VIDEO = auto()
    UNREADABLE = auto()  # a picture in a format that nothing here decodes
    COPY = auto()  # a raw file or a preview, beside the real thing
    NO_PICTURE = auto()
    UNKNOWN = auto()


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def _as_picture(path: str) -> Kind | None:
    try:
        with identified(path) as image:
            return Kind.VIDEO if image.format == "GIF" and getattr(image, "is_animated", False) else Kind.PHOTO
    except UnidentifiedImageError:
        return None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):  # which reading it will name
        return Kind.PHOTO


def _by_media_type(path: str) -> Kind:
    family, _, name = (mimetypes.guess_type(path)[0] or "").partition("/")
    if family in ("image", "video"):
        return Kind.UNREADABLE
    may_hold_photos = not family or any(word in name for word in ("octet", "zip", "tar", "rar", "compressed"))
    return Kind.UNKNOWN if may_hold_photos else Kind.NO_PICTURE


def kind_of(path: str) -> Kind:
    suffix = suffix_of(path)
    claimed = Kind.PHOTO if suffix in IMAGE_SUFFIXES else Kind.VIDEO if suffix in _VIDEO_SUFFIXES else None
    if suffix in _RAW_SUFFIXES:
        return Kind.UNREADABLE
    if claimed is Kind.VIDEO:
        return claimed
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):  # such as a pipe, which would never end
        return Kind.UNKNOWN if os.path.exists(path) and not os.path.isfile(path) else claimed or Kind.UNKNOWN
    with open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
    if head.startswith(b"\xff\xd8\xff"):
        return Kind.PHOTO
    if head.startswith(TIFF_STARTS):
        from mmfloat.media.rasters import is_georeferenced

        return Kind.MAP if is_georeferenced(path) else Kind.PHOTO
    if b"\0" not in head or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return claimed or Kind.NO_PICTURE
    if kind := _as_picture(path):
        return kind
    from mmfloat.media.video import plays

    return Kind.VIDEO if plays(path) else claimed or _by_media_type(path)
