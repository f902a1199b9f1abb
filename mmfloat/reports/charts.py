"""Bar charts that need no script, and print. The macro in `charts.html` draws them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple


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
