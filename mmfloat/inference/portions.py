"""Detection's files in portions. A portion's results depend on no other's, so any rank can search it at any time."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from mmfloat.inference.pipeline import Pipeline, with_size
from mmfloat.inference.progress import Part, frame_from, frame_record
from mmfloat.inference.scale_choice import ScaleChooser
from mmfloat.media.frames import Frame
from mmfloat.media.kinds import Kind
from mmfloat.media.sources import Source, frames_of
from mmfloat.ops.scales import NOTHING_SEEN

# A source's photos make about so many portions, of up to so many photos. A video or a map is one by itself.
PORTIONS, MOST_PHOTOS = 16, 256


@dataclass
class Portions:
    pipeline: Pipeline
    sources: Sequence[Source]
    every: int

    def __post_init__(self) -> None:
        self._chooser = cache(self._new_chooser)
        self._by_name = {source.name: source for source in self.sources}

    def _new_chooser(self, origin: str) -> ScaleChooser:
        return self.pipeline.chooser_for([source for source in self.sources if source.origin == origin])

    def plan(self) -> list[int]:
        """Where each portion starts among the sources, and where the last ends."""
        edges = [0]
        for origin, members in itertools.groupby(self.sources, lambda source: source.origin):
            files = list(members)
            size = min(len(files) // PORTIONS + 1, MOST_PHOTOS)
            # While the scale is open, the first objects to appear settle it for the rest of their portion.
            for frame in map(with_size, frames_of([each for each in files if each.kind is Kind.PHOTO][:1])):
                scale = self._chooser(origin).fork()(frame).scale
                size = MOST_PHOTOS if not scale or scale.reason == NOTHING_SEEN else size
            for is_alone, alike in itertools.groupby(files, lambda source: source.kind in (Kind.VIDEO, Kind.MAP)):
                end, step = edges[-1] + len(list(alike)), 1 if is_alone else size
                edges += [*range(edges[-1] + step, end, step), end]
        return edges

    def search(
        self, edges: Sequence[int], parts: Iterable[Part], then: Callable[[Iterator[Frame]], Iterator[Frame]]
    ) -> Iterator[tuple[int, Frame]]:
        """A frame is kept once it has also been through `then`."""
        begun: deque[Part] = deque()
        owners: deque[Part] = deque()

        def frames_in(part: Part, files: Sequence[Source]) -> Iterator[Frame]:
            for frame in frames_of(files, self.every):
                owners.append(part)
                yield with_size(frame)

        def portions() -> Iterator[tuple[ScaleChooser, Iterator[Frame]]]:
            for part in parts:
                files = self.sources[edges[part.number] : edges[part.number + 1]]
                chooser, kept = self._chooser(files[0].origin).fork(), part.start(keep=files[0].kind is not Kind.VIDEO)
                done = {chooser.restored(frame_from(record)).name for record in kept}
                begun.append(part)
                yield chooser, frames_in(part, [source for source in files if source.name not in done])

        for frame in then(self.pipeline.search(portions())):
            part = owners.popleft()
            while begun[0] is not part:
                begun.popleft().close()
            part.add(frame_record(frame))
            yield part.number, frame
        while begun:
            begun.popleft().close()

    def kept_frame(self, first_source: int, record: list) -> Frame:
        """Without the pixels of a video's frame."""
        frame, source = frame_from(record), self.sources[first_source]
        if source.kind is Kind.MAP and not frame.error:
            frame.raster = next(frames_of([source])).raster
        frame.path = (source if source.kind is Kind.VIDEO else self._by_name[frame.name]).path
        return frame
