"""Events as plain data, so that a recording's can be kept on disk and tallied later."""

from base64 import b64decode, b64encode
from typing import Any

import numpy as np

from mmfloat.inference.progress import detections_from, detections_record, frame_from, frame_record
from mmfloat.media.frames import Frame
from mmfloat.transport.events import Moved, Observed, Scene, Sighted
from mmfloat.transport.footage import Gap
from mmfloat.transport.looks import Look
from mmfloat.transport.paths import Path
from mmfloat.transport.tracking import Track
from mmfloat.transport.watching import Event

_PLAIN = {kind.__name__: kind for kind in (Gap, Moved, Observed)}


def _text(picture: bytes) -> str:
    return b64encode(picture).decode()


def event_record(event: Event) -> list:
    values: Any = event
    if isinstance(event, Frame):
        values = frame_record(event)
    elif isinstance(event, Scene):
        values = _text(event.picture), event.arrows, event.steps
    elif isinstance(event, Path):
        best = *event.track.best[:-1], _text(event.track.best[-1])
        values = event.track.sightings, best, event.seconds.tolist(), event.xy.tolist()
    elif isinstance(event, Sighted):
        look = event.look
        shown = look.name, look.number, look.seconds, detections_record(look.found), list(map(_text, look.pictures))
        values = *shown, event.rows.tolist(), event.metres
    return [type(event).__name__, *values]


def event_from(record: list) -> Event:
    kind, *values = record
    if kind == "Frame":
        return frame_from(values)
    if kind == "Scene":
        return Scene(b64decode(values[0]), *values[1:])
    if kind == "Path":
        sightings, (*best, picture), seconds, xy = values
        clearest: Any = *best, b64decode(picture)
        return Path(Track(sightings, clearest), np.array(seconds), np.array(xy))
    if kind == "Sighted":
        name, number, seconds, found, pictures, rows, metres = values
        look = Look(name, number, seconds, detections_from(found), list(map(b64decode, pictures)))
        return Sighted(look, np.array(rows, int), metres)
    return _PLAIN[kind](*values)
