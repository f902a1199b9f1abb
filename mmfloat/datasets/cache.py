"""Training frames, decoded once at the training scale."""

from collections.abc import Sequence

import numpy as np
import psutil

from mmfloat.datasets.images import read_image
from mmfloat.datasets.labels import LabelledImage
from mmfloat.datasets.prefetch import prefetched
from mmfloat.ops.placement import Placement, fitted_size

# Of the memory that is free at the start; the rest is for the network.
MEMORY_SHARE = 0.4


def default_budget(local_processes: int) -> int:
    return int(psutil.virtual_memory().available * MEMORY_SHARE / local_processes)


class FrameCache:
    """Holds the frames that fit in `budget` bytes, and decodes the others when asked."""

    def __init__(self, images: Sequence[LabelledImage], img_scale: int, budget: int) -> None:
        self.images = images
        self.sizes_wh = [fitted_size(image.width, image.height, img_scale) for image in images]
        self.boxes = [
            Placement((0, 0, image.width, image.height), (0, 0, *size)).to_canvas(image.boxes)
            for image, size in zip(images, self.sizes_wh, strict=True)
        ]
        self.capacity = int((np.cumsum([3 * width * height for width, height in self.sizes_wh]) <= budget).sum())
        self._pixels: list[np.ndarray] = []

    def __len__(self) -> int:
        return len(self.images)

    def fill(self, threads: int) -> None:
        """Also decodes the frames that do not fit, so that a damaged one stops the run before it starts."""
        for index, pixels in enumerate(prefetched(self.pixels, range(len(self)), threads)):
            if len(self._pixels) == index < self.capacity:
                self._pixels.append(pixels)

    def pixels(self, index: int) -> np.ndarray:
        if index < len(self._pixels):
            return self._pixels[index]
        return read_image(self.images[index].path, self.sizes_wh[index])
