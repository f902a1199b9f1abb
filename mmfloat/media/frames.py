"""One picture on its way through a detector."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from mmfloat.ops.detections import Detections
from mmfloat.ops.scales import Scale

if TYPE_CHECKING:
    from mmfloat.media.rasters import Raster


@dataclass(eq=False)
class Frame:
    """A photo, a map or a frame of a video, and then what was found in it."""

    name: str
    path: str | None = None  # of the photo or the video
    pixels: np.ndarray | None = None  # upright RGB; a photo's are read when needed
    seconds: float | None = None  # into its video
    size_wh: tuple[int, int] | None = None
    scale: Scale | None = None
    raster: "Raster | None" = None  # where a map's pixels are read from
    tiles: int = 0
    detections: Detections = field(default_factory=Detections.empty)
    error: str | None = None  # why it could not be searched
