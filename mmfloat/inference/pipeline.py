"""Images through a back end, with decoding, the network and NMS overlapping, in bounded memory."""

import itertools
import math
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from mmfloat.datasets.labels import LabelledImage
from mmfloat.errors import UserError
from mmfloat.inference.backends import Backend
from mmfloat.inference.model_info import FALLBACK_THRESHOLD, ModelInfo
from mmfloat.inference.scale_choice import ScaleChooser
from mmfloat.media.frames import Frame
from mmfloat.media.images import ImageError, read_header, read_image, resized
from mmfloat.media.kinds import Kind
from mmfloat.media.sources import Source, frames_of
from mmfloat.ops.boxes import centres
from mmfloat.ops.detections import Detections
from mmfloat.ops.placement import fitted_size
from mmfloat.ops.postprocessing import Postprocessing
from mmfloat.ops.scales import Scales
from mmfloat.ops.views import Views
from mmfloat.threads import available_threads, prefetched

# Of frames that wait for the network. Without this, many threads and huge images would exhaust the memory.
PIXELS_AHEAD = 200_000_000


@dataclass(frozen=True)
class _Job:
    frame: Frame
    views: Views | None = None
    scaled_pixels: np.ndarray | None = None
    index: int = 0

    def canvas(self) -> tuple[np.ndarray, np.ndarray | None] | None:
        """With the mask of a map's view. None where there is nothing to search."""
        views, raster = self.views, self.frame.raster
        if views is None or self.frame.error:
            return None
        if raster is None:
            assert self.scaled_pixels is not None
            return views.canvas(self.scaled_pixels, self.index), None
        x1, y1, x2, y2 = source = views.placements[self.index].source
        left, top, right, bottom = views.scaling.to_image(np.array(source)).round().astype(int).tolist()
        try:
            part, mask = raster.read((left, top, right, bottom), (x2 - x1, y2 - y1))
        except ImageError as error:
            self.frame.error = error.cause
            return None
        return (views.on_canvas(part), mask) if mask.any() else None


def _map_aspect(frame: Frame) -> float | None:
    if frame.raster is None:
        return None
    from mmfloat.geo.references import MapView

    across, down = MapView(frame.raster).pixel_metres.tolist()
    return 1.0 if math.isclose(across, down, rel_tol=0.05) else across / down


def _on_data(found: Detections, mask: np.ndarray, corner_xy: Sequence[int]) -> Detections:
    x, y = (centres(found.boxes) - corner_xy).clip(0, np.subtract(mask.shape[::-1], 1)).astype(int).T
    return found[mask[y, x] > 0]


def with_size(frame: Frame) -> Frame:
    try:
        if frame.pixels is not None:
            frame.size_wh = frame.pixels.shape[1], frame.pixels.shape[0]
        elif not (frame.error or frame.size_wh):
            frame.size_wh = read_header(str(frame.path)).upright_wh
    except ImageError as error:
        frame.error = error.cause
    return frame


@dataclass(frozen=True)
class Pipeline:
    backend: Backend
    scales: Scales
    postprocessing: Postprocessing
    own_threshold: float = FALLBACK_THRESHOLD
    threads: int = field(default_factory=available_threads)

    @classmethod
    def for_scoring(cls, backend: Backend, info: ModelInfo) -> Self:
        postprocessing = Postprocessing.from_test_cfg(info.architecture["test_cfg"])
        return cls(backend, info.scales(), postprocessing, info.threshold)

    def chooser(self, photos: Sequence[str] = (), videos: Sequence[str] = ()) -> ScaleChooser:
        return ScaleChooser(self.backend, self.scales, self.own_threshold, photos, videos)

    def chooser_for(self, files: Sequence[Source]) -> ScaleChooser:
        return self.chooser(*([each.path for each in files if each.kind is kind] for kind in (Kind.PHOTO, Kind.VIDEO)))

    def by_source(self, sources: Iterable[Source], every: int = 1) -> Iterator[tuple[ScaleChooser, Iterator[Frame]]]:
        for _, members in itertools.groupby(sources, lambda source: source.origin):
            files = list(members)
            yield self.chooser_for(files), map(with_size, frames_of(files, every))

    def by_set(self, images: Sequence[LabelledImage]) -> Iterator[tuple[ScaleChooser, Iterator[Frame]]]:
        """In the pixels of the labels. Each set of a mixture is a source."""
        for _, members in itertools.groupby(images, lambda image: image.source.name):
            frames = [Frame(image.path, image.path, size_wh=(image.width, image.height)) for image in members]
            yield self.chooser([frame.name for frame in frames]), iter(frames)

    def search(self, sources: Iterable[tuple[ScaleChooser, Iterator[Frame]]]) -> Iterator[Frame]:
        """As `run`, at the scales that each source's chooser finds."""
        choosers: deque[ScaleChooser] = deque()

        def scaled() -> Iterator[Frame]:
            for chooser, frames in sources:
                for frame in frames:
                    choosers.append(chooser)
                    yield chooser(frame)

        for frame in self.run(scaled()):
            scale, before = choosers.popleft().reconsidered(frame), self._long_side(frame)
            frame.scale = scale
            yield from self.run([frame]) if self._long_side(frame) != before else [frame]

    def _long_side(self, frame: Frame) -> int:
        return (frame.scale or self.scales.unseen(frame.size_wh or (1, 1))).long_side

    def _load(self, frame: Frame) -> float:
        size_wh = frame.size_wh or (1, 1)
        return max(math.prod(size_wh), math.prod(fitted_size(*size_wh, self._long_side(frame)))) / PIXELS_AHEAD

    def _jobs(self, frame: Frame) -> list[_Job]:
        if frame.error or frame.size_wh is None:
            return [_Job(frame)]
        try:
            views = Views.plan(frame.size_wh, self._long_side(frame), self.scales.img_scale, _map_aspect(frame))
            if frame.raster:
                pixels = None
            elif frame.pixels is None:
                pixels = read_image(str(frame.path), views.scaled_wh)
            else:
                pixels = resized(frame.pixels, views.scaled_wh)
        except UserError as error:
            frame.error = getattr(error, "cause", str(error))
            return [_Job(frame)]
        frame.tiles = len(views)
        return [_Job(frame, views, pixels, index) for index in range(len(views))]

    def _batches(self, jobs: Iterable[_Job]) -> Iterator[list[_Job]]:
        for _, alike in itertools.groupby(jobs, lambda job: job.views and job.views.canvas_wh):
            while batch := list(itertools.islice(alike, self.backend.batch_size)):
                yield batch

    def _search(self, batch: list[_Job], alone: bool) -> list[tuple[_Job, Detections]]:
        found = [Detections.empty() for _ in batch]
        ready = [(row, job.views, *shown) for row, job in enumerate(batch) if job.views and (shown := job.canvas())]
        floor = min((self.postprocessing.floor(views) for _, views, _, _ in ready), default=0)
        outputs = self.backend([canvas for _, _, canvas, _ in ready], floor, alone) if ready else []
        for (row, views, _, mask), output in zip(ready, outputs, strict=True):
            found[row] = self.postprocessing.in_view(*output, views, batch[row].index)
            if mask is not None:
                found[row] = _on_data(found[row], mask, views.placements[batch[row].index].source[:2])
        return list(zip(batch, found, strict=True))

    def run(self, frames: Iterable[Frame]) -> Iterator[Frame]:
        """The same frames in the same order, each with its `detections` or an `error`."""
        frames = map(with_size, frames)
        first = list(itertools.islice(frames, 2))
        decoded = prefetched(self._jobs, itertools.chain(first, frames), self.threads if first[1:] else 0, self._load)
        batches = self._batches(itertools.chain.from_iterable(decoded))
        start = list(itertools.islice(batches, 2))
        alone = len(start) < 2
        searched = prefetched(
            lambda batch: self._search(batch, alone),
            itertools.chain(start, batches),
            0 if alone else self.backend.streams,
        )
        per_view = []
        for job, found in itertools.chain.from_iterable(searched):
            per_view.append(found)
            if job.views and len(per_view) < len(job.views):
                continue
            if job.views and not job.frame.error:
                job.frame.detections = self.postprocessing.in_image(per_view, job.views)
            per_view = []
            yield job.frame

    def on_labelled(self, images: Sequence[LabelledImage]) -> Iterator[Frame]:
        """An image that cannot be read is an error, since it would change a score."""
        for frame in self.search(self.by_set(images)):
            if frame.error:
                raise ImageError(frame.name, frame.error)
            yield frame
