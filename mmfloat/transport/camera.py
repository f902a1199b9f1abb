"""Noticing that a camera has moved, from small grey copies of its frames."""

import numpy as np

from mmfloat.media.images import resized
from mmfloat.upstream.opencv import import_opencv

WIDTH = 256
# In pixels of the copy.
MIN_SHIFT = 3
# In grey levels. Fainter patterns than this are the codec's.
NOISE = 0.5
# Of the phase correlation: a peak that shows the same scene, and the share of it that a still scene keeps in place.
CLEAR_PEAK, STILL_SHARE = 0.08, 0.4


class MotionCheck:
    def __init__(self) -> None:
        self._reference: np.ndarray | None = None

    def has_moved(self, pixels: np.ndarray, boxes: np.ndarray) -> bool:
        """Whether the scene has shifted, apart from the litter in `boxes` and water that flows between still banks."""
        step, height = max(pixels.shape[1] // (2 * WIDTH), 1), max(round(WIDTH * pixels.shape[0] / pixels.shape[1]), 8)
        grey = resized(np.ascontiguousarray(pixels[::step, ::step, 1]), (WIDTH, height))
        litter = np.zeros_like(grey)
        for x1, y1, x2, y2 in (boxes * WIDTH / pixels.shape[1] + (-2, -2, 3, 3)).clip(min=0).astype(int).tolist():
            litter[y1:y2, x1:x2] = 1
        grey = import_opencv().inpaint(grey, litter, 2, import_opencv().INPAINT_NS).astype(np.float32)
        spectrum = np.fft.rfft2((grey - grey.mean()) * np.outer(*(np.hanning(side) ** 0.25 for side in grey.shape)))
        reference, self._reference = self._reference, spectrum / (np.abs(spectrum) + NOISE * np.sqrt(grey.size))
        if reference is None or reference.shape != spectrum.shape:
            return False
        matches = np.fft.fftshift(np.fft.irfft2(self._reference * reference.conj(), grey.shape))
        # A shift between whole pixels spreads its peak over four.
        matches = import_opencv().boxFilter(matches, -1, (2, 2), normalize=False)
        y, x = height // 2, WIDTH // 2
        in_place = matches[y - MIN_SHIFT : y + MIN_SHIFT + 1, x - MIN_SHIFT : x + MIN_SHIFT + 1].max()
        if in_place > max(CLEAR_PEAK, STILL_SHARE * matches.max()):
            self._reference = reference  # so that slow creep adds up
            return False
        return bool(matches.max() > 2 * CLEAR_PEAK)
