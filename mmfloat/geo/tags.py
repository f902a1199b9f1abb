"""What a photo's EXIF and XMP say about its time and pose."""

import math
import os
import re
import statistics
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from PIL.ExifTags import GPS, IFD, Base

from mmfloat.geo.lens import Lens
from mmfloat.geo.makers import Camera, read_record
from mmfloat.geo.pose import POSE_FIELDS
from mmfloat.geo.xmp import Xmp, number
from mmfloat.media.images import ImageError, header_of, opened

# In degrees and metres. Nearer the horizon the scale differs across a photo, and lower down the bank's height matters.
LOOKS_DOWN, MIN_FLYING_HEIGHT = -60, 5
# By EXIF orientation; the others mirror the photo.
_CLOCKWISE_TURNS = {1: 0, 6: 90, 3: 180, 8: -90}
_DATE = r"(?<!\d)((?:19|20)\d\d)[-:_.]?(\d\d)[-:_.]?(\d\d)"
TIME_PATTERN = re.compile(_DATE + r"[-T_ ]?(\d\d)[-:_.]?(\d\d)[-:_.]?(\d\d)")
DATE_PATTERN = re.compile(_DATE + r"(?!\d)")


def _text(value: Any) -> str:
    return str(value or "").strip("\0 ")


def _degrees(parts: Any, reference: Any, hemispheres: str) -> float | None:
    numbers, side = [number(part) for part in (parts if isinstance(parts, tuple) else (parts,))], _text(reference)[:1]
    if not side or side.upper() not in hemispheres or None in numbers:
        return None
    sign = 1 if side.upper() == hemispheres[0] else -1
    return sum((part or 0) / 60**place for place, part in enumerate(numbers)) * sign


def time_in(*texts: Any, pattern: re.Pattern = TIME_PATTERN) -> datetime | None:
    for text in texts:
        if found := pattern.search(str(text)):
            with suppress(ValueError):
                return datetime.strptime("".join(found.groups()).ljust(14, "0"), "%Y%m%d%H%M%S")
    return None


def _time(path: str, exif: Any, details: dict) -> datetime | None:
    """With its zone, if the camera knew that."""
    time = time_in(details.get(Base.DateTimeOriginal), os.path.basename(path), exif.get(Base.DateTime))
    if time and (fraction := _text(details.get(Base.SubsecTimeOriginal))).isdecimal():
        time += timedelta(seconds=float(f"0.{fraction}"))
    with suppress(ValueError):
        zone = datetime.strptime(_text(details.get(Base.OffsetTimeOriginal)), "%z").tzinfo
        return time and time.replace(tzinfo=zone)
    return time


class Tags(NamedTuple):
    size_wh: tuple[int, int]  # upright
    time: datetime | None
    recorded: dict[str, float]  # what is known of the pose, with the height above take-off
    lens: Lens | None
    gps_error: float | None  # in metres, where the receiver had corrections
    is_fix_doubtful: bool


def read_tags(path: str) -> Tags:
    """EXIF's altitude is left out: it is above the sea or the ellipsoid, and often tens of metres off."""
    with opened(path) as image:
        header, exif, packet = header_of(image), image.getexif(), image.info.get("xmp") or b""
        gps, details = exif.get_ifd(IFD.GPSInfo), exif.get_ifd(IFD.Exif)
    xmp = Xmp(packet.encode() if isinstance(packet, str) else packet)
    width, height = (number(details.get(tag)) for tag in (Base.ExifImageWidth, Base.ExifImageHeight))
    zoom = number(details.get(Base.DigitalZoomRatio)) or 1
    camera = Camera(
        _text(exif.get(Base.Model)),
        header.stored_wh,
        (width, height) if width and height else None,
        number(details.get(Base.FocalLengthIn35mmFilm)),
        zoom if zoom > 1.01 else 1,
    )
    record = read_record(_text(exif.get(Base.Make)) or xmp.get("Make", ""), xmp, camera)
    lat = _degrees(gps.get(GPS.GPSLatitude), gps.get(GPS.GPSLatitudeRef), "NS")
    lon = _degrees(gps.get(GPS.GPSLongitude), gps.get(GPS.GPSLongitudeRef), "EW")
    # EXIF's first, since programs that correct positions afterwards write there.
    if (lat or lon) or record.lat is None or record.lon is None:
        record = replace(record, lat=lat, lon=lon)
    # The gimbal's angles are those of the stored pixels, and boxes are in the upright ones.
    if (turn := _CLOCKWISE_TURNS.get(header.orientation)) is None:
        record = replace(record, yaw=None)
    elif record.yaw is not None:
        record = replace(record, roll=(record.roll or 0.0) - turn, lens=record.lens and replace(record.lens, turn=turn))
    recorded = {name: value for name in POSE_FIELDS if (value := getattr(record, name)) is not None}
    is_doubtful = record.is_fix_doubtful or _text(gps.get(GPS.GPSStatus)) == "V"
    return Tags(header.upright_wh, _time(path, exif, details), recorded, record.lens, record.gps_error, is_doubtful)


def ground_resolution(paths: Sequence[str]) -> float | None:
    """The photos' median metres a pixel, if most look down and their tags say from where."""
    found = []
    for path in paths:
        with suppress(ImageError):
            pose = read_tags(path).recorded
            if pose.get("height", 0) > MIN_FLYING_HEIGHT and pose.get("pitch", 0) <= LOOKS_DOWN and "focal_px" in pose:
                found.append(pose["height"] / math.sin(math.radians(-pose["pitch"])) / pose["focal_px"])
    return statistics.median(found) if 2 * len(found) > len(paths) else None
