"""A count as one page that needs no network."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np

from mmfloat.media.drawing import CLASS_COLOURS
from mmfloat.reports.charts import Bar, Chart, bar_chart, period_of
from mmfloat.reports.crops import MAX_CROPS, data_url
from mmfloat.reports.pages import write_page
from mmfloat.transport.notes import when
from mmfloat.transport.results import HOUR, SCENE, Transport

PAGE = Path(__file__).parent / "page" / "report.html"
TIME_BARS, PROFILE_BARS, MAX_PRINTED = 60, 20, 200
# A period that was observed for less than this share of the usual would show a wild rate.
MIN_OBSERVED_SHARE = 0.2


def _over_time(transport: Transport, sign: int) -> tuple[str, Chart]:
    record, each = transport.record, transport.crossings[transport.crossings["sign"] == sign]
    first, last = record.observed[0][0], record.observed[-1][1]
    period, step = period_of(max((last - first) / TIME_BARS, min(transport.seconds / 12, 10)))
    midnight = (
        (record.start - datetime.combine(record.start, datetime.min.time(), record.start.tzinfo)).total_seconds()
        if record.start
        else 0
    )
    edges = np.arange((first + midnight) // step, np.ceil((last + midnight) / step) + 1) * step - midnight
    seconds, counts = (
        np.diff(transport.observed_until(edges)),
        np.histogram(each["seconds"], edges, weights=each["weight"])[0],
    )

    def label(at: int) -> str:
        return when(record, round(edges[at], 3))

    shown = np.flatnonzero(seconds >= MIN_OBSERVED_SHARE * np.median(seconds[seconds > 0])).tolist()
    bars = [Bar(at, counts[at] / seconds[at] * HOUR, label(at), round(seconds[at])) for at in shown]
    return period, bar_chart(bars, len(seconds), label)


def _profile(transport: Transport) -> Chart:
    each, metres = transport.crossings, transport.record.line_metres
    counts, sums = (np.histogram(each["place"], PROFILE_BARS, (0, 1), weights=x)[0] for x in (None, each["weight"]))

    def label(share: float) -> str:
        return f"{share * metres:.1f} m" if metres else f"{share * 100:.0f} %"

    bars = [
        Bar(at, sums[at] / transport.seconds * HOUR, label(at / PROFILE_BARS), int(counts[at]))
        for at in range(PROFILE_BARS)
    ]
    return Chart(bars, PROFILE_BARS, max(bar.value for bar in bars), [f"A: {label(0)}", label(0.5), f"B: {label(1)}"])


def _picture(path: Path) -> str | None:
    return data_url(path.read_bytes()) if path.exists() else None


def _cards(transport: Transport, pictures: Path) -> Iterator[dict[str, Any]]:
    """One at a time, since their pictures add up."""
    for each in transport.crossings[:MAX_CROPS]:
        values = dict(zip(each.dtype.names, each.tolist(), strict=True))
        yield values | {
            "when": when(transport.record, values["seconds"]),
            "url": _picture(pictures / f"{each['id']}.jpg"),
        }


def write_report(transport: Transport, path: Path, pictures: Path, review: dict[str, Any] | None = None) -> None:
    """`pictures` is the folder of the objects' pictures, and `review` what a user's checks have added."""
    record, summary = transport.record, transport.summary()
    arrows = np.reshape(record.arrows, (-1, 4))
    arrows[:, 2:] *= max(record.size_wh) / 22 / np.hypot(*arrows[:, 2:].T).max(initial=1)
    ways = {1: "downstream", -1: "upstream"} if summary["upstream"] else {1: "downstream"}
    write_page(
        path,
        PAGE,
        record=record,
        summary=summary,
        review=review,
        rows=len(transport.crossings),
        times=[when(record, record.observed[0][0]), when(record, record.observed[-1][1])] if record.observed else [],
        scene=_picture(pictures / SCENE),
        arrows=arrows.round().tolist(),
        over_time={way: _over_time(transport, sign) for sign, way in ways.items() if transport.seconds},
        profile=_profile(transport) if transport.seconds and len(transport.crossings) else None,
        cards=_cards(transport, pictures),
        colours=CLASS_COLOURS,
        limits={"cards": MAX_CROPS, "printed": MAX_PRINTED},
    )
