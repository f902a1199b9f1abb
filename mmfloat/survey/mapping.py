"""A survey's sightings, objects, covered area and hot spots, from its photos' poses and detections."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

import numpy as np
import shapely

from mmfloat.geo import ground
from mmfloat.ops.boxes import centres, sides
from mmfloat.ops.detections import Detections
from mmfloat.survey.headings import check_headings
from mmfloat.survey.merging import Shot, merge_sightings
from mmfloat.survey.photo import DOUBTFUL, Photo

# Standard errors of a small drone: in radians, and in metres with a share of the height that also covers the lens.
TILT_ERROR, YAW_ERROR, HEIGHT_ERROR, HEIGHT_ERROR_SHARE = np.radians(1), np.radians(2), 0.5, 0.02
# For a normal error in two dimensions, this many standard errors hold 95 %.
RADIUS_SIGMAS = 2.45
# A box's centre wanders by this many metres, and by a share of its size.
CENTRE_ERROR, CENTRE_ERROR_SHARE = 0.3, 0.25
# An object's position is from its sightings within this many seconds of its last, since it drifts.
POSITION_SECONDS = 15
HOT_SPOT_METRES, HOT_SPOTS = 25, 10
# In camera heights. Further out an oblique photo shows hectares of water in which litter is too small to find.
COUNTED_RANGE = 3
SQUARE_METRES_PER_HECTARE = 10_000


@dataclass(frozen=True)
class Settings:
    water_level: float = 0.0  # metres above the take-off point, so usually negative
    gps_error: float = 2.0  # metres along each axis, one standard deviation
    max_drift: float = 1.0  # m/s
    max_gap_minutes: float = 15.0
    check_headings: bool = True


@dataclass(frozen=True)
class Sightings:
    """Columns, photo by photo. An unplaced sighting has NaN positions and the object -1."""

    photos: np.ndarray  # indices
    found: Detections
    lon_lat: np.ndarray
    sizes: np.ndarray  # the long side, in metres
    errors: np.ndarray  # the radius that should hold 95 %, in metres
    in_range: np.ndarray
    objects: np.ndarray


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
    in_area: bool  # whether it was seen from near enough to count towards objects per hectare
    rows: list[int]  # of the sightings, best first


@dataclass
class Survey:
    photos: list[Photo]  # in order of time
    classes: Sequence[str]
    settings: Settings
    sightings: Sightings
    objects: list[LitterObject] = field(default_factory=list)
    footprints: dict[int, np.ndarray] = field(default_factory=dict)  # by photo: corners as longitude and latitude
    hectares: float = 0.0
    hot_spots: list[dict[str, float]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # what a reader of the counts should know

    def per_hectare(self, class_name: str | None = None) -> float | None:
        count = sum(each.in_area and class_name in (None, each.class_name) for each in self.objects)
        return count / self.hectares if self.hectares else None

    def summary(self) -> dict[str, Any]:
        def by_class(labels: np.ndarray) -> dict[str, int]:
            return dict(zip(self.classes, np.bincount(labels, minlength=len(self.classes)).tolist(), strict=True))

        labels, counts = self.sightings.found.labels, Counter(each.class_name for each in self.objects)
        return {
            "photos": len(self.photos),
            "placed_photos": len(self.footprints),
            "objects": {name: counts[name] for name in self.classes},
            "sightings": by_class(labels),
            "unplaced_sightings": by_class(labels[self.sightings.objects < 0]),
            "hectares": self.hectares,
            "objects_per_hectare": self.per_hectare(),
            "notes": self.notes,
            "hot_spots": self.hot_spots,
            "headings": dict(Counter(self.photos[index].heading_check for index in self.footprints)),
            "left_out": {photo.name: photo.problem for photo in self.photos if photo.problem},
        }


def _place(photo: Photo, gps_error: float) -> np.ndarray:
    """(N, 6): longitude, latitude, size, error radius, the tolerance within the photo, and the range in heights."""
    if photo.pose is None or not len(photo.detections):
        return np.full((len(photo.detections), 6), np.nan)
    pose, boxes = photo.pose, photo.detections.boxes
    offsets, metres_per_pixel = ground.on_water(pose, photo.size_wh, centres(boxes))
    sizes, distance = sides(boxes).max(1) * metres_per_pixel, np.hypot(*offsets.T)
    by_tilt = TILT_ERROR * (pose.height + distance**2 / pose.height)
    by_turn_and_height = distance * np.hypot(YAW_ERROR, HEIGHT_ERROR / pose.height + HEIGHT_ERROR_SHARE)
    radius = RADIUS_SIGMAS * np.sqrt(gps_error**2 + by_tilt**2 + by_turn_and_height**2)
    radius += 2 * distance * (photo.heading_check == DOUBTFUL)  # it may lie anywhere around the camera
    # Most of a tilt's effect is a shift of the whole photo, which matching takes out.
    tolerance = CENTRE_ERROR + CENTRE_ERROR_SHARE * sizes + by_turn_and_height + TILT_ERROR * distance**2 / pose.height
    return np.column_stack([ground.lon_lat(pose, offsets), sizes, radius, tolerance, distance / pose.height])


def _seconds(photo: Photo) -> float:
    return (photo.time - datetime(2000, 1, 1)).total_seconds() if photo.time else np.nan


def map_litter(photos: list[Photo], classes: Sequence[str], settings: Settings) -> Survey:
    photos = sorted(map(_on_water_or_unplaced, photos), key=lambda photo: photo.time or datetime.max)
    poses = [photo.pose for photo in photos if photo.pose]
    plane = ground.Plane.around(poses) if poses else None
    if plane and settings.check_headings:
        checked = iter(check_headings([each for each in photos if each.pose], plane.cameras(poses), settings.gps_error))
        photos = [next(checked) if photo.pose else photo for photo in photos]
    placed = np.concatenate([_place(photo, settings.gps_error) for photo in photos])
    counts = [len(photo.detections) for photo in photos]
    found, owners = Detections.joined([photo.detections for photo in photos]), np.repeat(range(len(photos)), counts)
    sightings = Sightings(
        owners, found, placed[:, :2], placed[:, 2], placed[:, 3], placed[:, 5] <= COUNTED_RANGE, np.full(len(found), -1)
    )
    survey = Survey(photos, classes, settings, sightings)
    if plane is None:
        return survey
    shapes = {index: plane.footprint(photo.pose, photo.size_wh) for index, photo in enumerate(photos) if photo.pose}
    survey.hectares, survey.notes = _covered_hectares(survey, shapes, plane)
    survey.footprints = {index: plane.degrees(shapely.get_coordinates(shape)[:-1]) for index, shape in shapes.items()}

    points, rows = plane.metres(sightings.lon_lat), np.flatnonzero(~np.isnan(placed[:, 0]))
    if not len(rows):
        return survey
    shots = []
    for part in np.split(rows, np.flatnonzero(np.diff(owners[rows])) + 1):
        index = owners[part[0]]
        shots.append(Shot(_seconds(photos[index]), shapes[index], points[part], placed[part, 4], found.labels[part]))
    density = len(rows) / shapely.area(list(shapes.values())).sum()
    limits = settings.gps_error, settings.max_drift, settings.max_gap_minutes * 60
    sightings.objects[rows] = merge_sightings(shots, density, *limits)
    survey.objects, positions = _objects(survey, rows, points, plane)
    survey.hot_spots = _hot_spots(positions, plane)
    return survey


def _on_water_or_unplaced(photo: Photo) -> Photo:
    if photo.pose and ground.outline(photo.pose, photo.size_wh) is None:
        return replace(photo, pose=None, problem="the camera looks at or above the horizon")
    return photo


def _covered_hectares(survey: Survey, shapes: dict[int, Any], plane: ground.Plane) -> tuple[float, list[str]]:
    """With notes. Overlaps count once within a visit. Another visit counts its objects anew, and so its area too."""
    photos = [survey.photos[index] for index in shapes]
    cameras = shapely.points(plane.cameras([photo.placed_pose for photo in photos]))
    ranges = shapely.buffer(cameras, [COUNTED_RANGE * photo.placed_pose.height for photo in photos])
    counted = np.array(list(shapes.values()))
    far = ~shapely.covers(ranges, counted)
    counted[far] = shapely.intersection(counted[far], ranges[far])
    seconds = np.array(list(map(_seconds, photos)))
    breaks = np.flatnonzero(np.diff(seconds) > survey.settings.max_gap_minutes * 60) + 1
    visits = [shapely.union_all(part) for part in np.split(counted, breaks)]
    notes = []
    if len(visits) > 1 and shapely.union_all(visits).area < 0.95 * shapely.area(visits).sum():
        notes.append(
            f"The photos are from {len(visits)} visits, some to the same water. Objects, area and hot spots are summed "
            "over them; survey each visit alone to compare them."
        )
    if untimed := int(np.isnan(seconds).sum()):
        notes.append(f"Photos without a time ({untimed:,}) are merged as if no time had passed between them.")
    return shapely.area(visits).sum() / SQUARE_METRES_PER_HECTARE, notes


def _objects(
    survey: Survey, rows: np.ndarray, points: np.ndarray, plane: ground.Plane
) -> tuple[list[LitterObject], np.ndarray]:
    """And their positions on the plane."""
    sightings, found = survey.sightings, survey.sightings.found
    seconds = np.nan_to_num([_seconds(photo) for photo in survey.photos])[sightings.photos]
    rows = rows[np.lexsort((-found.scores[rows], sightings.objects[rows]))]
    groups = np.split(rows, np.flatnonzero(np.diff(sightings.objects[rows])) + 1)
    recent = [group[seconds[group] >= seconds[group].max() - POSITION_SECONDS] for group in groups]
    positions = np.array([np.average(points[part], 0, sightings.errors[part] ** -2) for part in recent])
    objects = [
        LitterObject(
            number,
            survey.classes[int(np.bincount(found.labels[group], found.scores[group].clip(min=1e-9)).argmax())],
            float(found.scores[group[0]]),
            lat,
            lon,
            float(np.median(sightings.sizes[group])),
            # Not smaller for more sightings, since GPS errors last for minutes.
            float(sightings.errors[part].min()),
            survey.photos[sightings.photos[group].max()].time,
            bool(sightings.in_range[group].any()),
            group.tolist(),
        )
        for number, (group, part, (lon, lat)) in enumerate(
            zip(groups, recent, plane.degrees(positions).tolist(), strict=True), 1
        )
    ]
    return objects, positions


def _hot_spots(positions: np.ndarray, plane: ground.Plane) -> list[dict[str, float]]:
    """The squares of a grid that hold the most objects, each at the mean of those."""
    _, cell_of, counts = np.unique(positions // HOT_SPOT_METRES, axis=0, return_inverse=True, return_counts=True)
    spots = []
    for cell in np.argsort(-counts, kind="stable")[:HOT_SPOTS]:
        lon, lat = plane.degrees(positions[cell_of.ravel() == cell].mean(0, keepdims=True))[0].tolist()
        spots.append({"lat": lat, "lon": lon, "objects": int(counts[cell])})
    return [spot for spot in spots if spot["objects"] >= max(counts.mean(), 2)]
