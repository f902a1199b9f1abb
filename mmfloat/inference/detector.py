"""The detector that Python programs call."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from mmfloat.errors import UserError
from mmfloat.inference.backends.choice import open_model
from mmfloat.inference.model_info import model_path
from mmfloat.inference.pipeline import Pipeline
from mmfloat.media.frames import Frame
from mmfloat.media.images import ImageError, pixels_of
from mmfloat.media.sources import find_sources, frames_of
from mmfloat.ops.detections import Detections
from mmfloat.ops.postprocessing import Postprocessing
from mmfloat.threads import available_threads

# For a model that was never validated.
FALLBACK_THRESHOLD = 0.25
MAX_DETECTIONS = 100_000
MAX_TILE_SCALE = 4


class Detector:
    """`Detector(model)(image)` gives `boxes` in the upright image's pixels, `scores`, and `labels` into `classes`.

    `model` is a model file, a checkpoint, an export or 'fast'; by default, the shipped one. The score threshold and
    the tiling are the model's own unless given.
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
        threads: int | None = None,
        max_detections: int = MAX_DETECTIONS,
    ) -> None:
        if score_threshold is not None and not 0 <= score_threshold <= 1:
            raise UserError(f"The score threshold must be from 0 to 1, not {score_threshold}.")
        if tile_scale is not None and not 0 < tile_scale <= MAX_TILE_SCALE:
            raise UserError(f"The tile scale must be above 0 and at most {MAX_TILE_SCALE}, not {tile_scale}.")
        if tile is False and tile_scale is not None:
            raise UserError("A tile scale has no effect with tiling off. Give only one of them.")
        self.path, threads = model_path(model), threads or available_threads()
        runtime, self.info = open_model(self.path, backend, precision, threads)
        self.classes = self.info.classes

        postprocessing = Postprocessing.from_test_cfg(self.info.architecture["test_cfg"])
        if score_threshold is None:
            score_threshold = FALLBACK_THRESHOLD if self.info.score_threshold is None else self.info.score_threshold
        # Below the score that validation stops at, nearly every cell would count.
        self.score_threshold = max(score_threshold, postprocessing.score_thr)
        postprocessing = replace(postprocessing, score_thr=self.score_threshold, max_per_img=max_detections)
        self.pipeline = Pipeline(
            runtime, self.info.img_scale, self.info.tiling(tile, tile_scale), postprocessing, threads
        )

    def __call__(self, image: Any) -> Detections:
        """`image` is a photo's path, a PIL image, or an RGB array or tensor."""
        if isinstance(image, str | os.PathLike):
            frame = Frame(os.fspath(image), os.fspath(image))
        else:
            frame = Frame("The image", pixels=pixels_of(image))
        (frame,) = self.pipeline.run([frame])
        if frame.error:
            raise ImageError(frame.name, frame.error)
        return frame.detections

    def stream(self, *sources: str | os.PathLike, every: int = 1) -> Iterator[Frame]:
        """Every photo and video frame of files, folders and globs, each with its `detections` or an `error`."""
        if every < 1:
            raise UserError(f"'every' must be at least 1, not {every}.")
        return self.pipeline.run(frames_of(find_sources(sources), every))

    def describe(self) -> str:
        return f"{self.pipeline.backend.name} in {self.pipeline.backend.precision}"
