"""A survey as tables, GeoJSON and waypoints."""

import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lxml import etree

from mmfloat.geo.pose import POSE_FIELDS
from mmfloat.inference.outputs import DETECTION_COLUMNS
from mmfloat.media.tables import table_writer
from mmfloat.survey.mapping import LitterObject, Survey

_GPX = "http://www.topografix.com/GPX/1/1"
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
PHOTO_TABLE_EXTRAS = ("heading_check", "detections", "problem")
ABOVE_HORIZON = "at or too near the horizon"


def _rounded(value: float, digits: int) -> float | None:
    return None if math.isnan(value) else round(value, digits)


def _sighting_rows(survey: Survey) -> Iterator[list]:
    each, found = survey.sightings, survey.sightings.found
    columns = each.photos, found.labels, found.scores, found.boxes, each.lon_lat, each.objects, each.sizes, each.errors
    for index, label, score, box, (lon, lat), number, size, error in zip(*(c.tolist() for c in columns), strict=True):
        photo = survey.photos[index]
        detection = photo.name, survey.classes[label], round(score, 4), *(round(value, 2) for value in box)
        place = _rounded(lat, 8), _rounded(lon, 8), None if number < 0 else number + 1
        heading, problem = (None, photo.problem or ABOVE_HORIZON) if number < 0 else (photo.heading_check, None)
        yield [*detection, *place, _rounded(size, 2), _rounded(error, 1), heading, problem]


def write_sightings(survey: Survey, path: Path) -> None:
    columns = (*DETECTION_COLUMNS, "lat", "lon", "object_id", "size_m", "error_m", "heading", "unplaced_because")
    with table_writer(path, columns) as add:
        add(_sighting_rows(survey))


def write_photos(survey: Survey, path: Path) -> None:
    """With the columns that --poses reads, so that it can be corrected and given back."""
    with table_writer(path, ("image", "time", *POSE_FIELDS, *PHOTO_TABLE_EXTRAS)) as add:
        for photo in survey.photos:
            values = photo.recorded | ({"yaw": photo.pose.yaw} if photo.pose else {})
            pose = (round(values[key], 8) if key in values else None for key in POSE_FIELDS)
            count = len(photo.detections) if photo.searched else None
            add([[photo.name, photo.time, *pose, photo.heading_check if photo.pose else None, count, photo.problem]])


def properties(survey: Survey, litter: LitterObject) -> dict[str, Any]:
    best = survey.photos[survey.sightings.photos[litter.rows[0]]]
    return {
        "object_id": litter.id,
        "class": litter.class_name,
        "score": round(litter.score, 3),
        "size_m": round(litter.size_m, 2),
        "error_m": round(litter.error_m, 1),
        "sightings": len(litter.rows),
        "last_seen": litter.last_seen.isoformat(timespec="seconds") if litter.last_seen else None,
        "image": best.name,
        "heading": best.heading_check,
    }


def write_geojson(survey: Survey, path: Path) -> None:
    features = [
        {
            "type": "Feature",
            "geometry": {"type": "Point", "coordinates": [round(litter.lon, 8), round(litter.lat, 8)]},
            "properties": properties(survey, litter),
        }
        for litter in survey.objects
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}), encoding="utf-8")


def write_waypoints(survey: Survey, path: Path) -> None:
    root = etree.Element(f"{{{_GPX}}}gpx", nsmap={None: _GPX}, version="1.1", creator="mmfloat")

    def add(lat: float, lon: float, name: str, description: str) -> None:
        point = etree.SubElement(root, f"{{{_GPX}}}wpt", lat=f"{lat:.7f}", lon=f"{lon:.7f}")
        for tag, text in (("name", name), ("desc", description)):
            etree.SubElement(point, f"{{{_GPX}}}{tag}").text = _NOT_IN_XML.sub(" ", text)

    for number, spot in enumerate(survey.hot_spots, 1):
        add(spot["lat"], spot["lon"], f"Hot spot {number}", f"{spot['objects']} objects")
    for litter in survey.objects:
        add(
            litter.lat,
            litter.lon,
            f"{litter.id} {litter.class_name}",
            f"{litter.size_m:.2f} m, within {litter.error_m:.0f} m"
            + (f", seen {litter.last_seen:%Y-%m-%d %H:%M}" if litter.last_seen else ""),
        )
    path.write_bytes(etree.tostring(root, encoding="utf-8", xml_declaration=True, pretty_print=True))
