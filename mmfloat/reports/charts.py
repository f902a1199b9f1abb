"""Bar charts that need no script, and print. The macro in `charts.html` draws them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

# Each period's seconds.
PERIODS = {"second": 1, "10 seconds": 10, "minute": 60, "10 minutes": 600, "hour": 3600, "6 hours": 21_600}
PERIODS |= {"day": 86_400, "week": 604_800, "4 weeks": 2_419_200, "year": 31_557_600}


def period_of(least_seconds: float) -> tuple[str, int]:
    return next(((name, each) for name, each in PERIODS.items() if each >= least_seconds), ("year", PERIODS["year"]))


class Bar(NamedTuple):
    at: int  # its slot, from 0
    value: float
    label: str
    samples: int


class Chart(NamedTuple):
    bars: Sequence[Bar]
    slots: int  # those without a bar are gaps
    top: float
    ticks: list[str]  # of the first slot, the middle and the last


def bar_chart(bars: Sequence[Bar], slots: int, label: Callable[[int], str]) -> Chart:
    return Chart(bars, slots, max(bar.value for bar in bars) or 1, [label(at) for at in (0, slots // 2, slots - 1)])
