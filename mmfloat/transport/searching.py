"""From a recording's shots to looks: as few frames as the flow needs, searched or taken from a table."""

import math
import threading
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import shapely

from mmfloat.inference.detector import Detector
from mmfloat.inference.scale_choice import ScaleChooser
from mmfloat.media.frames import Frame
from mmfloat.media.images import ImageError, resized
from mmfloat.media.sources import Source
from mmfloat.ops.boxes import centres
from mmfloat.ops.placement import fitted_size
from mmfloat.reports.crops import cut_out, jpeg
from mmfloat.transport.camera import MotionCheck
from mmfloat.transport.footage import STILLS, Gap, Recording, Shot
from mmfloat.transport.looks import MOST_IN_A_LOOK, Look

# Between searched frames, until the flow is known.
FIRST_STEP_SECONDS = 0.2
# The step may change after so many frames. It never does in between, so that results do not depend on threads.
BATCH = 50
# Seconds between the frames from which objects' pictures are cut, and between checks of the camera.
PICTURE_SECONDS, CHECK_SECONDS = 0.19, 2.0
PICTURE_SIDE, SCENE_SIDE = 128, 1280


class Searched(NamedTuple):
    frame: Frame  # with all that was found, and without its pixels
    look: Look  # with what lies in the view
    has_moved: bool


@dataclass
class Searcher:
    """`detector` is None where the shots bring their detections. Once `stop` is set, every recording ends."""

    detector: Detector | None
    sources: Sequence[Source]
    view: shapely.Geometry
    threshold: float | None = None  # the model's score for an object, if that is known
    stop: threading.Event = field(default_factory=threading.Event)
    step: float = FIRST_STEP_SECONDS
    scene: bytes = b""

    @cached_property
    def _chooser(self) -> ScaleChooser | None:
        return self.detector.pipeline.chooser_for(self.sources) if self.detector else None

    def _batch(self, shots: Iterator[Shot | Gap], recording: Recording, last: list[float]) -> Iterator[Shot | Gap]:
        """`last` holds the time of the last shot taken, from one batch to the next."""
        step, taken = self.step - recording.interval / 2, 0
        for shot in shots:
            if isinstance(shot, Gap):
                last[0] = -math.inf
                yield shot
            elif self.stop.is_set():
                yield Gap(shot.seconds)
                return
            elif shot.seconds > last[0] and (
                shot.seconds - last[0] >= step if self.detector else shot.found is not None
            ):
                last[0], taken = shot.seconds, taken + 1
                yield shot
                if taken == BATCH:
                    return

    def _with_frames(self, recording: Recording) -> Iterator[tuple[Shot | Gap, Frame]]:
        shots, last = recording.shots(), [-math.inf]
        waiting: deque[Shot | Gap] = deque()

        def frame_of(shot: Shot | Gap) -> Frame:
            waiting.append(shot)
            if isinstance(shot, Gap):
                return Frame(shot.name, seconds=shot.start, error=shot.problem or "a gap")
            if shot.found is not None:
                return Frame(shot.name, size_wh=recording.size_wh, detections=shot.found)
            if recording.name == STILLS or not shot.pixels:
                return Frame(shot.name, shot.path, size_wh=recording.size_wh)
            pixels = shot.pixels()
            if pixels.shape[1::-1] != recording.size_wh:
                return Frame(shot.name, seconds=shot.seconds, error="its frames change size")
            return Frame(shot.name, shot.path, pixels, shot.seconds, recording.size_wh)

        chooser = self._chooser and self._chooser.fork()
        while True:
            frames: Iterable[Frame] = map(frame_of, self._batch(shots, recording, last))
            if self.detector and chooser:
                frames = self.detector.pipeline.search([(chooser, iter(frames))])
            shot = None
            for frame in frames:
                yield (shot := waiting.popleft()), frame
            if shot is None or (self.stop.is_set() and isinstance(shot, Gap)):
                return

    def looks(self, recording: Recording) -> Iterator[Searched | Gap]:
        self.step, self.scene = FIRST_STEP_SECONDS, b""
        check, pictured, checked = MotionCheck(), -math.inf, -math.inf
        shapely.prepare(self.view)
        for shot, frame in self._with_frames(recording):
            if isinstance(shot, Gap) or frame.error:
                yield (
                    shot
                    if isinstance(shot, Gap)
                    else Gap(shot.seconds, recording.name if recording.path else shot.name, frame.error)
                )
                continue
            found = frame.detections[
                shapely.intersects_xy(self.view, *centres(frame.detections.boxes).clip(0, recording.size_wh).T)
            ]
            found = found.best_first()[:MOST_IN_A_LOOK] if len(found) > MOST_IN_A_LOOK else found
            wants_pictures = len(found) > 0 and shot.seconds - pictured >= PICTURE_SECONDS
            wants_check, pixels = shot.seconds - checked >= CHECK_SECONDS, frame.pixels
            if pixels is None and shot.pixels and (wants_pictures or wants_check):
                with suppress(ImageError):  # the table says what was in it
                    pixels = shot.pixels()
            pictures, has_moved, frame.pixels = [], False, None
            if pixels is not None and wants_pictures:
                chosen = zip(found.boxes, found.scores >= (self.threshold or -math.inf), strict=True)
                pictures = [cut_out(pixels, box, PICTURE_SIDE) if is_strong else b"" for box, is_strong in chosen]
                pictured = shot.seconds
            if pixels is not None and wants_check:
                has_moved, checked = check.has_moved(pixels, frame.detections.boxes), shot.seconds
                self.scene = self.scene or jpeg(
                    resized(pixels, fitted_size(pixels.shape[1], pixels.shape[0], SCENE_SIDE)), 75
                )
            yield Searched(frame, Look(shot.name, shot.number, shot.seconds, found, pictures), has_moved)
