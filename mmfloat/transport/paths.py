"""Whole tracks: where their objects came from and went, and whether they were objects at all."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import betaln

from mmfloat.ops.boxes import area, centres
from mmfloat.transport.flow import Flow
from mmfloat.transport.tracking import LOST_LOOKS, LOST_SECONDS, Track

# An object is taken to have gone on unseen, before and after its sightings, for the longer of these.
UNSEEN_SECONDS, UNSEEN_LOOKS = 0.7, 3
# An object moves this many of its sizes, and lasts this long. A glint does neither.
MIN_TRAVEL, MIN_SECONDS = 1.5, 0.35
# The Beta distribution of the share of looks in which an object is found.
FOUND_SHARES = 2.5, 1.2
# A little under even odds, since an object that is seen only once can never be counted.
MIN_EVIDENCE = -1.0
# What each sighting gains by being the best of all that the tracker could have chosen.
LUCK = 1.0


class Path(NamedTuple):
    """Its first and last points are where the object was before and after its sightings."""

    track: Track
    seconds: np.ndarray
    xy: np.ndarray


class Watch(NamedTuple):
    """A recording without a break."""

    size_wh: tuple[int, int]
    start: float
    end: float
    interval: float  # between looks


def _unseen_way(
    seconds: np.ndarray, xy: np.ndarray, sign: int, flow: Flow, watch: Watch
) -> tuple[float, np.ndarray, float]:
    """From the first point on, in the direction `sign` of time: until when it is trusted, where it is then, and in how
    many looks the object would have been in view."""
    inner = min(int(np.searchsorted(np.abs(seconds - seconds[0]), 0.9)), len(xy) - 1)
    place, velocity = xy[:1], (xy[[inner]] - xy[0]) / (seconds[inner] - seconds[0])
    left = max(watch.end - seconds[0] if sign > 0 else seconds[0] - watch.start, 0)
    # An object that is seen for a moment is not trusted for much longer than that.
    trusted = min(max(UNSEEN_SECONDS, UNSEEN_LOOKS * watch.interval), 3 * np.ptp(seconds), left)
    awaited = min(max(LOST_SECONDS, LOST_LOOKS * watch.interval), left)
    ends = flow.carry(place, velocity, sign * trusted)[0][0]
    heading = (ends - xy[0]) / max(trusted, 1e-6)
    to_edges = np.where(heading > 0, watch.size_wh - xy[0], xy[0]) / np.abs(heading).clip(min=1e-6)
    return seconds[0] + sign * trusted, ends, max(min(awaited, *to_edges), 0) // watch.interval


def path_of(track: Track, flow: Flow, watch: Watch) -> Path | None:
    """None for glints that happen to lie in a row. An object would also have shown on the rest of its way."""
    sightings = np.array(track.sightings)
    seconds, boxes = sightings[:, 1], sightings[:, 2:6]
    xy, size = centres(boxes), math.sqrt(np.median(area(boxes)))
    if track.fit < 0 or np.ptp(seconds) < MIN_SECONDS or math.hypot(*np.ptp(xy, axis=0)) < MIN_TRAVEL * size:
        return None
    began, first, missed_before = _unseen_way(seconds, xy, -1, flow, watch)
    ended, last, missed_after = _unseen_way(seconds[::-1], xy[::-1], 1, flow, watch)
    missed = max(np.ptp(seconds) / watch.interval + 1 - len(xy), 0) + missed_before + missed_after
    found, unfound = FOUND_SHARES
    evidence = track.fit + betaln(found + len(xy), unfound + missed) - betaln(found, unfound)
    if evidence < MIN_EVIDENCE + LUCK * (len(xy) - 2):
        return None
    return Path(track, np.concatenate([[began], seconds, [ended]]), np.vstack([first, xy, last]))
