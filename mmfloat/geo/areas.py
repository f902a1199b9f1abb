"""The user's outlines of the water, or of named reaches."""

import warnings
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pyproj import Transformer

from mmfloat.errors import UserError

SUFFIXES = (".geojson", ".json", ".kml", ".kmz", ".gpkg", ".shp", ".zip")
_NAME_FIELDS = ("name", "reach", "naam", "nom", "label", "title", "id")
# So that a long side is the same line in any projection.
PARTS_OF_EXTENT = 32


def _in_degrees(shapes: np.ndarray, crs: str | None, path: Path) -> np.ndarray:
    extent = shapely.total_bounds(shapes)
    shapes = shapely.segmentize(shapes, (extent[2:] - extent[:2]).max() / PARTS_OF_EXTENT)
    to_degrees = Transformer.from_crs(crs or "EPSG:4326", "EPSG:4326", always_xy=True)
    shapes = shapely.transform(shapes, lambda points: np.column_stack(to_degrees.transform(*points.T)))
    if not (np.abs(shapely.total_bounds(shapes)) <= (360, 90, 360, 90)).all():
        raise UserError(
            f"{path} does not say which coordinates it has, and they are not degrees. Save it with its CRS."
        )
    return shapes


def _enclosed(shape: Any) -> shapely.Geometry:
    """Its polygons. A line that ends where it starts was drawn as one."""
    parts = [
        shapely.Polygon(part) if isinstance(part, shapely.LineString) and part.is_closed and part.length else part
        for part in shapely.get_parts(shapely.get_parts(shapely.force_2d(shape)))
    ]
    return shapely.union_all(
        [shapely.make_valid(part, method="structure", keep_collapsed=False) for part in parts if part.area]
    )


def read_areas(path: Path) -> dict[str, shapely.Geometry]:
    """In degrees, by name. Those without one are together under ''."""
    import pyogrio

    if not path.is_file() or path.suffix.lower() not in SUFFIXES:
        raise UserError(f"There is no GeoJSON, KML, GeoPackage or Shapefile at {path}.")
    found = defaultdict(list)
    try:
        with warnings.catch_warnings(action="ignore"):  # about heights and kinds of fields, which are not used
            names = [name for name, kind in pyogrio.list_layers(path.absolute()) if kind]
            layers = [pyogrio.raw.read(path.absolute(), layer=name) for name in names]
    except RuntimeError as error:
        raise UserError(f"{path} cannot be read as a map ({str(error).partition(';')[0]}).") from error
    for about, _, geometries, columns in layers:
        fields = {str(field).lower(): column for field, column in zip(about["fields"], columns, strict=True)}
        shapes = np.array([_enclosed(each) for each in shapely.from_wkb(geometries)], object)
        if len(rows := np.flatnonzero(shapely.area(shapes) > 0)):
            for row, shape in zip(rows, _in_degrees(shapes[rows], about["crs"], path), strict=True):
                values = (fields[field][row] for field in _NAME_FIELDS if field in fields)
                found[next((each.strip() for each in values if isinstance(each, str) and each.strip()), "")].append(
                    shape
                )
    if not found:
        raise UserError(f"{path} has no polygon. Draw the outline of the water, not a line along it.")
    return {name: shapely.union_all(shapely.make_valid(shapes)) for name, shapes in found.items()}
