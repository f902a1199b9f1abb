"""A recording again, with the line, the tracks and the running count drawn on it."""

import warnings
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
from PIL import ImageColor

from mmfloat.media.drawing import CLASS_COLOURS
from mmfloat.media.images import ImageError
from mmfloat.media.video_writing import VideoWriter
from mmfloat.transport.footage import STILLS, Recording, Shot
from mmfloat.transport.results import Transport
from mmfloat.upstream.opencv import import_opencv

FOLLOWED, LINE, COUNTED = (ImageColor.getrgb(CLASS_COLOURS[index]) for index in (0, 1, 4))
STILLS_A_SECOND = 5


def _tracks(path: Path) -> Iterator[np.ndarray]:
    """The rows of each, in order of their first frames."""
    with warnings.catch_warnings(action="ignore"):  # that the file is empty
        rows = np.loadtxt(path, delimiter=",", usecols=range(6), ndmin=2)
    tracks = np.split(rows, np.flatnonzero(np.diff(rows[:, 1])) + 1) if len(rows) else []
    return iter(sorted(tracks, key=lambda track: track[0, 0]))


def write_video(target: Path, recording: Recording, tracks_file: Path, transport: Transport) -> None:
    if not recording.size_wh:
        return
    cv2, record, crossings = import_opencv(), transport.record, transport.crossings
    crossed_at = dict(zip(crossings["id"].tolist(), crossings["seconds"].tolist(), strict=True))
    totals = np.concatenate([[0], np.cumsum(crossings["sign"] * crossings["weight"])])
    zoom, tracks = max(recording.size_wh) / 1280, _tracks(tracks_file)
    pen, coming = max(round(2 * zoom), 1), next(tracks, None)
    shown: list[np.ndarray] = []

    def write(pixels: np.ndarray, text: str, corner: tuple[int, int], size: float, colour: tuple[int, ...]) -> None:
        for ink, width in (((0, 0, 0), pen + 2), (colour, max(pen - 1, 1))):
            cv2.putText(pixels, text, corner, cv2.FONT_HERSHEY_SIMPLEX, size * zoom, ink, width, cv2.LINE_AA)

    target.parent.mkdir(parents=True, exist_ok=True)
    with closing(VideoWriter(target, recording.size_wh)) as video:
        for shot in recording.frames():
            if not (isinstance(shot, Shot) and shot.pixels):
                continue
            frame, now = shot.number + 1, record.recordings[recording.name] + shot.seconds
            while coming is not None and coming[0, 0] <= frame:
                shown, coming = [*shown, coming], next(tracks, None)
            shown = [track for track in shown if track[-1, 0] >= frame]
            with suppress(ImageError):  # the count has named it
                pixels = np.array(shot.pixels())
                if record.line:
                    cv2.line(pixels, *np.reshape(record.line, (2, 2)).astype(int).tolist(), LINE, pen, cv2.LINE_AA)
                for track in shown:
                    x, y, width, height = (round(np.interp(frame, track[:, 0], side)) for side in track[:, 2:].T)
                    colour = COUNTED if crossed_at.get(int(track[0, 1]), np.inf) <= now else FOLLOWED
                    cv2.rectangle(pixels, (x - 4, y - 4), (x + width + 2, y + height + 2), colour, pen)
                    write(pixels, f"{track[0, 1]:.0f}", (x - 4, y - 6 - pen), 0.45, colour)
                total = totals[np.searchsorted(crossings["seconds"], now, "right")]
                write(pixels, f"{total:.0f} downstream", (round(12 * zoom), round(36 * zoom)), 1, COUNTED)
                video.write(pixels, shot.number / STILLS_A_SECOND if recording.name == STILLS else shot.seconds)
