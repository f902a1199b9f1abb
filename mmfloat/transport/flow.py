"""The surface flow across the view, in pixels a second, fitted to the steps of objects."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.spatial import KDTree

# Along the frame's long side: the nodes of the table that is looked up, and the bumps that the flow is made of.
NODES, BUMPS = 33, 9
# As shares of the usual speed: how far the flow may slope across the view, and how high a bump may be.
SLOPE, BUMP = 0.7, 0.25
MIN_SCATTER = 0.04
NEIGHBOURS = 24


def _grid(size_wh: tuple[int, int], count: int) -> tuple[np.ndarray, float]:
    """Points that cover the frame, as (rows, columns, 2), and their spacing."""
    spacing = max(size_wh) / (count - 1)
    columns, rows = (np.arange(np.ceil(side / spacing - 1e-6) + 1) * spacing for side in size_wh)
    return np.stack(np.meshgrid(columns, rows), -1), spacing


def _features(xy: np.ndarray, size_wh: tuple[int, int]) -> np.ndarray:
    """Scaled so that each one's weight is about the usual speed."""
    middles, spacing = _grid(size_wh, BUMPS)
    across, down = (
        np.exp(-(((xy[:, axis, None] - line) / spacing) ** 2))
        for axis, line in enumerate((middles[0, :, 0], middles[:, 0, 1]))
    )
    bumps = (across[:, None] * down[..., None]).reshape(len(xy), -1)
    centred = 2 * xy / size_wh - 1
    return np.hstack([np.full((len(xy), 1), 3.0), SLOPE * centred, BUMP * centred**2, BUMP * bumps])


@dataclass(frozen=True, eq=False)
class Flow:
    table: np.ndarray  # (rows, columns, 3): the velocity, and how far an object's may differ along each axis
    spacing: float
    speed: float  # the median

    @classmethod
    def fit(cls, xy: np.ndarray, velocities: np.ndarray, size_wh: tuple[int, int]) -> Self:
        """A smooth field by Bayesian regression, in which steps count less the further they are from it."""
        speed = max(float(np.median(np.hypot(*velocities.T))), 1.0)
        features, prior = _features(xy, size_wh), speed**-2
        fitted = np.median(velocities, axis=0)
        for _ in range(6):
            misfits = np.hypot(*(velocities - fitted).T)
            scatter = max(float(np.median(misfits)), MIN_SCATTER * speed)
            # An object's steps share its own pace, so several weigh as much as one that is independent.
            weighted = features.T * (1 + (misfits / (2 * scatter)) ** 2) ** -2 / (3 * scatter**2)
            covariance = np.linalg.inv(weighted @ features + prior * np.eye(features.shape[1]))
            weights = covariance @ (weighted @ velocities)
            fitted = features @ weights

        nodes, spacing = _grid(size_wh, NODES)
        at_nodes = _features(nodes.reshape(-1, 2), size_wh)
        nearest = KDTree(xy).query(nodes.reshape(-1, 2), range(1, min(NEIGHBOURS, len(xy)) + 1))[1]
        misfits, means = np.hypot(*(velocities - fitted).T), at_nodes @ weights
        variances = np.median(misfits[nearest], axis=1) ** 2 + (MIN_SCATTER * np.hypot(*means.T)) ** 2
        variances += ((at_nodes @ covariance) * at_nodes).sum(1)
        return cls(np.column_stack([means, np.sqrt(variances)]).reshape(*nodes.shape[:2], 3), spacing, speed)

    def at(self, xy: np.ndarray) -> np.ndarray:
        """Rows as in the table. Outside the frame, those at its edge."""
        place = (xy / self.spacing).clip(0, np.subtract(self.table.shape[1::-1], 1.001))
        (x, y), (right, down) = place.astype(int).T, (place % 1).T[..., None]
        upper = self.table[y, x] * (1 - right) + self.table[y, x + 1] * right
        lower = self.table[y + 1, x] * (1 - right) + self.table[y + 1, x + 1] * right
        return upper * (1 - down) + lower * down

    def carry(self, xy: np.ndarray, velocities: np.ndarray, seconds: float) -> tuple[np.ndarray, np.ndarray]:
        """Where objects will be, and their velocities there. One that goes with the flow turns as the flow does."""
        here = self.at(xy)
        misfits = ((velocities - here[:, :2]) ** 2).sum(1) / ((here[:, :2] ** 2).sum(1) + 1)
        follows = np.exp(-((misfits / 0.4) ** 2))[:, None]
        parts = int(np.clip(np.ceil(abs(seconds) * self.speed / (2 * self.spacing)), 1, 8))
        for _ in range(parts):
            ahead = self.at(xy + velocities * seconds / parts)
            change = follows * (ahead - here)[:, :2]
            xy, velocities, here = xy + (velocities + change / 2) * seconds / parts, velocities + change, ahead
        return xy, velocities
