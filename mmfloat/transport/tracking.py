"""Following objects through misses and dives: a Kalman filter for each, whose motion is the flow's."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from mmfloat.transport.flow import Flow
from mmfloat.transport.looks import Look, Spots

# Standard errors: of a box's middle, in its sizes, and of the log of its size.
JITTER, SIZE_JITTER = 0.1, 0.22
# What an object's velocity wanders in a second: in its speeds, in its sizes, and in its differences from the flow.
WANDER, SWAY, STRAY = 0.04, 0.15, 0.5
FOUND_SHARE = 0.7
# An object may be unseen for the longer of these.
LOST_SECONDS, LOST_LOOKS = 2.5, 5
# A track's evidence is the log of the odds that it is an object rather than glints. This running guess only says
# which tracks to keep following; `path_of` judges them once they are whole.
FIRST_EVIDENCE, SURE_EVIDENCE, LEAST_EVIDENCE = -4.0, 4.0, -7.5
MISS_EVIDENCE, STRAY_EVIDENCE = math.log(0.55), -6.0
# One that circles for ever is ended and begun anew, which leaves its net crossing as it was.
MAX_SIGHTINGS = 10_000

_STATE = np.dtype(
    [("xy", float, 2), ("velocity", float, 2), ("covariance", float, 3)]
    + [(name, float) for name in ("size", "evidence", "best_evidence", "seen", "misses")]
)


@dataclass(eq=False)
class Track:
    # Rows of the look's number, its seconds, the box, the score and the label.
    sightings: list[tuple[float, ...]] = field(default_factory=list)
    # The clearest sighting: whether it has a picture, its score, its look's name and seconds, its box and picture.
    best: tuple[bool, float, str, float, list[float], bytes] = (False, -math.inf, "", 0, [], b"")
    # The log of the odds for an object by where it was found, without regard to how often it was missed.
    fit: float = 0.0
    spots: list[int] = field(default_factory=list)  # each sighting's index among those that it was tracked with

    def add(self, look: Look, spot: int, row: int) -> None:
        self.spots.append(spot)
        box, score = look.found.boxes[row].tolist(), float(look.found.scores[row])
        self.sightings.append((look.number, look.seconds, *box, score, int(look.found.labels[row])))
        picture = look.pictures[row] if look.pictures else b""
        if (bool(picture), score) > self.best[:2]:
            self.best = bool(picture), score, look.name, look.seconds, box, picture


class Odds(NamedTuple):
    """What is known of some spots before they are tracked."""

    clutter: np.ndarray  # around each, the chance detections in a pixel and a look
    new_object: float  # against a glint
    own_velocities: np.ndarray  # NaN where unknown


class Tracker:
    def __init__(self, size_wh: tuple[int, int]) -> None:
        self._size_wh = size_wh
        self._tracks: list[Track] = []
        self._states = np.zeros(0, _STATE)
        self._now = 0.0

    def _predict(self, flow: Flow, seconds: float) -> None:
        each = self._states
        strays = ((each["velocity"] - flow.at(each["xy"])[:, :2]) ** 2).sum(1)
        speeds = (each["velocity"] ** 2).sum(1)
        noise = (
            WANDER**2 * speeds + np.minimum((SWAY * each["size"]) ** 2, speeds) + STRAY**2 * np.minimum(strays, speeds)
        )
        each["xy"], each["velocity"] = flow.carry(each["xy"], each["velocity"], seconds)
        place, both, pace = each["covariance"].T
        each["covariance"] = np.column_stack(
            [
                place + 2 * seconds * both + seconds**2 * pace + noise * seconds**3 / 3,
                both + seconds * pace + noise * seconds**2 / 2,
                pace + noise * seconds,
            ]
        )

    def _match(self, xy: np.ndarray, sizes: np.ndarray, clutter: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Updates the tracks that are found again, and gives their indices and those of their detections."""
        each = self._states
        variances = each["covariance"][:, 0] + (JITTER * each["size"]) ** 2
        offsets = xy - each["xy"][:, None]
        misfits = (offsets**2).sum(2) / variances[:, None]
        misfits += (np.log(sizes / each["size"][:, None]) / SIZE_JITTER) ** 2
        # Student's tails, since boxes and currents both have their outliers.
        gains = np.log(FOUND_SHARE / (2 * np.pi * variances[:, None] * clutter)) + 0.7 - 6 * np.log1p(misfits / 10)
        # A doubtful track does not take a sure one's detection for being a little nearer.
        worth = (gains - MISS_EVIDENCE + each["evidence"].clip(max=SURE_EVIDENCE)[:, None] / 2).clip(min=0)
        worth[(misfits > 25) | (gains < MISS_EVIDENCE - 1)] = 0
        tracks, found = linear_sum_assignment(worth, maximize=True)
        tracks, found = (indices[worth[tracks, found] > 0] for indices in (tracks, found))

        place, both, _ = each["covariance"][tracks].T
        total, offsets = variances[tracks], offsets[tracks, found]
        each["xy"][tracks] += offsets * (place / total)[:, None]
        each["velocity"][tracks] += offsets * (both / total)[:, None]
        each["covariance"][tracks] -= np.column_stack([place * place, place * both, both * both]) / total[:, None]
        each["size"][tracks] = np.sqrt(each["size"][tracks] * sizes[found])
        each["evidence"][tracks] += gains[tracks, found]
        each["best_evidence"] = np.maximum(each["best_evidence"], each["evidence"])
        for index, gain in zip(tracks.tolist(), gains[tracks, found].tolist(), strict=True):
            self._tracks[index].fit += gain - math.log(FOUND_SHARE)
        each["misses"] += 1
        each["misses"][tracks], each["seen"][tracks] = 0, self._now
        each["evidence"][each["misses"] > 0] += MISS_EVIDENCE
        return tracks, found

    def _begin(self, flow: Flow, xy: np.ndarray, sizes: np.ndarray, own_velocities: np.ndarray) -> np.ndarray:
        """At the flow's velocity, unless the object is known to go another way. Gives those that go against it."""
        new, here = np.zeros(len(xy), _STATE), flow.at(xy)
        misfits = np.hypot(*(own_velocities - here[:, :2]).T)
        strays = misfits > 3 * here[:, 2]
        new["xy"], new["size"], new["evidence"], new["seen"] = xy, sizes, FIRST_EVIDENCE, self._now
        new["velocity"] = np.where(strays[:, None], own_velocities, here[:, :2])
        new["covariance"][:, 0] = (JITTER * sizes) ** 2
        new["covariance"][:, 2] = here[:, 2] ** 2 + strays * 0.01 * (new["velocity"] ** 2).sum(1)
        self._states = np.concatenate([self._states, new])
        return strays & (misfits > np.hypot(*here[:, :2].T))

    def _ended(self, are_over: np.ndarray) -> list[Track]:
        ended = [self._tracks[index] for index in np.flatnonzero(are_over)]
        if ended:
            self._tracks = [track for track, is_over in zip(self._tracks, are_over, strict=True) if not is_over]
            self._states = self._states[~are_over]
        return [track for track in ended if len(track.sightings) > 1]

    def _are_lost(self) -> np.ndarray:
        each = self._states
        unseen, margins = self._now - each["seen"], 2 * each["size"][:, None]
        # One that creeps along can be awaited for longer, since it will come up where it went under.
        is_near = (each["covariance"][:, 0] < each["size"] ** 2) & (unseen < 3 * LOST_SECONDS)
        is_near &= np.hypot(*each["velocity"].T) < each["size"]
        return (
            ((each["evidence"] < LEAST_EVIDENCE) & (each["best_evidence"] < SURE_EVIDENCE))
            | ((unseen > LOST_SECONDS) & (each["misses"] >= LOST_LOOKS) & ~is_near)
            | ((each["xy"] < -margins) | (each["xy"] > margins + self._size_wh)).any(1)
        )

    def follow(self, looks: Sequence[Look], spots: Spots, flow: Flow, odds: Odds) -> Iterator[Track]:
        """The tracks that end in these looks."""
        for look, here in zip(looks, spots.by_look, strict=True):
            seconds, self._now = look.seconds - self._now, look.seconds
            rest = here
            if self._tracks:
                self._predict(flow, seconds)
                tracks, found = self._match(spots.xy[here], spots.sizes[here], odds.clutter[here])
                are_over, rest = self._are_lost(), np.delete(here, found)
                for index, spot in zip(tracks.tolist(), here[found].tolist(), strict=True):
                    self._tracks[index].add(look, spot, spots.rows[spot])
                    are_over[index] = len(self._tracks[index].sightings) >= MAX_SIGHTINGS
                yield from self._ended(are_over)
            if len(rest):
                strays = self._begin(flow, spots.xy[rest], spots.sizes[rest], odds.own_velocities[rest])
                for spot, is_stray in zip(rest.tolist(), strays.tolist(), strict=True):
                    self._tracks.append(track := Track(fit=math.log(odds.new_object) + is_stray * STRAY_EVIDENCE))
                    track.add(look, spot, spots.rows[spot])

    def end(self) -> list[Track]:
        return self._ended(np.ones(len(self._tracks), bool))
