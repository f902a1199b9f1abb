"""Choosing the scale for each image size of a source, from a few of its images."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Self

import numpy as np

from mmfloat.inference.backends import Backend
from mmfloat.media.frames import Frame
from mmfloat.media.images import ImageError, read_header, read_image, resized
from mmfloat.ops import nms
from mmfloat.ops.detections import Detections
from mmfloat.ops.placement import PAD_VALUE, fitted_size, round_up
from mmfloat.ops.scales import NOTHING_SEEN, Scale, Scales, Seen, size_key
from mmfloat.threads import prefetched

FILES_LOOKED_AT, IMAGES_TRIED, WINDOWS_TRIED = 64, 4, 12
# Of the images that are held at once.
PIXELS_TRIED = 50_000_000
MOST_OBJECTS = 300
# Further than this no litter would show, and a window would be most of a huge map.
MAX_MAP_SHRINKING = 8


def _spread(items: Sequence, count: int) -> list:
    return [items[int((number + 0.5) * len(items) / count)] for number in range(count)] if items[count:] else [*items]


def _windows(image: Any, long_side: int, canvas_wh: tuple[int, int], count: int) -> Iterator[np.ndarray]:
    """Up to `count` canvases with parts of an array or a `Raster` at this scale. Only those parts are resized."""
    size_wh = np.array(image.shape[1::-1] if isinstance(image, np.ndarray) else image.size_wh)
    scale = long_side / size_wh.max()
    part_wh = np.minimum(size_wh, np.divide(canvas_wh, scale)).round().astype(int).clip(min=1)
    columns, rows = (
        np.linspace(0, side - part, round(side / part)).astype(int) for side, part in zip(size_wh, part_wh, strict=True)
    )
    corners = [(left, top) for top in rows.tolist() for left in columns.tolist()]
    width, height = np.minimum((part_wh * scale).round(), canvas_wh).astype(int).clip(min=1).tolist()
    for index in np.random.default_rng(0).permutation(len(corners))[:count]:
        (left, top), (right, bottom) = corners[index], (corners[index] + part_wh).tolist()
        canvas = np.full((*canvas_wh[::-1], 3), PAD_VALUE, np.uint8)
        if isinstance(image, np.ndarray):
            canvas[:height, :width] = resized(image[top:bottom, left:right], (width, height))
        else:
            canvas[:height, :width] = image.read((left, top, right, bottom), (width, height))[0]
        yield canvas


@dataclass
class ScaleChooser:
    """Gives frames their `scale`. `photos` and `videos` are the paths of their source."""

    backend: Backend
    scales: Scales
    threshold: float  # the model's own, so that the choice is the same at any that a user sets
    photos: Sequence[str] = ()
    videos: Sequence[str] = ()
    _chosen: dict[str, Scale] = field(default_factory=dict)
    _retrials: int = 0
    # What follows from the source as a whole, whichever frame comes first. Forks share these.
    _of_source: dict[tuple, Scale] = field(default_factory=dict)
    _by_size: dict[str, list[str]] = field(default_factory=dict)

    def fork(self) -> Self:
        """For a part of the source, to which it must not matter what the other parts show."""
        return replace(self, _chosen={}, _retrials=0)

    def restored(self, frame: Frame) -> Frame:
        """As if this searched frame had just been through here."""
        if frame.size_wh and frame.scale:
            self._chosen[size_key(frame.size_wh)] = frame.scale
            self._retrials += frame.scale.reason == NOTHING_SEEN and Seen.of(frame.detections, self.threshold).is_enough
        return frame

    def __call__(self, frame: Frame) -> Frame:
        if frame.raster:
            frame.scale = self._for_map(frame.raster)
        elif frame.size_wh and not frame.error:
            if (key := size_key(frame.size_wh)) not in self._chosen:
                self._chosen[key] = self.scales.quickest(frame.size_wh, self.choose(frame))
            frame.scale = self._chosen[key]
        return frame

    def reconsidered(self, frame: Frame) -> Scale | None:
        """For a searched frame. Where the trials saw only clean water, the first objects to appear decide after all."""
        if not (frame.size_wh and frame.scale and frame.scale.reason == NOTHING_SEEN) or frame.raster or frame.error:
            return frame.scale
        if (
            self._chosen[key := size_key(frame.size_wh)].reason == NOTHING_SEEN
            and Seen.of(frame.detections, self.threshold).is_enough
        ):
            self._retrials += 1
            # Ever more seldom, since a rock may look like enough at this scale and at no other.
            if self._retrials < IMAGES_TRIED or self._retrials.bit_count() == 1:
                pixels = self._photo(str(frame.path)) if frame.pixels is None else frame.pixels
                scale = self._by_trial(frame.size_wh, [] if pixels is None else [pixels])
                self._chosen[key] = self.scales.quickest(frame.size_wh, scale)
        return self._chosen[key]

    def _photos_of_size(self, size_wh: tuple[int, int]) -> list[str]:
        for path in () if self._by_size else _spread(self.photos, FILES_LOOKED_AT):
            with suppress(ImageError):
                self._by_size.setdefault(size_key(read_header(path).upright_wh), []).append(path)
        return self._by_size.get(size_key(size_wh), [])

    def choose(self, frame: Frame) -> Scale:
        size_wh = frame.size_wh
        assert size_wh
        if not self.scales.has_choice(size_wh):
            return self.scales.unseen(size_wh)
        if (key := (size_wh, frame.pixels is None)) in self._of_source:
            return self._of_source[key]
        count = int(np.clip(PIXELS_TRIED // math.prod(size_wh), 1, IMAGES_TRIED))
        if frame.pixels is None and (paths := self._photos_of_size(size_wh)):
            return self._of_source.setdefault(key, self._by_photos(size_wh, paths, count))
        if frame.pixels is None:
            return self._by_photos(size_wh, [str(frame.path)], count)
        if frames := self._video_frames(_spread(self.videos, count) if frame.path else [], size_wh, count):
            return self._of_source.setdefault(key, self._by_trial(size_wh, frames))
        return self._by_trial(
            size_wh, self._video_frames([frame.path] if frame.path else [], size_wh, count) or [frame.pixels]
        )

    def _by_photos(self, size_wh: tuple[int, int], paths: Sequence[str], count: int) -> Scale:
        if self.scales.object_metres:
            from mmfloat.geo.tags import ground_resolution

            if metres_per_px := ground_resolution(_spread(paths, 4 * IMAGES_TRIED)):
                return self.scales.on_ground(size_wh, metres_per_px)
        photos = prefetched(self._photo, _spread(paths, count), self.backend.streams)
        return self._by_trial(size_wh, [pixels for pixels in photos if pixels is not None])

    def _for_map(self, raster: Any) -> Scale:
        from mmfloat.geo.references import MapView

        scales, size_wh = self.scales, raster.size_wh
        if not (scales.fixed or scales.finest or max(size_wh) <= scales.img_scale * MAX_MAP_SHRINKING):
            return Scale(max(size_wh), "since a map is too large to show whole")
        if not scales.has_choice(size_wh):
            return scales.unseen(size_wh)
        if scales.object_metres:
            return scales.on_ground(size_wh, float(MapView(raster).pixel_metres.min()))
        coarsest = replace(scales, img_scale=max(scales.img_scale, max(size_wh) // MAX_MAP_SHRINKING))
        with suppress(ImageError):  # it is named when its turn comes
            return coarsest.by_trial(size_wh, self._trial(size_wh, [raster]))
        return scales.unseen(size_wh)

    @staticmethod
    def _photo(path: str) -> np.ndarray | None:
        with suppress(ImageError):  # it is named when its turn comes
            return read_image(path)
        return None

    @staticmethod
    def _video_frames(paths: Sequence[str], size_wh: tuple[int, int], count: int) -> list[np.ndarray]:
        if not paths:
            return []
        from mmfloat.media.video import sample_frames

        frames = (pixels for path in paths for pixels in sample_frames(path, count // len(paths)))
        return [pixels for pixels in frames if pixels.shape[1::-1] == size_wh]

    def _by_trial(self, size_wh: tuple[int, int], images: Sequence[np.ndarray]) -> Scale:
        return self.scales.by_trial(size_wh, self._trial(size_wh, images))

    def _trial(self, size_wh: tuple[int, int], images: Sequence[Any]) -> Callable[[int], Seen]:
        # One shape for all trials, mostly that of the whole image, since each shape must be compiled.
        side = self.scales.img_scale
        width, height = (round_up(max(each, side / 2)) for each in fitted_size(*size_wh, side))

        def search(canvas: np.ndarray) -> Detections:
            ((boxes, scores),) = self.backend([canvas], self.threshold)
            return nms.suppress(nms.candidates(boxes, scores, self.threshold), nms.SAME_OBJECT_IOU, MOST_OBJECTS)

        @cache
        def trial(long_side: int) -> Seen:
            count = WINDOWS_TRIED // max(len(images), 1)
            canvases = (each for pixels in images for each in _windows(pixels, long_side, (width, height), count))
            found = [Detections.empty(), *prefetched(search, canvases, self.backend.streams)]
            return Seen.of(Detections.joined(found), self.threshold)

        return trial
