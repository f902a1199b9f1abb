"""From what photos record to their poses, with the checks that need the whole flight."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, tzinfo

import numpy as np

from mmfloat.geo import ground
from mmfloat.geo.pose import Pose, pose_or_problem
from mmfloat.survey.photo import Photo
from mmfloat.survey.results import Settings

# A fix is stray if it is so many metres from the photos before and after it, at a speed that no drone has, in m/s.
STRAY_METRES, MAX_SPEED = 300, 60
# A flight that is shorter than this stays whole when it passes midnight.
LONGEST_FLIGHT_SECONDS = 4 * 3600


def commonest_zone(photos: Sequence[Photo]) -> tzinfo | None:
    zones = Counter(photo.time.tzinfo for photo in photos if photo.time and photo.time.tzinfo)
    return max(zones, key=zones.__getitem__, default=None)


def in_one_zone(photos: Sequence[Photo], zone: tzinfo | None) -> list[Photo]:
    """A time without a zone is taken to be in that of the others."""
    return [
        replace(photo, time=photo.time.replace(tzinfo=photo.time.tzinfo or zone).astimezone(zone))
        if photo.time and zone
        else photo
        for photo in photos
    ]


def with_pose(photo: Photo, settings: Settings) -> Photo:
    if photo.problem or photo.map_view:
        return photo
    given = {name: value for name in ("height", "pitch") if (value := getattr(settings, name)) is not None}
    pose = pose_or_problem(recorded := given | photo.recorded, settings.water_level, photo.lens)
    return replace(photo, recorded=recorded, **{"pose" if isinstance(pose, Pose) else "problem": pose})  # type: ignore[arg-type]


def without_stray_fixes(photos: Sequence[Photo]) -> list[Photo]:
    """They are in order of time."""
    flown = [photo for photo in photos if photo.pose and photo.time]
    if len(flown) < 3:
        return list(photos)
    places = np.array([(photo.placed_pose.lon, photo.placed_pose.lat) for photo in flown])
    metres = np.hypot(*ground.offsets_between(places[:-1], places[1:]).T)
    leaps = metres > STRAY_METRES + MAX_SPEED * np.diff([photo.seconds for photo in flown])
    # The first and the last photo have one neighbour, which must itself be where its other one is.
    before, after = np.r_[not leaps[1], leaps], np.r_[leaps, not leaps[-2]]
    strays = {photo for photo, is_stray in zip(flown, before & after, strict=True) if is_stray}
    if len(strays) > len(flown) / 3:  # two cameras at different places, in turn
        return list(photos)
    problem = "its GPS fix is far from those before and after it; give --poses with 'lat' and 'lon'"
    return [replace(photo, pose=None, problem=problem) if photo in strays else photo for photo in photos]


def runs_of(seconds: np.ndarray, max_gap: float) -> list[np.ndarray]:
    """The rows of each stretch without a long pause. Unknown times come last, and belong to the last."""
    return np.split(np.arange(len(seconds)), np.flatnonzero(np.diff(seconds) > max_gap) + 1)


def dates_of(photos: Sequence[Photo], max_gap: float) -> list[date | None]:
    """The visit that each belongs to. They are in order of time."""
    seconds, dates = np.array([photo.seconds for photo in photos]), []
    for rows in runs_of(seconds, max_gap):
        first = photos[rows[0]].time
        is_short = not np.fmax.reduce(seconds[rows]) - seconds[rows[0]] > LONGEST_FLIGHT_SECONDS
        times = [first if is_short else photos[row].time or first for row in rows]
        dates += [time.date() if time else None for time in times]
    return dates
