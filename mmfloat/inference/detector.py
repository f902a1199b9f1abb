"""The detector that Python programs call."""

import copy
import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Self

from mmfloat.errors import UserError
from mmfloat.inference.backends.choice import open_model
from mmfloat.inference.model_info import FAST, SHIPPED_MODEL, model_path
from mmfloat.inference.pipeline import Pipeline, with_size
from mmfloat.media.frames import Frame
from mmfloat.media.images import ImageError, pixels_of
from mmfloat.media.kinds import Kind, kind_of
from mmfloat.media.sources import Source, find_sources
from mmfloat.ops.detections import Detections
from mmfloat.ops.postprocessing import MAX_DETECTIONS
from mmfloat.threads import available_threads

MAX_TILE_SCALE = 4


class Detector:
    """`Detector(model)(image)` gives `boxes` in the upright image's pixels, `scores`, and `labels` into `classes`.

    `model` is a model file, a checkpoint, an export or 'fast'; by default, the shipped one. The score threshold and
    the scale are the model's own unless given.
    """

    def __init__(
        self,
        model: str | os.PathLike | None = None,
        *,
        score_threshold: float | None = None,
        tile: bool | None = None,
        tile_scale: float | None = None,
        backend: str = "auto",
        precision: str = "auto",
        device: str = "auto",
        threads: int | None = None,
        max_detections: int = MAX_DETECTIONS,
    ) -> None:
        if score_threshold is not None and not 0 <= score_threshold <= 1:
            raise UserError(f"The score threshold must be from 0 to 1, not {score_threshold}.")
        if tile_scale is not None and not 0 < tile_scale <= MAX_TILE_SCALE:
            raise UserError(f"The tile scale must be above 0 and at most {MAX_TILE_SCALE}, not {tile_scale}.")
        if max_detections < 1:
            raise UserError(f"max_detections must be at least 1, not {max_detections}.")
        if tile is False and tile_scale is not None:
            raise UserError("A tile scale has no effect with tiling off. Give only one of them.")
        self.path, threads = model_path(model), threads or available_threads()
        runtime, self.info = open_model(self.path, backend, precision, threads, device)
        self.classes, self._opening = self.info.classes, (threads, device)

        scoring = Pipeline.for_scoring(runtime, self.info)
        # As validation runs it: down to the lowest scores, and with several classes for a box.
        scales = replace(self.info.scales(tile, tile_scale), halves=str(model) == FAST)
        self.scoring = replace(scoring, scales=scales, threads=threads)
        wanted = self.info.threshold if score_threshold is None else score_threshold
        # Below the score that validation stops at, nearly every cell would count.
        self.score_threshold = max(wanted, scoring.postprocessing.score_thr)
        postprocessing = replace(
            scoring.postprocessing,
            score_thr=self.score_threshold,
            max_per_img=max_detections,
            limit=max_detections,
            one_per_object=True,
        )
        self.pipeline = replace(self.scoring, postprocessing=postprocessing)
        self._arrays = self.pipeline.chooser()  # which are one source

    def __call__(self, image: Any) -> Detections:
        """`image` is a photo's or a map's path, a PIL image, or an RGB array or tensor."""
        if isinstance(image, str | os.PathLike):
            path = os.fspath(image)
            kind = Kind.MAP if kind_of(path) is Kind.MAP else Kind.PHOTO
            (frame,) = self.search([Source(path, path, kind, path)])
        else:
            (frame,) = self.pipeline.search(
                [(self._arrays, iter([with_size(Frame("The image", pixels=pixels_of(image)))]))]
            )
        if frame.error:
            raise ImageError(frame.name, frame.error)
        return frame.detections

    def stream(self, *sources: str | os.PathLike, every: int = 1) -> Iterator[Frame]:
        """Every photo and video frame of files, folders and globs, each with its `detections` or an `error`."""
        return self.search(find_sources(sources), every)

    def search(self, sources: Sequence[Source], every: int = 1) -> Iterator[Frame]:
        if every < 1:
            raise UserError(f"'every' must be at least 1, not {every}.")
        return self.pipeline.search(self.pipeline.by_source(sources, every))

    def down_to(self, score: float) -> Self:
        """A copy that also gives weaker detections."""
        other = copy.copy(self)
        lowest = max(score, self.scoring.postprocessing.score_thr)
        other.pipeline = replace(self.pipeline, postprocessing=replace(self.pipeline.postprocessing, score_thr=lowest))
        return other

    @property
    def runtime(self) -> list[str]:
        return [self.pipeline.backend.name, self.pipeline.backend.precision]

    def on(self, runtime: Sequence[str]) -> Self:
        """On that back end and in that precision, since each rounds in its own way."""
        if list(runtime) == self.runtime:
            return self
        other, backend = copy.copy(self), open_model(self.path, runtime[0], runtime[1], *self._opening)[0]
        other.pipeline, other.scoring = (replace(each, backend=backend) for each in (self.pipeline, self.scoring))
        return other

    def job(self) -> dict[str, Any]:
        """What decides its results, under the names that a user knows."""
        return {
            "model": hashlib.sha256(self.path.read_bytes()).hexdigest(),
            "score threshold": self.score_threshold,
            "tiling": [self.pipeline.scales.fixed, self.pipeline.scales.finest, self.pipeline.scales.halves],
        }

    def record(self) -> dict[str, Any]:
        """What a reader of its detections should know about it."""
        return {
            "model": self.path.name,
            "is_shipped": self.path == SHIPPED_MODEL,
            "score_threshold": self.score_threshold,
            "classes": self.classes,
        }

    def describe(self) -> str:
        return " in ".join(self.runtime)
