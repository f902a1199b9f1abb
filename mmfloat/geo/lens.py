"""How a real lens differs from a pinhole, in the model of Brown and Conrady."""

from dataclasses import dataclass

import numpy as np

# Enough for the corners of a wide lens, where each round gains least.
ROUNDS = 40


@dataclass(frozen=True)
class Lens:
    """Points are (N, 2): right and down from the middle of the upright photo, in focal lengths."""

    radial: tuple[float, float, float]  # k1, k2, k3
    tangential: tuple[float, float] = (0, 0)  # p1, p2
    centre: tuple[float, float] = (0, 0)  # of the optics, in the stored photo
    aspect: float = 1.0  # the vertical focal length over the horizontal
    turn: int = 0  # degrees clockwise, from the stored photo to the upright one

    def _turned(self, points: np.ndarray, sign: int) -> np.ndarray:
        cos, sin = np.cos(np.radians(self.turn)), sign * np.sin(np.radians(self.turn))
        return points @ [[cos, sin], [-sin, cos]]

    def _stretch_and_shift(self, ideal: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        (k1, k2, k3), (p1, p2), (x, y), r2 = self.radial, self.tangential, ideal.T, (ideal**2).sum(1)
        shift = 2 * p1 * x * y + p2 * (r2 + 2 * x * x), p1 * (r2 + 2 * y * y) + 2 * p2 * x * y
        return (1 + r2 * (k1 + r2 * (k2 + r2 * k3)))[:, None], np.column_stack(shift)

    def distorted(self, points: np.ndarray) -> np.ndarray:
        stretch, shift = self._stretch_and_shift(ideal := self._turned(points, -1))
        return self._turned((ideal * stretch + shift) * (1, self.aspect) + self.centre, 1)

    def undistorted(self, points: np.ndarray) -> np.ndarray:
        ideal = seen = (self._turned(points, -1) - self.centre) / (1, self.aspect)
        for _ in range(ROUNDS):
            stretch, shift = self._stretch_and_shift(ideal)
            # Some calibrations fold back just inside the corners, where there is no exact answer.
            ideal = (seen - shift) / stretch.clip(0.65, 1.5)
        return self._turned(ideal, 1)
