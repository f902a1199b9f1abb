"""Which detections are one object at two moments, before anything is known of the flow.

Every pair of detections in successive looks is a step that an object may have taken. True steps agree with their
neighbours, since all follow the river. How often a step would turn up by chance is measured on pairs of looks that
have nothing to do with each other.
"""

import math
from collections.abc import Iterable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from mmfloat.transport.looks import Spots
from mmfloat.transport.tracking import Track

# Over a shorter time, the jitter of a box would hide its motion.
STEP_SECONDS = 0.19
# Shares of the frame's long side: the furthest step, in all and in a second, and how near neighbours are.
MAX_STEP, MAX_SPEED, NEIGHBOURHOOD = 0.4, 1.2, 0.08
MAX_SIZE_RATIO, PARTNERS, MOST_PAIRS = 1.7, 32, 24_000
# Steps agree if they differ by about this share of their length and their object's size.
AGREEMENT = 0.2
MIN_EVIDENCE = 3.0


class Steps(NamedTuple):
    starts: np.ndarray  # indices into the spots
    ends: np.ndarray
    velocities: np.ndarray  # px/s
    is_chained: np.ndarray  # whether its object takes a like step before or after
    tried: np.ndarray  # the looks from which steps were sought


def _pairs(spots: Spots, firsts: np.ndarray, seconds: np.ndarray, reach: float) -> np.ndarray:
    """Rows of two indices, for the looks `firsts` and `seconds`."""
    pairs = [np.zeros((0, 2), int)]
    for first, second in zip(firsts.tolist(), seconds.tolist(), strict=True):
        starts, ends = spots.by_look[first], spots.by_look[second]
        if len(starts) and len(ends):
            distances = np.hypot(*(spots.xy[ends] - spots.xy[starts, None]).T).T
            distances[np.abs(np.log(spots.sizes[ends] / spots.sizes[starts, None])) > math.log(MAX_SIZE_RATIO)] = np.inf
            limit = np.partition(distances, min(PARTNERS, len(ends)) - 1)[:, min(PARTNERS, len(ends)) - 1, None]
            rows, columns = np.nonzero(distances <= limit.clip(max=reach))
            pairs.append(np.column_stack([starts[rows], ends[columns]]))
    return np.vstack(pairs)


def _velocities(spots: Spots, pairs: np.ndarray) -> np.ndarray:
    return np.diff(spots.xy[pairs], axis=1)[:, 0] / np.diff(spots.times[spots.looks[pairs]]).clip(min=1e-3)


def _stretched(shifts: np.ndarray, size: float) -> np.ndarray:
    """So that steps which agree lie within 1 of each other, whether they are short or long."""
    lengths = np.hypot(*shifts.T)[:, None].clip(min=1e-6)
    return shifts / lengths * np.log1p(lengths / (1.5 * size)) / AGREEMENT


def _best_of_each(keys: np.ndarray, order: np.ndarray) -> np.ndarray:
    return order[np.unique(keys[order], return_index=True)[1]]


def steps_along(tracks: Iterable[Track], spots: Spots) -> Steps:
    """Those of tracks through these spots, also over looks in which their objects were missed."""
    pairs = np.array([pair for track in tracks for pair in pairwise(track.spots)], int).reshape(-1, 2)
    return Steps(
        pairs[:, 0], pairs[:, 1], _velocities(spots, pairs), np.ones(len(pairs), bool), np.arange(len(spots.times))
    )


def find_steps(spots: Spots, long_side: int) -> Steps:
    lag = min(math.ceil(STEP_SECONDS / spots.interval), max((len(spots.times) - 1) // 2, 1))
    seconds = lag * spots.interval
    reach, firsts = long_side * min(MAX_STEP, MAX_SPEED * seconds), np.arange(0, len(spots.times) - lag, lag)
    pairs = _pairs(spots, firsts, firsts + lag, reach)
    if not len(pairs):
        return Steps(pairs[:, 0], pairs[:, 1], np.zeros((0, 2)), np.zeros(0, bool), firsts)
    if len(pairs) > MOST_PAIRS:  # runs of three steps, spread over the time
        firsts = firsts[np.arange(len(firsts)) // 3 % math.ceil(len(pairs) / MOST_PAIRS) == 0]
        pairs = pairs[np.isin(spots.looks[pairs[:, 0]], firsts)]
    count = len(spots.times)
    strangers = firsts + np.random.default_rng(0).integers(count // 4 + 1, 3 * count // 4 + 2, len(firsts))
    by_chance = _pairs(spots, firsts, strangers % count, reach)

    (starts, ends), size = pairs.T, float(np.median(spots.sizes))
    velocities, near = _velocities(spots, pairs), long_side * NEIGHBOURHOOD
    shapes = _stretched(velocities * seconds, size)
    points = np.hstack([spots.xy[starts] / near, shapes])
    chance_shapes = _stretched(np.diff(spots.xy[by_chance], axis=1)[:, 0], size)
    chance_points = np.hstack([spots.xy[by_chance[:, 0]] / near, chance_shapes])
    seen, expected = (KDTree(x).query_ball_point(points, 1, return_length=True) for x in (points, chance_points))
    # The log of how much likelier a Poisson count is at its own mean than at the mean by chance.
    expected = np.minimum(expected + 0.5, seen)
    evidence = seen * np.log(seen / expected) - seen + expected

    order = np.lexsort((np.hypot(*velocities.T), -evidence))
    best = np.intersect1d(_best_of_each(starts, order), _best_of_each(ends, order))
    following = np.full(len(spots), -1)
    following[starts[best]] = best
    nexts = following[ends[best]]
    goes_on = (nexts >= 0) & (np.hypot(*(shapes[best] - shapes[nexts]).T) < 1)
    is_chained = goes_on | np.isin(best, nexts[goes_on])
    # In a crowd, steps line up by chance too.
    rivals = np.bincount(starts)[starts[best]]
    is_chained &= evidence[best] > np.log(rivals) - 1
    kept = is_chained | (evidence[best] > MIN_EVIDENCE + np.log(rivals) / 2)
    return Steps(starts[best[kept]], ends[best[kept]], velocities[best[kept]], is_chained[kept], firsts)
