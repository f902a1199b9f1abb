"""Fixed cameras' detections per photo, over time and by hour of the day."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

from mmfloat.geo.tags import TIME_PATTERN
from mmfloat.reports.charts import PERIODS, Bar, Chart, bar_chart, period_of
from mmfloat.survey.photo import Photo

MAX_CAMERAS, MAX_BARS = 12, 200
# What changes from photo to photo in a name. The 2 of 'cam2' does not.
_COUNTERS = re.compile(rf"{TIME_PATTERN.pattern}\d*|\d{{3,}}|(?<![a-z\d])(?<![a-z][-_ ])\d+", re.IGNORECASE)


class Camera(NamedTuple):
    name: str
    photos: int
    detections: int
    period: str
    over_time: Chart | None
    by_hour: Chart | None


def _folder(photo: Photo) -> str:
    """Without those that a camera makes as it fills its card, or for each day."""
    parts = PurePosixPath(photo.name).parts[:-1]
    return "/".join(part for part in parts if not re.fullmatch(r"[-\d_. ]{4,}|\d\d|\d{3}\w{5}|DCIM", part))


def _stem(photo: Photo) -> str:
    return f"{_folder(photo)}/{_COUNTERS.sub('', PurePosixPath(photo.name).stem).strip('-_. ')}".strip("/")


def by_camera(photos: Sequence[Photo]) -> dict[str, list[Photo]]:
    """Told apart by folder and by what their names share, as far as that leaves few."""
    ways: tuple[Callable[[Photo], str], ...] = (_stem, _folder, lambda photo: "")
    for way in ways:
        cameras = defaultdict(list)
        for photo in photos:
            cameras[way(photo)].append(photo)
        if len(cameras) <= MAX_CAMERAS:
            break
    return dict(sorted(cameras.items()))


def _bars(photos: Sequence[Photo], place: Callable[[datetime], int], label: Callable[[int], str]) -> list[Bar]:
    counts = defaultdict(list)
    for photo in photos:
        if photo.time:
            counts[place(photo.time.replace(tzinfo=None))].append(len(photo.detections))
    return [Bar(at, sum(values) / len(values), label(at), len(values)) for at, values in sorted(counts.items())]


def timelines(photos: Sequence[Photo]) -> list[Camera]:
    """All on one axis, on which a time without photos is a gap."""
    photos = [photo for photo in photos if photo.searched]
    times = sorted({photo.time.replace(tzinfo=None) for photo in photos if photo.time}) or [datetime.min]
    span, usual = (times[-1] - times[0]).total_seconds(), sorted(b - a for a, b in pairwise(times))
    least = max(span / MAX_BARS, usual[len(usual) // 2].total_seconds() / 2 if usual else 0)
    period, seconds = period_of(least)
    step, midnight = timedelta(seconds=seconds), datetime.combine(times[0], datetime.min.time())
    start = midnight + (times[0] - midnight) // step * step
    pattern = "%Y-%m-%d" if seconds >= PERIODS["day"] else "%Y-%m-%d %H:%M" if seconds >= 60 else "%Y-%m-%d %H:%M:%S"

    def when(at: int) -> str:
        return (start + at * step).strftime(pattern)

    cameras = []
    for name, own in by_camera(photos).items():
        over_time = _bars(own, lambda time: (time - start) // step, when)
        by_hour = _bars(own, lambda time: time.hour, "{:02}:00".format)
        cameras.append(
            Camera(
                name,
                len(own),
                sum(len(photo.detections) for photo in own),
                period,
                bar_chart(over_time, (times[-1] - start) // step + 1, when) if span and over_time else None,
                bar_chart(by_hour, 24, "{:02}:00".format) if span > PERIODS["day"] and by_hour[1:] else None,
            )
        )
    return cameras
