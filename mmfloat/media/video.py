"""Reading and writing video, a frame at a time."""

import re
from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from mmfloat.media.frames import Frame

_NO_PROTOCOLS = {"protocol_whitelist": "none"}
# Before release 19, which needs Python 3.12, PyAV refuses a file for a tag that is not UTF-8.
_LENIENT: dict = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
FRAME_MARK = "#"
_MILLISECOND = Fraction(1, 1000)
# A video that ends this much before its stated duration was cut off. Containers round.
MISSING_SECONDS = 1.0


def _stated_seconds(stream: av.VideoStream) -> float:
    """The picture's own length, which Matroska has in a tag. The file's would include sound that runs on."""
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        return (
            int(tag[1]) * 3600
            + int(tag[2]) * 60
            + float(tag[3])
            - float((stream.start_time or 0) * (stream.time_base or 0))
        )
    return float((stream.duration or 0) * (stream.time_base or 0))


def read_video(name: str, path: str, every: int) -> Iterator[Frame]:
    """Upright frames named `name#number`, from 0. Damage ends them with one frame that has an `error`."""
    number, seconds, problem = -1, 0.0, None
    try:
        # A file object and no protocols, since a playlist in disguise would make FFmpeg open other files and hosts.
        with (
            open(path, "rb") as file,
            av.open(file, mode="r", options=_NO_PROTOCOLS, **_LENIENT) as container,
        ):
            stream = container.streams.video[0]
            stream.thread_type = "AUTO"
            rate, start = float(stream.guessed_rate or 25), float((stream.start_time or 0) * (stream.time_base or 0))
            for number, frame in enumerate(container.decode(stream)):
                seconds = number / rate if frame.time is None else frame.time - start
                if number % every == 0:
                    pixels = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
                    yield Frame(f"{name}{FRAME_MARK}{number}", path, np.ascontiguousarray(pixels), seconds)
            stated = _stated_seconds(stream)
            if number < 0 or stated - seconds > MISSING_SECONDS + 2 / rate:
                problem = f"it ends at {seconds:.1f} s of {stated:.1f} s"
    except (av.FFmpegError, OSError) as error:
        problem = error.strerror or str(error)
    except IndexError:
        problem = "it has no picture track"
    if problem:
        where = f" after frame {number}" if number >= 0 else ""
        yield Frame(name, path, error=f"the video cannot be read{where} ({problem})")


class VideoWriter:
    """H.264 in fragments, so that an interrupted file still plays. Frames keep their times."""

    def __init__(self, path: Path, size_wh: tuple[int, int]) -> None:
        self._container = av.open(str(path.absolute()), "w", options={"movflags": "frag_keyframe+delay_moov"})
        self._stream = self._container.add_stream("libx264", options={"preset": "veryfast"})
        self._stream.width, self._stream.height = (side + side % 2 for side in size_wh)  # H.264 needs even sides
        self._stream.codec_context.time_base = self._stream.time_base = _MILLISECOND
        self._last_time = -1

    def write(self, pixels: np.ndarray, seconds: float) -> None:
        frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
        frame.pts = self._last_time = max(round(seconds / _MILLISECOND), self._last_time + 1)
        frame.time_base = _MILLISECOND
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        self._container.mux(self._stream.encode())
        self._container.close()
