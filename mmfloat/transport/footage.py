"""A fixed camera's clips or stills, as frames with their real times and the gaps between them."""

import itertools
import os
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from typing import NamedTuple

import numpy as np

from mmfloat.errors import UserError
from mmfloat.geo.tags import read_tags, time_in
from mmfloat.media.images import ImageError, read_image
from mmfloat.media.kinds import Kind
from mmfloat.media.sources import Source
from mmfloat.media.video import FRAME_MARK, Loss, facts_of, moments
from mmfloat.ops.detections import Detections

STILLS = "stills"
# The camera paused if a frame comes later than both of these: seconds, and usual intervals.
PAUSE_SECONDS, PAUSE_INTERVALS = 1.5, 2.5
MOST_STILLS_A_SECOND = 60
# Those times are taken as exact if this share of the stills are equally far apart.
EXACT_SHARE, FEWEST_TO_EVEN = 0.95, 5
NO_TIME = "it has no time in its EXIF tags or its name"


class Shot(NamedTuple):
    name: str
    number: int
    seconds: float  # into its recording
    path: str | None = None
    pixels: Callable[[], np.ndarray] | None = None
    found: Detections | None = None  # where a table gives them


class Gap(NamedTuple):
    """Nothing was observed from `start` on. One ends every recording."""

    start: float
    name: str = ""
    problem: str | None = None


@dataclass(frozen=True)
class Recording:
    """One clip, or all the stills."""

    name: str
    size_wh: tuple[int, int] | None
    interval: float  # the usual seconds between frames
    start: datetime | None
    frames: Callable[[], Iterable[Shot | Gap]]
    path: str | None = None  # of a clip

    def shots(self) -> Iterator[Shot | Gap]:
        """With a gap wherever the camera paused."""
        last, step = None, self.interval
        for each in self.frames():
            if isinstance(each, Shot) and last is not None:
                if each.seconds - last > max(PAUSE_SECONDS, PAUSE_INTERVALS * max(step, self.interval)):
                    yield Gap(last + step)
                elif each.seconds > last and self.name != STILLS:  # a clip's rate may vary
                    step = each.seconds - last
            yield each
            last = each.seconds if isinstance(each, Shot) else None
        yield Gap(0.0 if last is None else last + step)


def clip_recording(source: Source, interval: float | None = None) -> Recording:
    """`interval` replaces the file's own times, which in a time-lapse are those of playing it."""
    facts = facts_of(source.path)

    def frames() -> Iterator[Shot | Gap]:
        for each in moments(source.path):
            if isinstance(each, Loss):
                yield Gap((each.start or 0) * (interval / facts.interval if interval else 1), source.name, each.cause)
            else:
                seconds = each.number * interval if interval else each.seconds
                yield Shot(f"{source.name}{FRAME_MARK}{each.number}", each.number, seconds, source.path, each.pixels)

    start = time_in(os.path.basename(source.path)) or facts.created
    return Recording(source.name, facts.size_wh, interval or facts.interval, start, frames, source.path)


class Still(NamedTuple):
    name: str
    path: str | None
    size_wh: tuple[int, int] | None
    time: datetime | None
    problem: str | None = None


def still_of(source: Source) -> Still:
    if source.problem:
        return Still(source.name, source.path, None, None, source.problem)
    try:
        tags = read_tags(source.path)
    except ImageError as error:
        return Still(source.name, source.path, None, time_in(os.path.basename(source.path)), error.cause)
    return Still(source.name, source.path, tags.size_wh, tags.time)


def on_one_clock(times: Sequence[datetime]) -> list[datetime]:
    """Times with and without a zone cannot be compared, so a mixture is read as its clocks showed it."""
    return list(times) if all(time.tzinfo for time in times) else [time.replace(tzinfo=None) for time in times]


def _evened(written: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """A timer's regular times, as far as those agree with the whole seconds that were written."""
    if len(written) < FEWEST_TO_EVEN:
        return spread
    numbers = np.arange(len(written))
    regular = np.polyval(np.polyfit(numbers, written, 1), numbers)
    if np.ptp(written - regular) <= 1:
        return regular
    return np.concatenate(list(map(_evened, np.array_split(written, 2), np.array_split(spread, 2))))


def _seconds(times: Sequence[datetime]) -> list[float]:
    """From the first. Most cameras write whole seconds, so stills that share one are spread over it."""
    groups = [(time, len(list(alike))) for time, alike in itertools.groupby(times)]
    usual = statistics.median_high(count for _, count in groups)
    if usual > MOST_STILLS_A_SECOND or len(groups) == 1:
        raise UserError(
            f"The stills' times do not tell them apart ({times[0]}). Give --interval, the seconds between two."
        )
    seconds = [
        (time - times[0]).total_seconds() + (place + (index == 0) * max(usual - count, 0)) / max(count, usual)
        for index, (time, count) in enumerate(groups)
        for place in range(count)
    ]
    written = np.array([(time - times[0]).total_seconds() for time in times])
    steps = np.diff(seconds).round(3)
    if not (written % 1).any() and np.mean(steps == np.median(steps)) < EXACT_SHARE:
        cuts = np.flatnonzero(steps > PAUSE_INTERVALS * max(np.median(steps), 1)) + 1
        runs = map(_evened, np.split(written, cuts), np.split(np.array(seconds), cuts))
        seconds = np.concatenate(list(runs)).tolist()
    return [each - seconds[0] for each in seconds]


def stills_recording(stills: Sequence[Still], interval: float | None = None) -> Recording:
    """With `interval` they are taken in order of name, whatever times they have."""
    dated = [still for still in stills if still.time]
    if interval:
        timed, seconds, start = list(stills), [n * interval for n in range(len(stills))], stills[0].time
    elif len(dated) < max(len(stills) / 2, 2):
        cause = next((f"{x.name}: {x.problem or NO_TIME}" for x in stills if not x.time), "one still shows no motion")
        raise UserError(f"The stills' times are not known ({cause}). Give --interval, the seconds between two.")
    else:
        times = on_one_clock([still.time for still in dated if still.time])
        order = sorted(range(len(dated)), key=times.__getitem__)
        timed, seconds, start = [dated[at] for at in order], _seconds([times[at] for at in order]), times[order[0]]
        interval = float(np.median(np.diff(seconds)))
    sizes = Counter(still.size_wh for still in timed if still.size_wh)
    size_wh = max(sizes, key=sizes.__getitem__, default=None)

    def frames() -> Iterator[Shot | Gap]:
        placed = {still.name for still in timed}
        yield from (Gap(0.0, still.name, still.problem or NO_TIME) for still in stills if still.name not in placed)
        for number, (still, when) in enumerate(zip(timed, seconds, strict=True)):
            if still.problem or still.size_wh != size_wh:
                yield Gap(when, still.name, still.problem or "it has another size than the other stills")
            else:
                yield Shot(
                    still.name, number, when, still.path, partial(read_image, still.path) if still.path else None
                )

    return Recording(STILLS, size_wh, interval, start, frames)


def in_order(recordings: Sequence[Recording]) -> list[Recording]:
    """By time if all have one, and else by name. Refuses those of several cameras."""
    by_size = {each.size_wh: each.name for each in recordings if each.size_wh}
    if len(by_size) > 1:
        sizes = " and ".join(f"{name} is {width}x{height}" for (width, height), name in list(by_size.items())[:2])
        raise UserError(f"A count is of one fixed camera, but {sizes}. Count each camera by itself.")
    if not all(each.start for each in recordings if each.size_wh):
        return [replace(each, start=None) for each in recordings]
    dated = [each for each in recordings if each.start]
    starts = on_one_clock([each.start for each in dated if each.start])
    timed = [replace(dated[at], start=starts[at]) for at in sorted(range(len(dated)), key=starts.__getitem__)]
    return timed + [each for each in recordings if not each.start]


def recordings_of(sources: Sequence[Source], interval: float | None) -> list[Recording]:
    """The clips, or if there are none the stills."""
    if clips := [source for source in sources if source.kind is Kind.VIDEO]:
        return in_order([clip_recording(source, interval) for source in clips])
    return [stills_recording([still_of(source) for source in sources if source.is_picture], interval)]
