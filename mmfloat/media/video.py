"""Video as a player shows it, a frame at a time, with every stretch that is lost named."""

import heapq
import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple, Self

import av
import numpy as np

from mmfloat.media.frames import Frame
from mmfloat.media.images import upright

_NO_PROTOCOLS = {"protocol_whitelist": "none"}
# Before release 19, which needs Python 3.12, PyAV refuses a file for a tag that is not UTF-8.
_LENIENT: dict = {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
FRAME_MARK = "#"
# A video that lacks this much at either end was cut off. Containers round, and recordings start between key frames.
MISSING_SECONDS = 1.0
# Tables give times to the millisecond.
ROUNDING_SECONDS = 0.001
# More bytes than this between two packets, where frames are missing too, are ones that the demuxer could not read.
STRAY_BYTES = 256
# These formats have only the times at which frames are decoded, which is not the order in which they are shown.
_IN_DECODING_ORDER = ("avi", "asf")
# FFmpeg draws these from any bytes.
_TEXT_ART = ("ansi", "bintext", "xbin", "idf")


@contextmanager
def _opened(path: str) -> Iterator[tuple[Any, av.VideoStream]]:
    # A file object and no protocols, since a playlist in disguise would make FFmpeg open other files and hosts.
    with open(path, "rb") as file, av.open(file, mode="r", options=_NO_PROTOCOLS, **_LENIENT) as container:
        cover = av.stream.Disposition.attached_pic
        streams = [each for each in container.streams.video if each.codec_context and cover not in each.disposition]
        if not streams or streams[0].codec_context.name in _TEXT_ART:
            raise OSError("it has no picture track")
        yield container, streams[0]


@dataclass(frozen=True)
class _Display:
    """How stored frames are stretched, turned and mirrored."""

    pixel_aspect: float
    steps: tuple[bool, bool, bool]

    @classmethod
    def of(cls, stream: av.VideoStream, frame: av.VideoFrame) -> Self:
        matrix: Any = frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = np.frombuffer(matrix, np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
        steps = (True, c < 0, b < 0) if abs(b) > abs(a) else (False, a < 0, d < 0)
        return cls(float(stream.sample_aspect_ratio or 1), steps)

    def size_wh(self, frame: av.VideoFrame) -> tuple[int, int]:
        width = round(frame.width * self.pixel_aspect)
        return (frame.height, width) if self.steps[0] else (width, frame.height)

    def pixels(self, frame: av.VideoFrame) -> np.ndarray:
        return upright(frame.to_ndarray(format="rgb24", width=round(frame.width * self.pixel_aspect)), *self.steps)


def _start_seconds(stream: av.VideoStream) -> float:
    return float((stream.start_time or 0) * (stream.time_base or 0))


def _stated_seconds(container: Any, stream: av.VideoStream) -> float:
    """The picture's own length, which Matroska has in a tag, or else the file's."""
    if tag := re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", "")):
        return int(tag[1]) * 3600 + int(tag[2]) * 60 + float(tag[3]) - _start_seconds(stream)
    # FFmpeg shortens the duration of a cut-off AVI to fit, but not the count in its header.
    if ticks := stream.frames if container.format.name == "avi" else stream.duration:
        return float(ticks * (stream.time_base or 0))
    return max((container.duration or 0) / av.time_base - _start_seconds(stream), 0)


class _LossWatch:
    """Notices frames that go missing without an error. A pause in time alone may be the camera's."""

    def __init__(self, container: Any, stream: av.VideoStream) -> None:
        self._format, self._stream = container.format.name, stream
        self._interval = 1 / float((stream.guessed_rate or 25) * (stream.time_base or 1))
        self._read_to = self._stray_bytes = 0
        self._next_dts = self._last_pts = math.inf
        self._sent: list[int] = []
        self.sound_ends = 0.0  # in seconds

    def has_leapt(self, packet: av.Packet) -> bool:
        """Whether the demuxer passed over bytes that it could not read, before this packet of any stream."""
        if packet.pos is not None:
            self._stray_bytes = max(self._stray_bytes, packet.pos - (self._read_to or packet.pos))
            self._read_to = packet.pos + packet.size
        if packet.stream is not self._stream and packet.dts is not None:
            self.sound_ends = max(self.sound_ends, float(packet.dts * (packet.time_base or 0)))
        if packet.stream is not self._stream or packet.dts is None:
            return False
        # MP4 and AVI keep other things between their frames, and their losses show in other ways.
        is_late = packet.dts - self._next_dts > 1.5 * self._interval and not re.search("mp4|avi", self._format)
        has_leapt = is_late and self._stray_bytes > STRAY_BYTES
        self._stray_bytes, self._next_dts = 0, packet.dts + (packet.duration or self._interval)
        if packet.pts is not None and self._format not in _IN_DECODING_ORDER:
            heapq.heappush(self._sent, packet.pts)
        return has_leapt

    def has_swallowed(self, frame: av.VideoFrame) -> bool:
        """Whether the decoder made nothing of packets before this frame. The second field of a frame is none."""
        lost = False
        while frame.pts is not None and self._sent and self._sent[0] <= frame.pts:
            lost |= self._last_pts + 0.9 * self._interval < heapq.heappop(self._sent) < frame.pts - 0.9 * self._interval
        self._last_pts = math.inf if frame.pts is None else frame.pts
        return lost


def _decoded(container: Any, stream: av.VideoStream, watch: _LossWatch) -> Iterator[av.VideoFrame | None]:
    """Whole frames, and None where there is damage. Frames after that would be smeared, until the next key frame."""
    stream.thread_type = "AUTO"
    # H.264 marks the frames that it patches up. Other decoders say nothing unless told to fail.
    stream.codec_context.options = {} if stream.codec_context.name == "h264" else {"err_detect": "explode"}
    is_damaged = False
    # The decoder holds frames back, so these are the times of packets that follow a loss and have yet to come out.
    suspects: list[float] = []
    for packet in container.demux():
        if watch.has_leapt(packet) or (packet.is_corrupt and packet.stream is stream):
            heapq.heappush(suspects, packet.dts or 0)
        if packet.stream is not stream:
            continue
        try:
            frames = packet.decode()
        except av.FFmpegError:
            frames, is_damaged = [], True
            yield None
        for frame in frames:
            follows_loss = watch.has_swallowed(frame)
            while suspects and (frame.pts is None or suspects[0] <= frame.pts):
                follows_loss, _ = True, heapq.heappop(suspects)
            if follows_loss:
                yield None
            is_damaged = frame.is_corrupt or ((is_damaged or follows_loss) and not frame.key_frame)
            yield None if is_damaged else frame


def _timed(container: Any, stream: av.VideoStream) -> Iterator[tuple[int, float, av.VideoFrame] | tuple[float, float]]:
    """Each frame with its number and seconds, and the start and end of each stretch that is lost."""
    interval, start = 1 / float(stream.guessed_rate or 25), _start_seconds(stream)
    number, due, was_damaged, watch = -1, 0.0, False, _LossWatch(container, stream)
    by_dts = container.format.name in _IN_DECODING_ORDER
    try:
        for frame in _decoded(container, stream, watch):
            if frame is None:
                was_damaged = True
                continue
            ticks = frame.dts if by_dts else frame.pts
            time = None if ticks is None else float(ticks * (stream.time_base or 0))
            # Clips that were joined each count from their own start.
            if time is not None and ((by_dts and number < 0) or time - start < due - MISSING_SECONDS - interval):
                start = time - due
            seconds = due + was_damaged * interval if time is None else time - start
            if was_damaged and seconds - due > (interval / 2 if number >= 0 else MISSING_SECONDS):
                number += round((seconds - due) / interval)
                yield due, seconds
            number, was_damaged = number + 1, False
            due = seconds + (float((frame.duration or 0) * (stream.time_base or 0)) or interval)
            yield number, seconds, frame
    except av.FFmpegError:
        was_damaged = True
    stated = _stated_seconds(container, stream)
    # An AVI's header counts its frames exactly, and those after a loss move up.
    is_short = container.format.name == "avi" and stated - due - start > interval / 2
    # A stated length may be that of sound which runs on.
    is_short |= (
        stated - due > interval / 2 if was_damaged else stated - max(due, watch.sound_ends - start) > MISSING_SECONDS
    )
    if number < 0 or is_short or (was_damaged and not stated):
        yield due, max(stated, due)


class Moment(NamedTuple):
    """A frame whose pixels are converted only if they are asked for."""

    number: int
    seconds: float
    pixels: Callable[[], np.ndarray]


class Loss(NamedTuple):
    start: float | None  # in seconds; None if the whole file is lost
    end: float | None
    cause: str


def moments(path: str) -> Iterator[Moment | Loss]:
    display, number = None, -1
    try:
        with _opened(path) as (container, stream):
            for each in _timed(container, stream):
                if len(each) == 2:
                    where = f" after frame {number}" if number >= 0 else ""
                    problem = f"it is damaged or cut off from {each[0]:.1f} s to {each[1]:.1f} s"
                    yield Loss(*each, f"the video cannot be read{where} ({problem})")
                    continue
                number, seconds, frame = each
                display = display or _Display.of(stream, frame)
                yield Moment(number, seconds, partial(display.pixels, frame))
    except (av.FFmpegError, OSError) as error:
        yield Loss(None, None, f"the video cannot be read ({error.strerror or error})")


def moments_from(path: str, seconds: float) -> Iterator[tuple[float, Callable[[], np.ndarray]]]:
    """Frames with their seconds, from that time on. Only formats whose times can be trusted are sought in."""
    with suppress(av.FFmpegError, OSError), _opened(path) as (container, stream):
        if re.search("mp4|matroska", container.format.name):
            start, stream.thread_type = _start_seconds(stream), "AUTO"
            container.seek(math.floor((start + seconds) / (stream.time_base or 1)), stream=stream)
            for frame in container.decode(stream):
                if frame.time - start >= seconds - ROUNDING_SECONDS:
                    yield frame.time - start, partial(_Display.of(stream, frame).pixels, frame)
        else:
            frames = (each for each in moments(path) if isinstance(each, Moment))
            yield from ((each.seconds, each.pixels) for each in frames if each.seconds >= seconds - ROUNDING_SECONDS)


def read_video(name: str, path: str, every: int) -> Iterator[Frame]:
    """Frames named `name#number`, from 0. Each stretch that cannot be read is one frame, with an `error`."""
    for each in moments(path):
        if isinstance(each, Loss):
            yield Frame(name, path, seconds=each.start, error=each.cause)
        elif each.number % every == 0:
            yield Frame(f"{name}{FRAME_MARK}{each.number}", path, each.pixels(), each.seconds)


class Facts(NamedTuple):
    size_wh: tuple[int, int] | None = None
    interval: float = 1 / 25  # between frames, as the file states it
    created: datetime | None = None


def facts_of(path: str) -> Facts:
    with suppress(av.FFmpegError, OSError), _opened(path) as (container, stream):
        created, size_wh = None, None
        with suppress(ValueError):
            created = datetime.fromisoformat(container.metadata.get("creation_time", ""))
        with suppress(av.FFmpegError):
            if frame := next(container.decode(stream), None):
                size_wh = _Display.of(stream, frame).size_wh(frame)
        # A camera whose clock was never set writes the start of its epoch.
        return Facts(
            size_wh, 1 / float(stream.guessed_rate or 25), created if created and created.year > 2000 else None
        )
    return Facts()


def sample_frames(path: str, count: int) -> Iterator[np.ndarray]:
    """Up to so many different key frames, spread over the video."""
    with suppress(av.FFmpegError, OSError), _opened(path) as (container, stream):
        seen, first, length = set(), _start_seconds(stream), _stated_seconds(container, stream)
        for number in range(count if length else 1):
            if number:
                container.seek(round((first + length * number / count) * av.time_base))
            frame = next(container.decode(stream), None)
            if frame is not None and frame.pts not in seen:
                seen.add(frame.pts)
                yield _Display.of(stream, frame).pixels(frame)


def plays(path: str) -> bool:
    return next(sample_frames(path, 1), None) is not None
