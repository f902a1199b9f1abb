"""What a survey is asked, and what it finds."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import pairwise
from typing import Any

import numpy as np
import shapely

from mmfloat.errors import UserError
from mmfloat.evaluation.intervals import count_interval, difference_interval
from mmfloat.geo.ground import Plane
from mmfloat.ops.detections import Detections
from mmfloat.survey.photo import Photo

SQUARE_METRES_PER_HECTARE = 10_000
# The share by which errors of position and height put a whole flight's density off, however many objects it has.
FOOTPRINT_ERROR = 0.015
# By an object's long side, in metres.
SIZE_CLASSES = {"under 10 cm": 0.1, "10 to 20 cm": 0.2, "20 to 50 cm": 0.5, "over 50 cm": math.inf}
_RANGES = {"water_level": (-math.inf, math.inf), "height": (-1000, 5000), "pitch": (-180, 90)}


@dataclass(frozen=True)
class Settings:
    water_level: float = 0.0  # metres above the take-off point, so usually negative
    gps_error: float = 2.0  # metres along each axis, one standard deviation
    max_drift: float = 2.0  # m/s
    max_gap_minutes: float = 15.0
    check_headings: bool = True
    min_size: float = 0.0  # metres along an object's long side
    # For photos that record none.
    height: float | None = None
    pitch: float | None = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            least, most = _RANGES.get(name, (0, math.inf))
            if value is not None and not (math.isfinite(value) and least <= value <= most):
                raise UserError(f"{name.replace('_', ' ').capitalize()} cannot be {value}.")


@dataclass(frozen=True)
class Sightings:
    """Columns, photo by photo. An unplaced sighting has NaN positions, and one that is of no listed object has -1."""

    photos: np.ndarray  # indices
    found: Detections
    lon_lat: np.ndarray
    points: np.ndarray  # in metres, on the survey's plane
    sizes: np.ndarray  # the long side, in metres
    errors: np.ndarray  # the radius that should hold 95 %, in metres
    weights: np.ndarray  # what each adds to the count: 0 outside the area or the range, or if it is too small
    variances: np.ndarray  # and to the count's variance
    objects: np.ndarray

    @property
    def is_placed(self) -> np.ndarray:
        return ~np.isnan(self.sizes)


@dataclass(frozen=True)
class LitterObject:
    id: int  # from 1
    class_name: str
    score: float  # of its best sighting
    lat: float
    lon: float
    size_m: float
    error_m: float
    last_seen: datetime | None
    rows: list[int]  # of the sightings, best first


@dataclass(frozen=True)
class Count:
    total: float
    variance: float
    hectares: float

    @property
    def interval(self) -> tuple[float, float]:
        return count_interval(self.total, self.variance)

    def figures(self) -> dict[str, Any]:
        """Nothing is known of an area that no photo shows."""
        return {
            "total": self.total,
            "total_interval": list(self.interval) if self.hectares else None,
            "hectares": self.hectares,
            "objects_per_hectare": self.total / self.hectares if self.hectares else None,
            "objects_per_hectare_interval": [end / self.hectares for end in self.interval] if self.hectares else None,
        }


@dataclass(frozen=True)
class Visit:
    date: date | None
    photos: np.ndarray  # indices
    covered: shapely.Geometry  # what counts of its photos, on the survey's plane


@dataclass(frozen=True)
class Survey:
    photos: list[Photo]  # in order of time
    classes: Sequence[str]
    settings: Settings
    sightings: Sightings
    plane: Plane | None = None
    footprints: dict[int, shapely.Geometry] = field(default_factory=dict)  # by photo, the part that is near enough
    visits: list[Visit] = field(default_factory=list)
    areas: dict[str, shapely.Geometry] = field(default_factory=dict)  # the user's, on the plane
    objects: list[LitterObject] = field(default_factory=list)
    hot_spots: list[dict[str, float]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what a reader of the counts should know

    def count(self, rows: Any = True, visits: Sequence[Visit] | None = None, within: Any = None) -> Count:
        """Of the sightings that the mask `rows` chooses. Each visit adds its own objects and its own area."""
        each, visits = self.sightings, self.visits if visits is None else visits
        rows = rows & np.isin(each.photos, np.concatenate([[], *(visit.photos for visit in visits)]))
        covered = [visit.covered if within is None else visit.covered & within for visit in visits]
        if within is not None:
            shapely.prepare(within)
            rows = rows & shapely.contains_xy(within, *each.points.T)
        hectares = sum(shape.area for shape in covered) / SQUARE_METRES_PER_HECTARE
        total, variance = round(float(each.weights[rows].sum()), 6), float(each.variances[rows].sum())
        is_flown = any(self.photos[visit.photos[0]].pose for visit in visits)
        return Count(total, variance + is_flown * (FOOTPRINT_ERROR * total) ** 2, hectares)

    @property
    def hectares(self) -> float:
        return self.count().hectares

    def per_hectare(self, class_name: str | None = None) -> float | None:
        rows = class_name is None or self.sightings.found.labels == list(self.classes).index(class_name)
        return self.count(rows).figures()["objects_per_hectare"]

    @property
    def is_from_fixed_cameras(self) -> bool:
        """Whether these are photos that never had a pose, rather than a flight's that lack a part of theirs."""
        return not any(photo.map_view or photo.recorded.keys() & {"yaw", "pitch", "height"} for photo in self.photos)

    @property
    def left_out(self) -> list[Photo]:
        is_fixed = not self.footprints and self.is_from_fixed_cameras
        return [photo for photo in self.photos if photo.problem and not (is_fixed and photo.searched and photo.path)]

    def changes(self) -> list[dict[str, Any]]:
        """From each visit to the next that shares ground with it, in objects per hectare on that ground."""
        found = []
        for number, later in enumerate(self.visits):
            earlier = next(
                (each for each in self.visits[:number][::-1] if (each.covered & later.covered).area > 1), None
            )
            if earlier:
                before, after = (self.count(True, [each], earlier.covered & later.covered) for each in (earlier, later))
                change = after.total - before.total
                ends = difference_interval(after.total, after.interval, before.total, before.interval)
                figures = {"before": before.total, "after": after.total, "change": change}
                found.append(
                    {"from": _day(earlier), "to": _day(later), "hectares": after.hectares}
                    | {name: value / after.hectares for name, value in figures.items()}
                    | {"change_interval": [end / after.hectares for end in ends]}
                )
        return found

    def summary(self) -> dict[str, Any]:
        def by_class(labels: np.ndarray, weights: np.ndarray | None = None) -> dict[str, Any]:
            return dict(
                zip(self.classes, np.bincount(labels, weights, len(self.classes)).round(6).tolist(), strict=True)
            )

        each, labels, limits = self.sightings, self.sightings.found.labels, (0, *SIZE_CLASSES.values())
        sizes = [self.count((each.sizes >= least) & (each.sizes < most)).total for least, most in pairwise(limits)]
        reaches = {name: shape for name, shape in self.areas.items() if name}
        return {
            "photos": len(self.photos),
            "placed_photos": len(self.footprints),
            "objects": by_class(labels, each.weights),
            **self.count().figures(),
            "listed_objects": len(self.objects),
            "sightings": by_class(labels),
            "unplaced_sightings": by_class(labels[~each.is_placed]),
            "sizes": dict(zip(SIZE_CLASSES, sizes, strict=True)),
            "reaches": [{"name": name, **self.count(within=shape).figures()} for name, shape in reaches.items()],
            "visits": [
                {"date": _day(visit), "photos": len(visit.photos), **self.count(visits=[visit]).figures()}
                for visit in self.visits
            ],
            "changes": self.changes(),
            "notes": self.notes,
            "hot_spots": self.hot_spots,
            "headings": dict(Counter(photo.heading_check for photo in self.photos if photo.pose)),
            "left_out": {photo.name: photo.problem for photo in self.left_out},
        }


def _day(visit: Visit) -> str | None:
    return visit.date.isoformat() if visit.date else None
