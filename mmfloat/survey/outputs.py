"""A survey as tables, GeoJSON and waypoints."""

import itertools
import json
import math
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from lxml import etree

from mmfloat.geo.pose import POSE_FIELDS
from mmfloat.inference.outputs import DETECTION_COLUMNS
from mmfloat.media.tables import table_writer
from mmfloat.survey.grid import densities, density_grid
from mmfloat.survey.photo import DOUBTFUL
from mmfloat.survey.results import LitterObject, Survey

_GPX = "http://www.topografix.com/GPX/1/1"
_NOT_IN_XML = re.compile("[\x00-\x1f\ud800-\udfff\ufffe\uffff]")
PHOTO_TABLE_EXTRAS = ("heading_check", "detections", "problem", "fix")
ABOVE_HORIZON = "at or too near the horizon"


def _rounded(value: float, digits: int) -> float | None:
    return None if math.isnan(value) else round(value, digits)


def _sighting_rows(survey: Survey) -> Iterator[list]:
    each, found = survey.sightings, survey.sightings.found
    columns = each.photos, found.labels, found.scores.round(4), found.boxes.round(2), each.lon_lat, each.objects
    rows = zip(*(column.tolist() for column in (*columns, each.sizes, each.errors, each.weights.round(5))), strict=True)
    for index, label, score, box, (lon, lat), number, size, error, weight in rows:
        photo = survey.photos[index]
        place = _rounded(lat, 8), _rounded(lon, 8), None if number < 0 else number + 1
        heading = photo.heading_check if photo.pose else None
        state = (None, photo.problem or ABOVE_HORIZON) if math.isnan(size) else (heading, None)
        yield [
            photo.name,
            survey.classes[label],
            score,
            *box,
            *place,
            _rounded(size, 2),
            _rounded(error, 1),
            *state,
            weight,
        ]


def write_sightings(survey: Survey, path: Path) -> None:
    columns = (
        *DETECTION_COLUMNS,
        "lat",
        "lon",
        "object_id",
        "size_m",
        "error_m",
        "heading",
        "unplaced_because",
        "weight",
    )
    with table_writer(path, columns) as add:
        add(_sighting_rows(survey))


def write_counts(survey: Survey, path: Path) -> None:
    """A row for each visit, and for each reach at each visit."""
    reaches = {"": None} | {name: shape for name, shape in survey.areas.items() if name}
    with table_writer(path, ("date", "reach", "objects", "low", "high", "hectares", "objects_per_hectare")) as add:
        for visit, (name, shape) in itertools.product(survey.visits, reaches.items()):
            if (count := survey.count(visits=[visit], within=shape)).hectares:
                figures = count.total, *count.interval, count.hectares, count.total / count.hectares
                add([[visit.date, name, *(round(figure, 4) for figure in figures)]])


def _write_features(path: Path, features: Iterable[tuple[str, Any, dict[str, Any]]]) -> None:
    """Each is a kind of geometry, its coordinates and its properties."""
    listed = [
        {"type": "Feature", "geometry": {"type": kind, "coordinates": coordinates}, "properties": properties}
        for kind, coordinates, properties in features
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": listed}), encoding="utf-8")


def _cells(survey: Survey) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    if survey.plane is None:
        return
    grid = density_grid(survey)
    rings = survey.plane.degrees(shapely.get_coordinates(grid.cells)).reshape(-1, 5, 2)
    # A square on the antimeridian runs on past it, rather than around the world.
    rings[..., 0] = np.unwrap(rings[..., 0], period=360)
    for ring, *values in zip(
        rings.round(7).tolist(), grid.objects.tolist(), grid.hectares.tolist(), densities(grid).tolist(), strict=True
    ):
        yield (
            "Polygon",
            [ring],
            dict(zip(("objects", "hectares", "objects_per_hectare"), (_rounded(x, 6) for x in values), strict=True)),
        )


def write_density(survey: Survey, path: Path) -> None:
    _write_features(path, _cells(survey))


def write_photos(survey: Survey, path: Path) -> None:
    """With the columns that --poses reads, so that it can be corrected and given back."""
    left_out = set(survey.left_out)
    with table_writer(path, ("image", "time", *POSE_FIELDS, *PHOTO_TABLE_EXTRAS)) as add:
        for photo in survey.photos:
            values = photo.recorded | ({"yaw": photo.pose.yaw} if photo.pose else {})
            pose = (round(values[key], 8) if key in values else None for key in POSE_FIELDS)
            count = len(photo.detections) if photo.searched else None
            fix = DOUBTFUL if photo.is_fix_doubtful else "rtk" if photo.gps_error else None
            problem = photo.problem if photo in left_out else None
            add([[photo.name, photo.time, *pose, photo.heading_check if photo.pose else None, count, problem, fix]])


def _properties(survey: Survey, litter: LitterObject) -> dict[str, Any]:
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
    _write_features(
        path, (("Point", [round(x.lon, 8), round(x.lat, 8)], _properties(survey, x)) for x in survey.objects)
    )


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
