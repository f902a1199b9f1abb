"""Laying one photo's sightings over another's, by the shift that most agree on, and matching them one to one."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

PROBES = 24  # of a photo's sightings vote for a shift
MATCHES_TO_REFINE, REFINEMENTS, NEIGHBOURS = 4, 2, 4
SEARCH_SIGMAS, TOLERANCE_SIGMAS = 4.0, 2.5
# The chance that an object found in one photo is found in another that shows its place, and under the same class.
FOUND_AGAIN, SAME_CLASS = 0.7, 0.97
# Logarithms of the odds at which a pair of photos is linked, and trusted to measure the current. The first can be
# low, since weak links come last and fail wherever some photo shows the two objects side by side.
PLAUSIBLE, SURE = -1.5, 2.0
FAR_SHIFT = 20.0  # metres
# In m/s: how differently neighbouring objects drift.
SCATTER_SPEED = 0.015


@dataclass(frozen=True)
class Shot:
    """A photo's placed sightings, in metres on the survey's plane."""

    seconds: float  # NaN if unknown
    footprint: shapely.Polygon
    points: np.ndarray  # (N, 2)
    tolerances: np.ndarray  # (N,): how far each may be off, relative to the photo's others
    labels: np.ndarray


class Match(NamedTuple):
    pairs: np.ndarray  # (N, 2): rows of the earlier photo and of the later
    shift: np.ndarray
    evidence: float  # the logarithm of the odds against a coincidence
    lonely: int  # sightings that the other photo should show, but does not


def _likeliest_shift(
    earlier: Shot, later: Shot, expected: np.ndarray, spread: float, tolerances: np.ndarray
) -> np.ndarray | None:
    moved = earlier.points + expected
    distances, radius = cdist(moved, later.points), SEARCH_SIGMAS * spread
    possible = distances <= radius + tolerances
    voters = np.flatnonzero(possible.any(1))
    if not len(voters):
        return None
    if len(voters) > PROBES:  # those deepest in the later photo, which surely shows them
        possible[voters[np.argsort(np.hypot(*(moved[voters] - later.points.mean(0)).T))[PROBES:]]] = False
    rows, columns = possible.nonzero()
    shifts = later.points[columns] - earlier.points[rows]
    # In a crowd, any shift finds some partner within the tolerance, so the vote must be narrower than the spacing.
    width = min(tolerances[rows, columns].mean(), radius * np.sqrt(min(len(voters), PROBES) / len(rows)) / 2)
    if len(earlier.points) > PROBES:  # a raft is far denser than its photo
        spacings = np.partition(cdist(earlier.points[np.unique(rows)], earlier.points), NEIGHBOURS, axis=1)[
            :, NEIGHBOURS
        ]
        width = min(width, np.median(spacings) / 5)
    same_class = earlier.labels[rows] == later.labels[columns]
    votes = KDTree(shifts[same_class]).query_ball_point(shifts, width, return_length=True)
    best = np.argmax(votes - (distances[rows, columns] / spread) ** 2 / 4)
    return shifts[np.hypot(*(shifts - shifts[best]).T) <= width].mean(0)


def _assign(
    ours: np.ndarray, theirs: np.ndarray, tolerances: np.ndarray, other_class: np.ndarray
) -> tuple[np.ndarray, ...]:
    """One to one: the rows of each, and their squared distances in tolerances."""
    errors = cdist(ours, theirs, "sqeuclidean") / tolerances**2
    gains = np.where(errors <= 1, 1.1 - np.sqrt(errors), 0) * np.where(other_class, 0.5, 1)
    rows, columns = linear_sum_assignment(gains, maximize=True)
    matched = gains[rows, columns] > 0
    return rows[matched], columns[matched], errors[rows, columns][matched]


def _aligned(points: np.ndarray, rows: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """All points, shifted, turned and scaled so that `rows` fit their targets. This undoes errors of yaw and height."""
    every, goal, weights = points @ (1, 1j), targets @ (1, 1j), weights / max(weights.sum(), 1e-9)
    every, centre = every - weights @ every[rows], weights @ goal
    # The added square metres keep a tight cluster from turning the whole photo.
    factor = (weights @ ((goal - centre) * every[rows].conj()) + 4) / (weights @ abs(every[rows]) ** 2 + 4)
    moved = every * factor + centre
    return np.column_stack([moved.real, moved.imag])


def match(earlier: Shot, later: Shot, gap: float, expected: np.ndarray, spread: float, density: float) -> Match | None:
    """`spread` is the standard error of the `expected` shift, and `density` is sightings per square metre."""
    tolerances = np.hypot(earlier.tolerances[:, None], later.tolerances) + SCATTER_SPEED * gap
    if (shift := _likeliest_shift(earlier, later, expected, spread, tolerances)) is None:
        return None
    other_class = earlier.labels[:, None] != later.labels
    ours, theirs = earlier.points + shift, later.points - shift  # each where the other photo would show it
    rows, columns, errors = _assign(ours, later.points, tolerances, other_class)
    for _ in range(REFINEMENTS if len(rows) >= MATCHES_TO_REFINE else 0):
        ours = _aligned(ours, rows, later.points[columns], np.exp(-errors * TOLERANCE_SIGMAS**2))
        rows, columns, errors = _assign(ours, later.points, tolerances, other_class)
    if not len(rows):
        return None

    # Each match is weighed against a stranger lying there by chance, and each sighting that the other photo should
    # show but does not counts against. Fitting the shift uses up one match, and an odd shift costs more.
    surprises = errors * TOLERANCE_SIGMAS**2 / 2
    tightness = (surprises.sum() + MATCHES_TO_REFINE / 2) / (len(rows) + MATCHES_TO_REFINE / 2 - 1)
    variances = (tolerances[rows, columns] / TOLERANCE_SIGMAS) ** 2 * (tightness := min(tightness, 1))
    # Far afield any two small clumps would match, so there a clump's own density counts, not its photo's.
    if np.hypot(*(shift - expected)) > FAR_SHIFT and NEIGHBOURS < len(later.points) < PROBES:
        reaches = np.partition(cdist(later.points[columns], later.points), NEIGHBOURS, axis=1)[:, NEIGHBOURS]
        density = max(density, (NEIGHBOURS - 1) / (np.pi * max(np.median(reaches), 0.1) ** 2))
    odds = np.log(FOUND_AGAIN / (2 * np.pi * variances * density)) - surprises / tightness
    lonely = sum(
        np.delete(shapely.contains_xy(other.footprint, *points.T), matched).sum()
        for points, other, matched in ((ours, later, rows), (theirs, earlier, columns))
    )
    variance = spread**2 + variances.mean()
    evidence = odds.sum() + other_class[rows, columns].sum() * np.log(1 - SAME_CLASS) + lonely * np.log(1 - FOUND_AGAIN)
    evidence += np.log(variances.mean() / variance) - ((shift - expected) ** 2).sum() / (2 * variance)
    return Match(np.column_stack([rows, columns]), shift, evidence, lonely) if evidence > PLAUSIBLE else None
