"""Writing video, a frame at a time."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np

_TICK = Fraction(1, 90_000)


class VideoWriter:
    """H.264 in fragments, so that an interrupted file still plays. Frames keep their times."""

    def __init__(self, path: Path, size_wh: tuple[int, int]) -> None:
        # Python's own file, since FFmpeg passes over errors in writing the last fragment.
        self._file = path.open("wb")
        self._container = av.open(self._file, "w", "mp4", options={"movflags": "frag_keyframe+delay_moov"})
        # Without reordering, each packet's length is the time to the next.
        self._stream = self._container.add_stream("libx264", options={"preset": "veryfast", "bf": "0"})
        self._stream.width, self._stream.height = (side + side % 2 for side in size_wh)  # H.264 needs even sides
        self._stream.codec_context.time_base = self._stream.time_base = _TICK
        self._last_time, self._interval = -1, 0

    def _mux(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            packet.duration = self._interval  # which counts only for a fragment's last
            self._container.mux(packet)

    def write(self, pixels: np.ndarray, seconds: float) -> None:
        frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
        frame.pts, frame.time_base = max(round(seconds / _TICK), self._last_time + 1), _TICK
        self._last_time, self._interval = frame.pts, frame.pts - self._last_time
        self._mux(frame)

    def close(self) -> None:
        try:
            with self._file, self._container:
                self._mux(None)
        except OSError as error:
            raise OSError(error.errno, error.strerror, self._file.name) from error
