"""Cutting a picture into parts that a person can search at a glance."""

import numpy as np

from mmfloat.ops.boxes import centres

# A tile's side: in the usual object's sizes, and its limits in pixels.
OBJECTS_ACROSS, MIN_SIDE, MAX_SIDE, USUAL_SIDE = 12, 256, 1024, 512


def tile_side(boxes: np.ndarray) -> float:
    if not len(boxes):
        return USUAL_SIDE
    return float(np.clip(OBJECTS_ACROSS * np.median((boxes[:, 2:] - boxes[:, :2]).max(1)), MIN_SIDE, MAX_SIDE))


def tiles_of(size_wh: tuple[int, int], side: float) -> np.ndarray:
    """Rectangles that cover the picture once, row by row."""
    xs, ys = (np.linspace(0, length, max(round(length / side), 1) + 1).round() for length in size_wh)
    return np.stack([*np.meshgrid(xs[:-1], ys[:-1]), *np.meshgrid(xs[1:], ys[1:])], -1).reshape(-1, 4)


def are_in(boxes: np.ndarray, area: np.ndarray | list[float]) -> np.ndarray:
    """An object belongs where its middle lies, so that none is in two tiles."""
    middles = centres(boxes)
    return np.asarray(((middles >= area[:2]) & (middles < area[2:])).all(-1))


def sums_in(tiles: np.ndarray, boxes: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """For each tile of a grid that goes row by row, of the boxes that are in it."""
    xs, ys = (np.unique(tiles[:, axis]) for axis in (0, 1))
    columns, rows = (
        (edges.searchsorted(at, "right") - 1).clip(0) for edges, at in zip((xs, ys), centres(boxes).T, strict=True)
    )
    return np.bincount(rows * len(xs) + columns, weights, len(tiles)).astype(float)
