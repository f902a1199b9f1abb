"""Telling which sightings in overlapping photos are one object, for the list of objects. The counts do not rest on it.

GPS moves all of a photo's sightings together, and so does the current. Matching each photo with the next measures
the current, which tells where to look after a longer gap. What matching cannot follow, in rafts and eddies, is joined
by nearness at the end.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import shapely
from scipy.ndimage import convolve1d
from scipy.spatial import KDTree

from mmfloat.survey.coverage import shifted
from mmfloat.survey.matching import FOUND_AGAIN, SURE, Match, Shot, match

# Each photo is compared with this many earlier ones. Chains of matches reach the others.
PARTNERS, RECENT_PARTNERS = 8, 2
# Matching two photos takes the square of their sightings in memory. Fuller ones are joined only by nearness.
MAX_MATCHED = 3000
TILT_SHIFT = 0.7  # metres by which the gimbal shifts one photo against another
# The current is the mean over so many photos. It varies by so many m/s, and by a share of its speed.
CURRENT_PHOTOS, CURRENT_VARIATION, CURRENT_VARIATION_SHARE = 61, 0.02, 0.1
# Leftovers are joined within this reach, which grows with time at an eddy's m/s, up to so many metres.
REACH_SIGMAS, EDDY_SPEED, MAX_REACH = 3.0, 0.1, 15.0
# They must be so unlikely to have been missed in each other's photos.
UNLIKELY, NEIGHBOURS, ROUNDS, PHOTOS_ASKED = 0.01, 48, 4, 6
# Misses come in runs, and a wrong join loses a waypoint. So of two that are over so many metres apart, one must
# have so many sightings, and there must be as many misses.
CLOSE_METRES, SOLID_SIGHTINGS = 1.5, 3
# Where all the neighbours are this near, more are looked at.
RAFT_METRES, RAFT_NEIGHBOURS, MAX_IN_RAFTS = 2.5, 600, 2000


class _Water(NamedTuple):
    """For each photo: how far the water has drifted since the first, and the error of its speed in m/s."""

    drifts: np.ndarray
    errors: np.ndarray


class _Objects:
    """Sightings in sets, of which none has two from one photo."""

    def __init__(self, shots: Sequence[Shot]) -> None:
        self.photo_of = np.repeat(np.arange(len(shots)), [len(shot.points) for shot in shots])
        self.owner = list(range(len(self.photo_of)))
        self.members = [{photo: row} for row, photo in enumerate(self.photo_of.tolist())]

    def can_join(self, first: int, second: int) -> bool:
        return self.members[self.owner[first]].keys().isdisjoint(self.members[self.owner[second]].keys())

    def join(self, first: int, second: int) -> bool:
        small, large = self.owner[first], self.owner[second]
        if small == large or not self.can_join(first, second):
            return False
        if len(self.members[small]) > len(self.members[large]):
            small, large = large, small
        for row in self.members[small].values():
            self.owner[row] = large
        self.members[large] |= self.members[small]
        self.members[small] = {}
        return True


def _near_pairs(places: np.ndarray) -> tuple[np.ndarray, ...]:
    """Rows, the rows of their nearest neighbours, and the metres between."""
    tree, rows, found = KDTree(places), np.arange(len(places)), []
    for count in (NEIGHBOURS, RAFT_NEIGHBOURS):
        metres, nearest = tree.query(places[rows], min(count, len(places)), distance_upper_bound=MAX_REACH)
        among, ranks = np.nonzero(np.isfinite(metres))
        found.append((rows[among], nearest[among, ranks], metres[among, ranks]))
        rows = rows[np.argsort(metres[:, -1])[: min((metres[:, -1] < RAFT_METRES).sum(), MAX_IN_RAFTS)]]
    return tuple(map(np.concatenate, zip(*found, strict=True)))


class _Run:
    """Photos that were taken without a long pause."""

    def __init__(self, shots: Sequence[Shot], gps_error: float, max_speed: float, max_gap: float) -> None:
        self.shots, self.max_gap, self.speed_error = shots, max_gap, max_speed / 3
        self.noise = float(np.hypot(np.sqrt(2) * gps_error, TILT_SHIFT))
        # A photo without a time counts as taken with the one before it.
        self.seconds = np.nan_to_num(np.fmax.accumulate([shot.seconds for shot in shots]))
        self.footprints = np.array([shot.footprint for shot in shots])
        shapely.prepare(self.footprints)
        self.counts, self.areas = (
            np.array([len(shot.points) for shot in shots]),
            shapely.area(self.footprints).clip(min=1e-6),
        )
        self.density = self.counts.sum() / self.areas.sum()
        self.matchable = np.flatnonzero((self.counts > 0) & (self.counts <= MAX_MATCHED))

    def _match(self, first: int, second: int, expected: np.ndarray, speed_error: float) -> Match | None:
        gap = self.seconds[second] - self.seconds[first]
        # Litter gathers, so the photos' own density counts where it is above the survey's.
        density = max(self.density, *((self.counts[each] - 1) / self.areas[each] for each in (first, second)))
        return match(
            self.shots[first], self.shots[second], gap, expected, np.hypot(self.noise, gap * speed_error), density
        )

    def neighbours(self) -> dict[tuple[int, int], Match | None]:
        pairs = [
            (a, b) for a, b in pairwise(self.matchable.tolist()) if self.seconds[b] - self.seconds[a] <= self.max_gap
        ]
        return {(a, b): self._match(a, b, np.zeros(2), self.speed_error) for a, b in pairs}

    def water(self, neighbours: dict[tuple[int, int], Match | None]) -> _Water:
        """Along a chain of matches the GPS errors cancel, all but those at its two ends."""
        steps = np.zeros((len(self.shots), 4))  # the shift east and north, the gap, and whether a chain starts
        for (first, second), found in neighbours.items():
            if found and found.evidence > SURE and (gap := self.seconds[second] - self.seconds[first]):
                steps[second] = *found.shift, gap, not steps[first, 2]
        sums = convolve1d(steps, np.ones(CURRENT_PHOTOS), axis=0, mode="constant")
        seconds = sums[:, 2].clip(min=1e-6)
        errors = self.noise * np.sqrt(sums[:, 3] + 1) / seconds
        trust = self.speed_error**2 / (self.speed_error**2 + errors**2)
        velocities = sums[:, :2] * (trust / seconds)[:, None]
        variation = CURRENT_VARIATION + CURRENT_VARIATION_SHARE * np.hypot(*velocities.T)
        drifts = (velocities * np.diff(self.seconds, prepend=self.seconds[0])[:, None]).cumsum(0)
        return _Water(drifts, np.hypot(errors * np.sqrt(trust), variation).clip(max=self.speed_error))

    def found_again(self, neighbours: dict[tuple[int, int], Match | None], water: _Water) -> float:
        """The share of sightings that the next photo has too, if it shows their place."""
        both, chances = 4 * FOUND_AGAIN, 4.0
        for (a, b), found in neighbours.items():
            if found:
                both, chances = both + 2 * len(found.pairs), chances + 2 * len(found.pairs) + found.lonely
            else:
                moved = self.shots[a].points + water.drifts[b] - water.drifts[a]
                chances += shapely.contains_xy(self.footprints[b], *moved.T).sum()
        return both / chances

    def further_matches(self, water: _Water, known: dict) -> Iterator[tuple[tuple[int, int], Match | None]]:
        centres = (
            shapely.get_coordinates(shapely.centroid(self.footprints[self.matchable])) - water.drifts[self.matchable]
        )
        reaches, seconds = (
            shapely.minimum_bounding_radius(self.footprints[self.matchable]),
            self.seconds[self.matchable],
        )
        for place, index in enumerate(self.matchable.tolist()):
            earlier = np.arange(seconds.searchsorted(seconds[place] - self.max_gap), place)
            apart = np.hypot(*(centres[earlier] - centres[place]).T)
            ranks = np.where(
                earlier >= place - RECENT_PARTNERS, 0, apart + (seconds[place] - seconds[earlier]) * water.errors[index]
            )
            usable = apart < reaches[earlier] + reaches[place]
            for other in self.matchable[earlier[usable][np.argsort(ranks[usable], kind="stable")[:PARTNERS]]].tolist():
                if not known.get((other, index)):
                    yield (
                        (other, index),
                        self._match(other, index, water.drifts[index] - water.drifts[other], water.errors[index]),
                    )

    def join_leftovers(self, objects: _Objects, water: _Water, found_again: float) -> int:
        """Two objects are one if each should show in the other's photos, and none of those shows both."""
        owners, groups = np.unique(objects.owner, return_inverse=True)
        if len(owners) < 2:
            return 0
        points = np.vstack([shot.points for shot in self.shots]) - water.drifts[objects.photo_of]
        x, y, seconds = (
            np.bincount(groups, each) / np.bincount(groups) for each in (*points.T, self.seconds[objects.photo_of])
        )
        firsts, others, metres = _near_pairs(places := np.column_stack([x, y]))
        gaps = abs(seconds[firsts] - seconds[others])
        near = (
            (firsts != others)
            & (gaps <= self.max_gap)
            & (metres <= REACH_SIGMAS * np.hypot(self.noise, gaps * EDDY_SPEED))
        )
        sizes = np.bincount(groups)
        near &= (metres <= CLOSE_METRES) | (np.maximum(sizes[firsts], sizes[others]) >= SOLID_SIGHTINGS)
        footprints, joined = shifted(self.footprints, -water.drifts), 0
        needed = np.log(UNLIKELY) / np.log(1 - np.clip(found_again, 0.3, 0.9))

        def misses(group: int, other: int) -> int:
            photos = list(objects.members[objects.owner[owners[other]]])[:PHOTOS_ASKED]
            return shapely.contains_xy(footprints[photos], *places[group]).sum()

        order = np.argsort(metres[near], kind="stable")
        needed = np.maximum(needed, (metres > CLOSE_METRES) * SOLID_SIGHTINGS)
        for first, other, least in zip(*(each[near][order].tolist() for each in (firsts, others, needed)), strict=True):
            if objects.can_join(owners[first], owners[other]) and misses(first, other) + misses(other, first) >= least:
                joined += objects.join(owners[first], owners[other])
        return joined


def merge_sightings(
    shots: Sequence[Shot], gps_error: float, max_speed: float, max_gap: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Each sighting's object, numbered from 0 as they first appear; each photo's drift; and `_Run.found_again`.

    The shots are in order of time, unknown last. Matches are taken strongest first.
    """
    run, objects = _Run(shots, gps_error, max_speed, max_gap), _Objects(shots)
    water = run.water(neighbours := run.neighbours())
    found_again, firsts = run.found_again(neighbours, water), np.cumsum([0, *run.counts])
    matches = [(pair, found) for pair, found in (*neighbours.items(), *run.further_matches(water, neighbours)) if found]
    for pair, found in sorted(matches, key=lambda each: -each[1].evidence):
        for first, second in (found.pairs + firsts[list(pair)]).tolist():
            objects.join(first, second)
    for _ in range(ROUNDS if len(shots) > 1 else 0):
        if run.join_leftovers(objects, water, found_again) <= len(objects.owner) // 5000:
            break
    numbers: dict[int, int] = {}
    return (
        np.array([numbers.setdefault(each, len(numbers)) for each in objects.owner], np.int64),
        water.drifts,
        found_again,
    )
