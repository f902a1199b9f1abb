"""What a photo's EXIF and DJI's XMP say about its time and pose."""

import math
import os
import re
import statistics
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from lxml import etree
from PIL.ExifTags import GPS, IFD, Base

from mmfloat.media.images import ImageError, header_of, opened

FILM_DIAGONAL_MM = math.hypot(36, 24)
# In degrees and metres. Nearer the horizon the scale differs across a photo, and lower down the bank's height matters.
LOOKS_DOWN, MIN_FLYING_HEIGHT = -60, 5
_DJI = "http://www.dji.com/drone-dji/1.0/"
# GPSAltitude is left out: it is above the sea or the ellipsoid, and often tens of metres off.
_FROM_DJI = {
    "height": "RelativeAltitude",
    "yaw": "GimbalYawDegree",
    "pitch": "GimbalPitchDegree",
    "roll": "GimbalRollDegree",
}
_PANORAMA = b"ns.google.com/photos/1.0/panorama"
# By EXIF orientation; the others mirror the photo.
_CLOCKWISE_TURNS = {1: 0, 6: 90, 3: 180, 8: -90}
_TIME = re.compile(r"(?<!\d)((?:19|20)\d\d)[-:_.]?(\d\d)[-:_.]?(\d\d)[-T_ ]?(\d\d)[-:_.]?(\d\d)[-:_.]?(\d\d)")


def focal_from_35mm(millimetres: float, size_wh: tuple[int, int]) -> float:
    """In pixels. The equivalent refers to the whole sensor's diagonal, and a frame wider than 3:2 is a crop of 4:3."""
    long, short = max(size_wh), min(size_wh)
    return millimetres / FILM_DIAGONAL_MM * math.hypot(long, long * 3 / 4 if long > 1.6 * short else short)


def _number(value: Any) -> float | None:
    with suppress(TypeError, ValueError):
        return float(value) if math.isfinite(float(value)) else None
    return None


def _dji_numbers(xmp: bytes) -> dict[str, float | None]:
    """DJI writes attributes, and editors rewrite them as elements."""
    try:
        root = etree.fromstring(xmp.strip(b"\0 \n"), etree.XMLParser(recover=True, resolve_entities=False))
    except etree.XMLSyntaxError:
        return {}
    elements = () if root is None else root.iter(etree.Element)
    entries = [entry for element in elements for entry in (*element.attrib.items(), (element.tag, element.text))]
    prefix = f"{{{_DJI}}}"
    return {name.removeprefix(prefix): _number(value) for name, value in entries if name.startswith(prefix)}


def _degrees(parts: Any, reference: Any, hemispheres: str) -> float | None:
    numbers = [_number(part) for part in (parts if isinstance(parts, tuple) else (parts,))]
    side = str(reference).strip("\0 ").upper()[:1]
    if not side or side not in hemispheres or reference is None or None in numbers:
        return None
    return sum((part or 0) / 60**place for place, part in enumerate(numbers)) * (1 if side == hemispheres[0] else -1)


def _time(*texts: Any) -> datetime | None:
    for text in texts:
        if found := _TIME.search(str(text)):
            with suppress(ValueError):
                return datetime.strptime("".join(found.groups()), "%Y%m%d%H%M%S")
    return None


def _focal_px(camera: dict, dji: dict[str, float | None], stored_wh: tuple[int, int]) -> float | None:
    # Makers differ in whether the stated length includes a digital zoom.
    if (_number(camera.get(Base.DigitalZoomRatio)) or 1) > 1.01:
        return None
    # A cropped photo has lost its centre.
    width, height = (_number(camera.get(tag)) for tag in (Base.ExifImageWidth, Base.ExifImageHeight))
    if (
        width
        and height
        and not math.isclose(max(width, height) / min(width, height), max(stored_wh) / min(stored_wh), rel_tol=0.01)
    ):
        return None
    if (focal := dji.get("CalibratedFocalLength")) and (centre := dji.get("CalibratedOpticalCenterX")):
        return focal * max(stored_wh) / (2 * centre)  # the photo may have been resized
    equivalent = _number(camera.get(Base.FocalLengthIn35mmFilm))
    return focal_from_35mm(equivalent, stored_wh) if equivalent else None


class Tags(NamedTuple):
    size_wh: tuple[int, int]  # upright
    time: datetime | None
    recorded: dict[str, float]  # what is known of the pose, with the height above take-off


def read_tags(path: str) -> Tags:
    with opened(path) as image:
        header, exif, xmp = header_of(image), image.getexif(), image.info.get("xmp") or b""
        gps, camera = exif.get_ifd(IFD.GPSInfo), exif.get_ifd(IFD.Exif)
    dji = _dji_numbers(xmp)
    values = {field: dji.get(tag) for field, tag in _FROM_DJI.items()}
    if str(gps.get(GPS.GPSStatus)) != "V":  # void
        values["lat"] = _degrees(gps.get(GPS.GPSLatitude), gps.get(GPS.GPSLatitudeRef), "NS")
        values["lon"] = _degrees(gps.get(GPS.GPSLongitude), gps.get(GPS.GPSLongitudeRef), "EW")
    values["focal_px"] = None if _PANORAMA in xmp else _focal_px(camera, dji, header.stored_wh)
    # The gimbal's angles are those of the stored pixels, and boxes are in the upright ones.
    if header.orientation not in _CLOCKWISE_TURNS:
        values["yaw"] = None
    elif values["yaw"] is not None:
        values["roll"] = (values["roll"] or 0.0) - _CLOCKWISE_TURNS[header.orientation]
    time = _time(camera.get(Base.DateTimeOriginal), os.path.basename(path), exif.get(Base.DateTime))
    if time and (fraction := str(camera.get(Base.SubsecTimeOriginal)).strip("\0 ")).isdecimal():
        time += timedelta(seconds=float(f"0.{fraction}"))
    return Tags(header.upright_wh, time, {key: value for key, value in values.items() if value is not None})


def ground_resolution(paths: Sequence[str]) -> float | None:
    """The photos' median metres a pixel, if most look down and their tags say from where."""
    found = []
    for path in paths:
        with suppress(ImageError):
            pose = read_tags(path).recorded
            if pose.get("height", 0) > MIN_FLYING_HEIGHT and pose.get("pitch", 0) <= LOOKS_DOWN and "focal_px" in pose:
                found.append(pose["height"] / math.sin(math.radians(-pose["pitch"])) / pose["focal_px"])
    return statistics.median(found) if 2 * len(found) > len(paths) else None
