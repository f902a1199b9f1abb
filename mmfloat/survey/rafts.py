"""Laying the photos of a raft over each other, for its weights.

Over scattered litter, GPS errors cancel out. All of a raft lies at one place, so they would put its whole count off.
Moving a photo together with its sightings never biases a count, even if the matches that it goes by are wrong.
"""

import numpy as np

# A photo shows a raft if so many of its sightings were matched, and they lie within so many metres of their middle.
LEAST_SIGHTINGS, RAFT_METRES = 8, 4.0
ROUNDS, MOST_SIGMAS = 4, 3.5


def _means(groups: np.ndarray, points: np.ndarray, count: int = 0) -> np.ndarray:
    sums = np.column_stack([np.bincount(groups, axis, count) for axis in points.T])
    return sums / np.bincount(groups, minlength=count).clip(min=1)[:, None]


def photo_offsets(points: np.ndarray, photos: np.ndarray, objects: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """How far each photo lies from where the others put it; 0 for those without a raft. `errors` are by photo."""
    count, offsets = len(errors), np.zeros((len(errors), 2))
    if not len(objects):
        return offsets
    objects = np.unique(objects, return_inverse=True)[1]
    matched = np.bincount(objects)[objects] > 1
    points, photos, objects = points[matched], photos[matched], objects[matched]
    spreads = _means(photos, (points - _means(photos, points, count)[photos]) ** 2, count).sum(1) ** 0.5
    has_raft = (np.bincount(photos, minlength=count) >= LEAST_SIGHTINGS) & (spreads < RAFT_METRES)
    for _ in range(ROUNDS if has_raft.any() else 0):
        offsets = _means(photos, points - _means(objects, points - offsets[photos])[objects], count)
        offsets *= (has_raft & (np.hypot(*offsets.T) < MOST_SIGMAS * errors))[:, None]
    return offsets
