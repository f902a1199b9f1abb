"""One recording, from its shots to events. No recording depends on another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from mmfloat.errors import UserError
from mmfloat.media.frames import Frame
from mmfloat.transport.events import Moved, Observed, Scene, Sighted
from mmfloat.transport.following import Follower, moving_spots
from mmfloat.transport.footage import Gap, Recording
from mmfloat.transport.looks import MOST_IN_A_LOOK, Look, Spots
from mmfloat.transport.paths import Path, Watch, path_of
from mmfloat.transport.searching import Searcher
from mmfloat.transport.tracking import Track

Event = Frame | Gap | Moved | Observed | Path | Scene | Sighted
# The flow is learnt from stretches of at least this many seconds and looks.
STRETCH_SECONDS, STRETCH_LOOKS = 20, 40
# The fastest objects are looked at this often on their way through the view, and the slowest twice a second.
LOOKS_ON_THE_WAY, LONGEST_STEP_SECONDS = 20, 0.5
# Seconds between looks: below the first they are always tracked, and above the second never.
SURELY_NEAR, SURELY_FAR = 1.5, 30
# In between, they are if this share of the detections can be followed, or twice that where a speed was
# given. So many detections settle it.
FOLLOWED_SHARE, ENOUGH_DETECTIONS, MOST_LOOKS_TO_JUDGE = 0.3, 40, 2000
# An object is followed down to this share of the threshold. It has many chances to score well by luck, so its best
# score must be above the threshold by this share of the way to 1.
WEAK_SHARE, LUCKY_SCORE = 0.5, 0.06
# Foam drifts with the flow too, but is soon gone. What is seen for less than these seconds and this share of the
# frame needs such a margin on average.
FOAM_SECONDS, FOAM_WAY, BRIEF_SCORE = 2.0, 0.3, 0.15
ARROWS_ACROSS = 16


def _arrows(follower: Follower) -> list[list[float]]:
    """Only where objects were seen, since elsewhere the flow is a guess."""
    if follower.flow is None:
        return []
    spacing = max(follower.size_wh) / ARROWS_ACROSS
    xy = np.stack(np.meshgrid(*(np.arange(spacing / 2, side, spacing) for side in follower.size_wh)), -1).reshape(-1, 2)
    xy = xy[KDTree(follower.samples[:, :2]).query(xy)[0] < 0.7 * spacing]
    return np.hstack([xy, follower.flow.at(xy)[:, :2]]).round(1).tolist()


@dataclass
class _Watcher:
    recording: Recording
    searcher: Searcher
    follower: Follower
    speed: float | None
    began: float = 0.0  # the time since the last gap
    is_tracked: bool | None = None
    shown_steps: int = -1

    def _interval(self, looks: Sequence[Look]) -> float:
        steps = np.diff([look.seconds for look in looks])
        return float(np.median(steps)) if len(steps) else self.recording.interval

    def _strong(self, looks: Sequence[Look], spots: Spots) -> Spots:
        scores = [looks[look].found.scores[row] for look, row in zip(spots.looks, spots.rows, strict=True)]
        return spots if self.searcher.threshold is None else spots[np.array(scores) >= self.searcher.threshold]

    def _is_litter(self, track: Track) -> bool:
        if (least := self.searcher.threshold) is None:
            return True
        _, seconds, x, y, _, _, scores, _ = np.array(track.sightings).T
        lasts = np.ptp(seconds) >= FOAM_SECONDS or np.hypot(np.ptp(x), np.ptp(y)) >= FOAM_WAY * min(
            self.follower.size_wh
        )
        margins = (scores - least) / max(1 - least, 1e-3)
        return margins.max() >= LUCKY_SCORE and (lasts or margins.mean() >= BRIEF_SCORE)

    def is_in_doubt(self, looks: Sequence[Look]) -> bool:
        return self.is_tracked is None and self._interval(looks) > SURELY_NEAR / (3 if self.speed else 1)

    def _can_be_tracked(self, looks: Sequence[Look], interval: float) -> bool:
        if not self.is_in_doubt(looks):
            return self.is_tracked is not False
        moving = len(self._strong(looks, moving_spots(looks)))
        if interval > SURELY_FAR:
            self.is_tracked = False
        if interval > SURELY_FAR or not moving:
            return interval <= SURELY_FAR
        trial = Follower(self.follower.size_wh)
        tracks = [*trial.follow(looks), *trial.end()]
        watch = Watch(trial.size_wh, looks[0].seconds, looks[-1].seconds, interval)
        followed = sum(
            len(x.spots) for x in tracks if len(x.spots) > 2 and trial.flow and path_of(x, trial.flow, watch)
        )
        is_tracked = followed >= FOLLOWED_SHARE * moving * (2 if self.speed else 1)
        self.is_tracked = is_tracked if moving >= ENOUGH_DETECTIONS else None
        return is_tracked

    def _sighted(self, looks: Sequence[Look], end: float) -> Iterator[Event]:
        if not self.speed:
            raise UserError(
                f"The frames are {self._interval(looks):.3g} s apart, too far to follow objects from one to the next. "
                "For a rate from their density, give --speed in m/s, --line, and --line-metres or --control-points."
            )
        spots = self._strong(looks, moving_spots(looks))
        for look, here, seconds in zip(looks, spots.by_look, np.diff([*spots.times, end]), strict=True):
            yield Sighted(look, spots.rows[here], self.speed * seconds)

    def _set_step(self) -> None:
        velocities = np.abs(self.follower.samples[:, 2:])
        x1, y1, x2, y2 = self.searcher.view.bounds
        views_a_second = np.quantile((velocities / (x2 - x1, y2 - y1)).max(1), 0.9)
        self.searcher.step = 1 / max(LOOKS_ON_THE_WAY * views_a_second, 1 / LONGEST_STEP_SECONDS)

    def stretch(self, looks: Sequence[Look], start: float, end: float, is_last: bool) -> Iterator[Event]:
        follower, interval, moving = self.follower, self._interval(looks), 0
        if self._can_be_tracked(looks, interval):
            tracks = follower.follow(looks) + (follower.end() if is_last else [])
            watch, moving = Watch(follower.size_wh, self.began, end, interval), len(self._strong(looks, follower.spots))
            if follower.flow:
                paths = (path_of(track, follower.flow, watch) for track in filter(self._is_litter, tracks))
                yield from filter(None, paths)
                self._set_step()
        else:
            yield from self._sighted(looks, end)
        if len(follower.samples) > self.shown_steps:
            self.shown_steps = len(follower.samples)
            yield Scene(self.searcher.scene, _arrows(follower), self.shown_steps)
        yield Observed(start, end, len(looks), moving, sum(len(x.found) >= MOST_IN_A_LOOK for x in looks))


def watch(recording: Recording, searcher: Searcher, speed: float | None) -> Iterator[Event]:
    watcher = _Watcher(recording, searcher, Follower(recording.size_wh or (1, 1)), speed)
    looks: list[Look] = []
    for each in searcher.looks(recording):
        if isinstance(each, Gap):
            if looks:
                yield from watcher.stretch(looks, looks[0].seconds, max(each.start, looks[-1].seconds), is_last=True)
            looks = []
            yield each
            continue
        watcher.began = watcher.began if looks else each.look.seconds
        looks.append(each.look)
        yield each.frame
        if each.has_moved:
            yield Moved(each.look.seconds)
        # A third is kept back, so that the last stretch is never a short one.
        count = 2 * len(looks) // 3
        if count < STRETCH_LOOKS or looks[count].seconds - looks[0].seconds < STRETCH_SECONDS:
            continue
        is_scant = count < MOST_LOOKS_TO_JUDGE and sum(len(look.found) for look in looks[:count]) < ENOUGH_DETECTIONS
        if not (is_scant and watcher.is_in_doubt(looks)):
            yield from watcher.stretch(looks[:count], looks[0].seconds, looks[count].seconds, is_last=False)
            looks = looks[count:]
