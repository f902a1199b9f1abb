"""Training frames, decoded once at the training scale."""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import psutil
import torch
from filelock import FileLock

from mmfloat.datasets.labels import LabelledImage
from mmfloat.files import cache_folder, replacing
from mmfloat.media.images import read_image
from mmfloat.ops.placement import fitted_size, stretch_boxes
from mmfloat.threads import prefetched

# Of the memory or disk that is free at the start; the rest is for the network, and for the user.
MEMORY_SHARE, DISK_SHARE = 0.4, 0.5


def default_budget(local_processes: int) -> int:
    return int(psutil.virtual_memory().available * MEMORY_SHARE / local_processes)


class FrameCache:
    """Holds the frames in `budget` bytes of memory, or else in a mapped file that a machine's processes share.

    If the disk is too small as well, it holds those that fit in memory and decodes the others when asked.
    """

    def __init__(self, images: Sequence[LabelledImage], long_sides: Mapping[str, int] | int, budget: int) -> None:
        """`long_sides` are those that detection would resize the images to: by path, or one for all."""
        self.images, self.budget = images, budget
        sides = [long_sides if isinstance(long_sides, int) else long_sides[image.path] for image in images]
        self.sizes_wh = [
            fitted_size(image.width, image.height, round(side * image.source.scale))
            for image, side in zip(images, sides, strict=True)
        ]
        self.boxes = [
            stretch_boxes(image.boxes, (0, 0, image.width, image.height), (0, 0, *size))
            for image, size in zip(images, self.sizes_wh, strict=True)
        ]
        self._ends = np.cumsum([3 * width * height for width, height in self.sizes_wh], dtype=np.int64)
        self._pixels: list[Any] = []

    def __len__(self) -> int:
        return len(self.images)

    @property
    def is_complete(self) -> bool:
        return len(self._pixels) == len(self)

    def _decoded(self, threads: int) -> Iterator[np.ndarray]:
        return prefetched(self.pixels, range(len(self)), threads)

    def check(self, threads: int) -> None:
        """Decodes every frame, so that a damaged one stops the run before it starts."""
        for _ in self._decoded(threads):
            pass

    def fill(self, threads: int, wait_for_all: Callable[[], None] = lambda: None) -> str:
        """Returns where the frames are. Every process calls `wait_for_all` once."""
        fitting = int((self._ends <= self.budget).sum())
        mapped = self._map(threads) if fitting < len(self) else None
        wait_for_all()
        if mapped:
            # The mappings outlive the name, and the space is free again however the run ends.
            with suppress(OSError):
                os.unlink(mapped)
            return "in a mapped file"
        self._pixels = [pixels for index, pixels in enumerate(self._decoded(threads)) if index < fitting]
        return "in memory" if self.is_complete else f"in memory ({fitting} of {len(self)}) and decoded as needed"

    def move_to(self, device: torch.device) -> bool:
        """If all the frames fit there."""
        free = torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else psutil.virtual_memory().available
        if fits := self.is_complete and bool(self._ends[-1] <= free * MEMORY_SHARE):
            self._pixels = [torch.as_tensor(pixels, device=device) for pixels in self._pixels]
        return fits

    def _map(self, threads: int) -> str | None:
        identity = [(image.path, os.stat(image.path).st_mtime_ns) for image in self.images], self.sizes_wh
        path = cache_folder() / "frames" / hashlib.sha256(ascii(identity).encode()).hexdigest()[:32]
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(path.parent.with_suffix(".lock")):
                if not path.exists():
                    for left_by_a_killed_run in path.parent.iterdir():
                        left_by_a_killed_run.unlink()
                    if self._ends[-1] > shutil.disk_usage(path.parent).free * DISK_SHARE:
                        return None
                    with replacing(path) as scratch, scratch.open("wb") as file:
                        file.writelines(pixels.data for pixels in self._decoded(threads))
                # Nothing writes to it, but torch wants arrays that could be written.
                stored = np.asarray(np.memmap(path, np.uint8, "r+", shape=int(self._ends[-1])))
        except OSError:
            return None
        parts = np.split(stored, self._ends[:-1])
        self._pixels = [
            part.reshape(height, width, 3) for part, (width, height) in zip(parts, self.sizes_wh, strict=True)
        ]
        return str(path)

    def pixels(self, index: int) -> Any:
        """(H, W, 3) bytes: an array, or a tensor after `move_to`."""
        if index < len(self._pixels):
            return self._pixels[index]
        return read_image(self.images[index].path, self.sizes_wh[index])
