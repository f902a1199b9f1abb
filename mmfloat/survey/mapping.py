"""A survey's sightings, counts and objects, from its photos' poses and detections."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from mmfloat.errors import UserError
from mmfloat.geo import ground
from mmfloat.ops.boxes import centres, sides
from mmfloat.ops.detections import Detections
from mmfloat.survey.coverage import Coverage, shifted
from mmfloat.survey.flight import dates_of, runs_of, without_stray_fixes
from mmfloat.survey.headings import check_headings
from mmfloat.survey.hot_spots import hot_spots
from mmfloat.survey.matching import Shot
from mmfloat.survey.merging import merge_sightings
from mmfloat.survey.notes import notes_on
from mmfloat.survey.photo import DOUBTFUL, Photo
from mmfloat.survey.rafts import photo_offsets
from mmfloat.survey.results import LitterObject, Settings, Sightings, Survey, Visit

# For a normal error in two dimensions, this many standard errors hold 95 %.
RADIUS_SIGMAS = 2.45
# A box's centre wanders by this many metres, and by a share of its size.
CENTRE_ERROR, CENTRE_ERROR_SHARE = 0.3, 0.25
# An object's position is from its sightings within this many seconds of its last, since it drifts.
POSITION_SECONDS = 15
# In metres: how well the parts of an orthomosaic fit each other, wherever the whole may lie.
MAP_SEAM_ERROR = 0.1


class _Placed(NamedTuple):
    lon_lat: np.ndarray
    sizes: np.ndarray
    errors: np.ndarray
    tolerances: np.ndarray  # how far each may be off, relative to its photo's others
    in_range: np.ndarray


class _Merged(NamedTuple):
    objects: np.ndarray  # by sighting
    drifts: np.ndarray  # by photo
    found_again: np.ndarray  # by photo


def _place(photo: Photo, gps_error: float) -> _Placed:
    boxes, view = photo.detections.boxes, photo.view
    if view is None or not len(boxes):
        unknown = np.full(len(boxes), np.nan)
        return _Placed(np.full((len(boxes), 2), np.nan), unknown, unknown, unknown, np.zeros(len(boxes), bool))
    at = view.locate(centres(boxes))
    sizes, radius = (
        (sides(boxes) * at.metres_per_pixel).max(1),
        RADIUS_SIGMAS * np.hypot(photo.gps_error or gps_error, at.errors),
    )
    radius += 2 * at.distances * (photo.heading_check == DOUBTFUL)  # it may lie anywhere around the camera
    return _Placed(at.lon_lat, sizes, radius, CENTRE_ERROR + CENTRE_ERROR_SHARE * sizes + at.warps, at.in_range)


def _checked(photos: Sequence[Photo], settings: Settings) -> tuple[list[Photo], ground.Plane | None]:
    """In order of time, and the plane that they are mapped on."""
    photos = sorted(map(_on_water_or_unplaced, photos), key=lambda photo: photo.seconds if photo.time else np.inf)
    photos = without_stray_fixes(photos)
    if not (positions := [view.position for photo in photos if (view := photo.view)]):
        return photos, None
    plane, flown = ground.Plane.around(np.array(positions)), [photo for photo in photos if photo.pose]
    if flown and settings.check_headings:
        cameras = plane.metres(np.array([(photo.placed_pose.lon, photo.placed_pose.lat) for photo in flown]))
        checked = iter(check_headings(flown, cameras, settings.gps_error))
        photos = [next(checked) if photo.pose else photo for photo in photos]
    return photos, plane


def _on_water_or_unplaced(photo: Photo) -> Photo:
    if photo.pose and ground.outline(photo.pose, photo.size_wh) is None:
        return replace(
            photo, pose=None, problem="the camera looks at or above the horizon; if not, give --poses with 'pitch'"
        )
    return photo


def _position_error(photo: Photo, settings: Settings) -> float:
    return MAP_SEAM_ERROR if photo.map_view else photo.gps_error or settings.gps_error


def _merged(survey: Survey, footprints: Mapping[int, shapely.Geometry], tolerances: np.ndarray) -> _Merged:
    each, settings, indices = survey.sightings, survey.settings, np.array(list(footprints))
    result = _Merged(np.full(len(each.photos), -1), np.zeros((len(survey.photos), 2)), np.zeros(len(survey.photos)))
    placed, max_gap = np.flatnonzero(each.is_placed), settings.max_gap_minutes * 60
    rows = np.split(placed, each.photos[placed].searchsorted(np.arange(1, len(survey.photos))))
    for run in runs_of(np.array([survey.photos[index].seconds for index in indices]), max_gap):
        shots = [
            Shot(
                survey.photos[i].seconds,
                footprints[i],
                each.points[rows[i]],
                tolerances[rows[i]],
                each.found.labels[rows[i]],
            )
            for i in indices[run]
        ]
        error = float(np.median([_position_error(survey.photos[index], settings) for index in indices[run]]))
        objects, drifts, found_again = merge_sightings(shots, error, settings.max_drift, max_gap)
        result.objects[np.concatenate([rows[index] for index in indices[run]])] = (
            objects + result.objects.max(initial=-1) + 1
        )
        result.drifts[indices[run]], result.found_again[indices[run]] = drifts, found_again
    return result


def _visits(survey: Survey, water: shapely.Geometry | None) -> list[Visit]:
    members = defaultdict(list)
    days = dates_of([survey.photos[index] for index in survey.footprints], survey.settings.max_gap_minutes * 60)
    for index, day in zip(survey.footprints, days, strict=True):
        members[day].append(index)
    covered = {
        day: shapely.union_all([survey.footprints[index] for index in indices]) for day, indices in members.items()
    }
    return [
        Visit(day, np.array(indices), covered[day] if water is None else covered[day] & water)
        for day, indices in members.items()
    ]


def _weighed(survey: Survey, counts: np.ndarray, merged: _Merged) -> Sightings:
    """`counts` says which sightings do.

    A sighting's weight adds its square to the variance, and its product with those of the same object's others. Those
    are not told apart by matching, which fails in eddies: they make up the rest of a place's weight, as far as things
    are found again, and as far as the current leaves them in view.
    """
    each = survey.sightings
    weights, variances = np.zeros(len(counts)), np.zeros(len(counts))
    for visit in survey.visits:
        rows = np.flatnonzero(counts & np.isin(each.photos, visit.photos))
        errors = np.array([_position_error(survey.photos[index], survey.settings) for index in visit.photos])
        owners, drifts = visit.photos.searchsorted(each.photos[rows]), merged.drifts[visit.photos]
        offsets = photo_offsets(each.points[rows], owners, merged.objects[rows], errors)
        coverage = Coverage(shifted(np.array([survey.footprints[index] for index in visit.photos]), -offsets), errors)
        points = each.points[rows] - offsets[owners]
        weights[rows] = own = coverage.weights(points, owners)
        repeats = coverage.repeats_in_current(points, owners, own, drifts)
        variances[rows] = own * (own + (1 - own) * merged.found_again[each.photos[rows]] * repeats)
    return replace(each, weights=weights, variances=variances)


def map_litter(
    photos: Sequence[Photo],
    classes: Sequence[str],
    settings: Settings,
    areas: Mapping[str, shapely.Geometry] | None = None,
) -> Survey:
    """`areas` are in degrees, and limit what is counted and listed."""
    photos, plane = _checked(photos, settings)
    placed = _Placed(*map(np.concatenate, zip(*(_place(photo, settings.gps_error) for photo in photos), strict=True)))
    found = Detections.joined([photo.detections for photo in photos])
    owners, zeros = np.repeat(range(len(photos)), [len(photo.detections) for photo in photos]), np.zeros(len(found))
    points = plane.metres(placed.lon_lat) if plane else placed.lon_lat
    sightings = Sightings(
        owners, found, placed.lon_lat, points, placed.sizes, placed.errors, zeros, zeros, np.full(len(found), -1)
    )
    if plane is None:
        return Survey(photos, classes, settings, sightings)

    shapes = {index: view.footprints(plane) for index, photo in enumerate(photos) if (view := photo.view)}
    on_plane = {
        name: shapely.make_valid(shapely.transform(shape, plane.metres)) for name, shape in (areas or {}).items()
    }
    water = shapely.union_all(list(on_plane.values())) if on_plane else None
    survey = Survey(
        photos, classes, settings, sightings, plane, {i: near for i, (_, near) in shapes.items()}, areas=on_plane
    )
    survey = replace(survey, visits=_visits(survey, water))
    if water is not None and not survey.hectares:
        raise UserError("No photo shows any of the --area. Check that it is of this river, and its coordinates.")
    shapely.prepare(water)
    wanted = (placed.sizes >= settings.min_size) & (water is None or shapely.contains_xy(water, *points.T))
    merged = _merged(survey, {index: whole for index, (whole, _) in shapes.items()}, placed.tolerances)
    survey = replace(survey, sightings=_weighed(survey, wanted & placed.in_range, merged))
    objects, numbers = _listed(survey, merged.objects, wanted)
    survey = replace(survey, sightings=replace(survey.sightings, objects=numbers), objects=objects)
    return replace(survey, hot_spots=hot_spots(survey), notes=notes_on(survey))


def _listed(survey: Survey, merged: np.ndarray, wanted: np.ndarray) -> tuple[list[LitterObject], np.ndarray]:
    """The objects of which most sightings are `wanted`, and each sighting's index among them."""
    each, found, numbers = survey.sightings, survey.sightings.found, np.full(len(merged), -1)
    seconds = np.nan_to_num([photo.seconds for photo in survey.photos])[each.photos]
    rows = np.flatnonzero(merged >= 0)
    rows = rows[np.lexsort((-found.scores[rows], merged[rows]))]
    groups = np.split(rows, np.flatnonzero(np.diff(merged[rows])) + 1) if len(rows) else []
    groups = [group for group in groups if 2 * wanted[group].sum() >= len(group)]
    if not (groups and survey.plane):
        return [], numbers
    recent = [group[seconds[group] >= seconds[group].max() - POSITION_SECONDS] for group in groups]
    trust = each.errors.clip(min=0.01) ** -2
    places = survey.plane.degrees(np.array([trust[part] @ each.points[part] / trust[part].sum() for part in recent]))
    objects = []
    for number, (group, part, (lon, lat)) in enumerate(zip(groups, recent, places.tolist(), strict=True)):
        numbers[group] = number
        label = int(np.bincount(found.labels[group], found.scores[group].clip(min=1e-9)).argmax())
        # The error is no smaller for more sightings, since GPS errors last for minutes.
        size, error = float(np.median(each.sizes[group])), float(each.errors[part].min())
        score, last_seen = float(found.scores[group[0]]), survey.photos[each.photos[group].max()].time
        objects.append(
            LitterObject(number + 1, survey.classes[label], score, lat, lon, size, error, last_seen, group.tolist())
        )
    return objects, numbers


def weights_of(survey: Survey, index: int, boxes: np.ndarray) -> np.ndarray:
    """What objects at these boxes of a photo would add to the count."""
    weights, visit = np.zeros(len(boxes)), next((each for each in survey.visits if index in each.photos), None)
    if not (visit and survey.plane and len(boxes)):
        return weights
    found = Detections(boxes, np.ones(len(boxes)), np.zeros(len(boxes), int))
    placed = _place(replace(survey.photos[index], detections=found), survey.settings.gps_error)
    points, counts = survey.plane.metres(placed.lon_lat), placed.in_range & (placed.sizes >= survey.settings.min_size)
    if survey.areas:
        counts &= shapely.contains_xy(visit.covered, *points.T)
    errors = np.array([_position_error(survey.photos[each], survey.settings) for each in visit.photos])
    coverage = Coverage(np.array([survey.footprints[each] for each in visit.photos]), errors)
    weights[counts] = coverage.weights(points[counts], np.full(counts.sum(), visit.photos.searchsorted(index)))
    return weights


def counted_part(survey: Survey, index: int) -> shapely.Geometry:
    """Of a photo, in its pixels and a little generously."""
    view, plane = survey.photos[index].view, survey.plane
    if not (view and plane and index in survey.footprints):
        return shapely.Polygon()
    part = survey.footprints[index]
    part = part & shapely.union_all(list(survey.areas.values())) if survey.areas else part
    part = shapely.segmentize(part, max(part.length / 64, 0.01))
    in_pixels = shapely.transform(part, lambda points: view.pixels_of(plane.degrees(points)))
    return shapely.make_valid(in_pixels).buffer(32)
