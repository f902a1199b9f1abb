"""Telling the user at which scales images were searched, and why."""

from collections import Counter
from typing import Any

from mmfloat.media.frames import Frame

SIZES_LISTED = 6


class ScaleTally:
    def __init__(self) -> None:
        self._counts: Counter[tuple] = Counter()
        self.notes: list[str] = []

    def add(self, frame: Frame) -> Frame:
        if frame.scale and frame.size_wh and not frame.error:
            self._counts[*frame.size_wh, *frame.scale, frame.tiles] += 1
        if frame.raster:
            from mmfloat.geo.references import MapView, coarseness_note

            self.notes += filter(None, [coarseness_note(frame.name, MapView(frame.raster).resolution)])
        return frame

    def records(self) -> list[dict[str, Any]]:
        return [
            {
                "width": width,
                "height": height,
                "images": count,
                "scale": side / max(width, height),
                "tiles": tiles,
                "reason": reason,
            }
            for (width, height, side, reason, tiles), count in self._counts.most_common()
        ]

    def lines(self) -> list[str]:
        records = self.records()
        lines = [
            "{images:,} of {width}x{height}: at scale {scale:.2g}, {how}, {reason}.".format(
                **each, how="whole" if each["tiles"] == 1 else f"in {each['tiles']} tiles"
            )
            for each in records[:SIZES_LISTED]
        ]
        rest = records[SIZES_LISTED:]
        return lines + ([f"{sum(each['images'] for each in rest):,} of {len(rest)} further sizes."] if rest else [])
