"""Telling which sightings in overlapping photos are one object.

GPS moves all of a photo's sightings together, and so does the current. So each pair of photos is first laid over
each other by the shift that the most sightings agree on, and then matched one to one. The shifts also measure the
current, which tells where to look after a longer gap.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

# Each photo is compared with this many earlier ones. Chains of matches reach the others.
PARTNERS, RECENT_PARTNERS = 20, 3
PROBES = 24  # of a photo's sightings vote for a shift
MATCHES_TO_REFINE, REFINEMENTS = 4, 2
SEARCH_SIGMAS, TOLERANCE_SIGMAS = 4.0, 2.5
TILT_SHIFT = 0.7  # metres by which the gimbal shifts one photo against another
# The chance that an object found in one photo is found in another that shows its place, and under the same class.
FOUND_AGAIN, SAME_CLASS = 0.7, 0.97
# Logarithms of the odds at which a pair of photos is linked, and trusted to measure the current. The first can be
# low, since weak links come last and fail wherever some photo shows the two objects side by side.
PLAUSIBLE, SURE = -1.5, 2.0
# In m/s: how differently neighbouring objects drift, and how much the current varies beyond a share of its speed.
SCATTER_SPEED, CURRENT_VARIATION, CURRENT_VARIATION_SHARE = 0.015, 0.02, 0.1
FORGETTING = 0.9  # per photo that measures the current


@dataclass(frozen=True)
class Shot:
    """A photo's placed sightings, in metres on the survey's plane."""

    seconds: float  # NaN if unknown
    footprint: shapely.Polygon
    points: np.ndarray  # (N, 2)
    tolerances: np.ndarray  # (N,): how far each may be off, relative to the photo's others
    labels: np.ndarray


class _Match(NamedTuple):
    pairs: np.ndarray  # (N, 2): rows of the earlier photo and of the later
    shift: np.ndarray
    evidence: float  # the logarithm of the odds against a coincidence


class _Current:
    """A running least-squares fit of shift against time, with its standard error."""

    def __init__(self, noise: float, max_speed: float) -> None:
        self.noise, self.prior_error = noise, max_speed / 3
        self.velocity, self.error = np.zeros(2), self.prior_error
        self._sums = np.zeros(4)  # of gap * shift east and north, of gap squared, and of 1

    def learn(self, gaps: np.ndarray, shifts: np.ndarray) -> None:
        self._sums = FORGETTING * self._sums + [*(gaps @ shifts), gaps @ gaps, len(gaps)]
        # Pairs share their photos' errors, so more of them count for little: the length of the gaps decides.
        error = self.noise / np.sqrt(self._sums[2] / self._sums[3])
        trust = self.prior_error**2 / (self.prior_error**2 + error**2)
        self.velocity = trust * self._sums[:2] / self._sums[2]
        variation = CURRENT_VARIATION + CURRENT_VARIATION_SHARE * np.hypot(*self.velocity)
        self.error = min(self.prior_error, np.hypot(error * np.sqrt(trust), variation))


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


def _match(
    earlier: Shot, later: Shot, gap: float, expected: np.ndarray, spread: float, density: float
) -> _Match | None:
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
    odds = np.log(FOUND_AGAIN / (2 * np.pi * variances * density)) - surprises / tightness
    lonely = sum(
        np.delete(shapely.contains_xy(other.footprint, *points.T), matched).sum()
        for points, other, matched in ((ours, later, rows), (theirs, earlier, columns))
    )
    variance = spread**2 + variances.mean()
    evidence = odds.sum() + other_class[rows, columns].sum() * np.log(1 - SAME_CLASS) + lonely * np.log(1 - FOUND_AGAIN)
    evidence += np.log(variances.mean() / variance) - ((shift - expected) ** 2).sum() / (2 * variance)
    return _Match(np.column_stack([rows, columns]), shift, evidence) if evidence > PLAUSIBLE else None


def _links(
    shots: Sequence[Shot], density: float, gps_error: float, max_speed: float, max_gap: float
) -> Iterator[tuple[float, np.ndarray]]:
    """Per pair of photos, the evidence and the (N, 2) matched sightings."""
    firsts = np.cumsum([0, *(len(shot.points) for shot in shots)])
    seconds, footprints = np.array([shot.seconds for shot in shots]), [shot.footprint for shot in shots]
    shapely.prepare(footprints)
    centres, reaches = (
        shapely.get_coordinates(shapely.centroid(footprints)),
        shapely.minimum_bounding_radius(footprints),
    )
    noise = np.hypot(np.sqrt(2) * gps_error, TILT_SHIFT)
    current = _Current(noise, max_speed)
    for index, shot in enumerate(shots):
        start = 0 if np.isnan(shot.seconds) else int(seconds[:index].searchsorted(shot.seconds - max_gap))
        gaps = np.nan_to_num(shot.seconds - seconds[start:index])
        if not len(gaps):
            current = _Current(noise, max_speed)
        apart = np.hypot(*(centres[start:index] + gaps[:, None] * current.velocity - centres[index]).T)
        spreads = np.hypot(noise, gaps * current.error)
        usable = apart < reaches[start:index] + reaches[index]
        rank = np.where(np.arange(start, index) >= index - RECENT_PARTNERS, 0, apart + spreads)
        measured = []
        for near in np.flatnonzero(usable)[np.argsort(rank[usable], kind="stable")[:PARTNERS]].tolist():
            earlier, gap = shots[start + near], gaps[near]
            # Litter gathers, so the photos' own density counts where it is above the survey's.
            local = max(density, *((len(each.points) - 1) / each.footprint.area for each in (earlier, shot)))
            if found := _match(earlier, shot, gap, gap * current.velocity, spreads[near], local):
                yield found.evidence, found.pairs + firsts[[start + near, index]]
                if found.evidence > SURE and gap:
                    measured.append((gap, *found.shift))
        if measured:
            current.learn(np.array(measured)[:, 0], np.array(measured)[:, 1:])


def merge_sightings(
    shots: Sequence[Shot], density: float, gps_error: float, max_speed: float, max_gap: float
) -> np.ndarray:
    """Each sighting's object, numbered from 0 as they first appear. The shots are in order of time, unknown last.

    `density` is the survey's sightings per square metre of photo.
    Links are taken strongest first, and never if they would put two sightings of one photo into one object.
    """
    photo_of = np.repeat(np.arange(len(shots)), [len(shot.points) for shot in shots]).tolist()
    owner = list(range(len(photo_of)))
    members = [{photo: row} for row, photo in enumerate(photo_of)]
    for _, pairs in sorted(_links(shots, density, gps_error, max_speed, max_gap), key=lambda link: -link[0]):
        for first, second in pairs.tolist():
            small, large = sorted((owner[first], owner[second]), key=lambda each: len(members[each]))
            if small != large and members[large].keys().isdisjoint(members[small].keys()):
                for row in members[small].values():
                    owner[row] = large
                members[large] |= members[small]
                members[small] = {}
    numbers: dict[int, int] = {}
    return np.array([numbers.setdefault(each, len(numbers)) for each in owner], np.int64)
