"""From looks to tracks, a stretch at a time, with the flow learnt anew as the water rises or the tide turns."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

from mmfloat.transport.fixtures import are_fixed
from mmfloat.transport.flow import Flow
from mmfloat.transport.looks import Look, Spots
from mmfloat.transport.paths import Watch, path_of
from mmfloat.transport.steps import Steps, find_steps, steps_along
from mmfloat.transport.tracking import Odds, Track, Tracker

REMEMBERED_STEPS, MIN_STEPS = 1500, 2
# Earlier steps are forgotten once the new ones differ from them by this share of their speed.
CHANGE = 0.4
# Steps in a chain are surer, so with this many the others are left out.
ENOUGH_CHAINED = 20
TRIALS, FAR_APART_SECONDS = 2, 0.55
# How many lone detections say how thick the glints are at a place, and the fewest glints that a look is taken to have.
CLUTTER_NEIGHBOURS, LEAST_CLUTTER = 12, 0.3


def moving_spots(looks: Sequence[Look], before: Sequence[Look] = ()) -> Spots:
    """`before` helps to tell what is fixed."""
    spots = Spots.of(looks)
    is_fixed = are_fixed(Spots.of([*before, *looks]) if before else spots)
    return spots[~is_fixed[len(is_fixed) - len(spots) :]]


class Follower:
    def __init__(self, size_wh: tuple[int, int]) -> None:
        self.size_wh = size_wh
        self.flow: Flow | None = None
        self.samples = np.zeros((0, 4))  # the place and the velocity of recent steps
        self.spots: Spots  # of the last looks, without what is fixed
        self._tracker = Tracker(size_wh)
        self._before: Sequence[Look] = ()

    def _with(self, spots: Spots, steps: Steps) -> tuple[np.ndarray, Flow | None]:
        """The samples and the flow, if these steps are learnt."""
        chosen = steps.is_chained | (steps.is_chained.sum() < ENOUGH_CHAINED)
        xy, velocities = (spots.xy[steps.starts] + spots.xy[steps.ends])[chosen] / 2, steps.velocities[chosen]
        samples, speeds = self.samples, np.hypot(*velocities.T)
        if self.flow and len(xy) >= 10:
            misfits = np.hypot(*(velocities - self.flow.at(xy)[:, :2]).T)
            if np.median(misfits / speeds.clip(min=1)) > CHANGE:
                samples = samples[:0]
        new = np.hstack([xy, velocities])[:: len(xy) // REMEMBERED_STEPS + 1]
        samples = np.vstack([samples, new])[-REMEMBERED_STEPS:]
        if not len(new) or len(samples) < MIN_STEPS:
            return samples, self.flow
        return samples, Flow.fit(samples[:, :2], samples[:, 2:], self.size_wh)

    def _odds(self, spots: Spots, steps: Steps, flow: Flow) -> Odds:
        """Detections that take no step stand for the glints."""
        is_lone, looks = np.isin(spots.looks, steps.tried), max(len(steps.tried), 1)
        is_lone[steps.starts] = is_lone[steps.ends] = False
        clutter = np.full(len(spots), LEAST_CLUTTER / np.prod(self.size_wh))
        if (count := min(is_lone.sum(), CLUTTER_NEIGHBOURS)) > 1:
            reach = np.maximum(KDTree(spots.xy[is_lone]).query(spots.xy, [count])[0][:, 0], spots.sizes)
            clutter += (count - 1) / (np.pi * reach**2 * looks)
        # About half of the objects in view take a step, and a share of them is new at each look.
        arrivals = 2 * (len(steps.starts) + 1) / looks * min(spots.interval * flow.speed / min(self.size_wh), 1)
        own_velocities = np.full((len(spots), 2), np.nan)
        own_velocities[steps.starts[steps.is_chained]] = steps.velocities[steps.is_chained]
        return Odds(clutter, arrivals / (is_lone.sum() / looks + LEAST_CLUTTER), own_velocities)

    def follow(self, looks: Sequence[Look]) -> list[Track]:
        """The tracks that end in these looks, which follow the last ones without a break."""
        spots, self._before = moving_spots(looks, self._before), looks
        steps, self.spots = find_steps(spots, max(self.size_wh)), spots
        samples, flow = self._with(spots, steps)
        # Where looks are far apart, few steps are sure at first. Trial tracks find the rest, and teach a better flow.
        for _ in range(TRIALS if spots.interval > FAR_APART_SECONDS else 0):
            if flow:
                trial, watch = (
                    Tracker(self.size_wh),
                    Watch(self.size_wh, looks[0].seconds, looks[-1].seconds, spots.interval),
                )
                tracks = [*trial.follow(looks, spots, flow, self._odds(spots, steps, flow)), *trial.end()]
                steps = steps_along([track for track in tracks if path_of(track, flow, watch)], spots)
                samples, flow = self._with(spots, steps)
        self.samples, self.flow = samples, flow
        if self.flow is None:
            return []
        return list(self._tracker.follow(looks, spots, self.flow, self._odds(spots, steps, self.flow)))

    def end(self) -> list[Track]:
        """At a break in the recording."""
        return self._tracker.end()
