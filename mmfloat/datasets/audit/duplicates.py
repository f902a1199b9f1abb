"""Finding copies among images, mirrored and turned ones too, in time that grows with their number, not its square."""

import os
from collections.abc import Sequence
from functools import cache

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mmfloat.datasets.labels import Problem
from mmfloat.media.images import ImageError, read_image
from mmfloat.threads import prefetched
from mmfloat.upstream.opencv import import_opencv

SIDE, FINE_SIDE = 32, 128
# Recompressed, resized, brightened or slightly shifted copies score about this or more. Of the pairs of frames
# from Jakarta's fixed cameras, 0.03 % do, but all do where the water is calm.
MIN_CORRELATION = 0.97
# The same for the part of a signature that turning and mirroring leave as it is.
MIN_SYMMETRIC_CORRELATION = 0.85
# In grey levels: how far a copy's pixel may lie outside the range of the other's pixels around it.
# To that comes a share of that range.
MAX_STRAY_LEVELS, STRAY_SHARE = 12, 1.0
# Up to this many images, all pairs are compared. Beyond it, those that share a block in any of ORDERINGS.
BLOCK = 1024
ORDERINGS = 10
# Each image is compared closely with so many of those that are most like it.
NEAREST = 8
_CHUNK = 64


def _grey(path: str, side: int) -> np.ndarray:
    cv2 = import_opencv()
    grey = cv2.cvtColor(read_image(path, (2 * side, 2 * side)), cv2.COLOR_RGB2GRAY).astype(np.float32)
    return cv2.resize(grey, (side, side), interpolation=cv2.INTER_AREA)


def _turned(squares: np.ndarray, way: int) -> np.ndarray:
    """In one of the eight ways that there are to turn and mirror the last two axes."""
    return np.rot90(squares.swapaxes(-1, -2) if way > 3 else squares, way, (-2, -1))


def _signature(path: str) -> np.ndarray:
    """A thumbnail's detail, of length 1. Its smooth part is left out, since that is the same water in every frame."""
    grey = _grey(path, SIDE)
    detail = (grey - import_opencv().GaussianBlur(grey, (0, 0), 1.5)).ravel()
    length = np.linalg.norm(detail)
    # A flat image has only rounding errors for detail.
    return detail / length if length > 0.1 else np.zeros_like(detail)


def signatures(paths: Sequence[str]) -> tuple[np.ndarray, list[Problem]]:
    """Decodes every image, so it also finds the damaged ones, whose signatures match nothing."""
    table = np.zeros((len(paths), SIDE * SIDE), np.float16)

    def fill(start: int) -> list[Problem]:
        problems = []
        for index in range(start, min(start + _CHUNK, len(paths))):
            try:
                table[index] = _signature(paths[index])
            except ImageError as error:
                problems.append(Problem("error", "unreadable_image", paths[index], error.cause))
        return problems

    chunks = prefetched(fill, range(0, len(paths), _CHUNK), min(os.cpu_count() or 1, 8))
    return table, [problem for problems in chunks for problem in problems]


def merge_groups(*groupings: np.ndarray) -> np.ndarray:
    """Numbers items so that two share a number if any chain of the groupings joins them."""
    count = len(groupings[0])
    firsts = [np.unique(grouping, return_index=True, return_inverse=True)[1:] for grouping in groupings]
    ends = np.tile(np.arange(count), len(firsts)), np.concatenate([first[group] for first, group in firsts])
    return connected_components(coo_array((np.ones(len(ends[0]), bool), ends), (count, count)), directed=False)[1]


def _blocks(keys: np.ndarray, rows: np.ndarray, depth: int = 0) -> list[np.ndarray]:
    """Halves `rows` at the median of one random projection after another."""
    if len(rows) <= BLOCK:
        return [rows]
    halves = np.array_split(rows[np.argsort(keys[rows, depth], kind="stable")], 2)
    return [block for half in halves for block in _blocks(keys, half, depth + 1)]


def _symmetric_parts(table: np.ndarray) -> np.ndarray:
    """Of length 1, and the same for all eight ways."""
    half = SIDE // 2
    squares = table.reshape(-1, SIDE, SIDE).astype(np.float32)
    corner = sum(_turned(squares, way)[:, :half, :half] for way in range(8))
    parts = np.asarray(corner)[:, *np.triu_indices(half)]
    return parts / np.linalg.norm(parts, axis=1, keepdims=True).clip(min=1e-6)


def _likely_pairs(table: np.ndarray) -> np.ndarray:
    """(N, 2) rows of the table."""
    count, rng = len(table), np.random.default_rng(0)
    parts = np.vstack([_symmetric_parts(table[start : start + BLOCK]) for start in range(0, count, BLOCK)])
    orderings = ORDERINGS if count > BLOCK else 1
    keys = parts @ rng.standard_normal((parts.shape[1], orderings * count.bit_length()), np.float32)
    found = []
    for ordering in np.hsplit(keys, orderings):
        for rows in _blocks(ordering, np.arange(count)):
            likeness = parts[rows] @ parts[rows].T
            np.fill_diagonal(likeness, 0)
            for row in np.flatnonzero(likeness.max(1) >= MIN_SYMMETRIC_CORRELATION):
                nearest = np.argsort(-likeness[row])[:NEAREST]
                found.append(np.column_stack([np.full(len(nearest), rows[row]), rows[nearest], likeness[row, nearest]]))
    pairs = np.unique(np.vstack([np.zeros((0, 3)), *found])[:, [0, 2, 1]] * [1, -1, 1], axis=0)
    ranks = np.arange(len(pairs)) - np.searchsorted(pairs[:, 0], pairs[:, 0])
    pairs = pairs[(ranks < NEAREST) & (-pairs[:, 1] >= MIN_SYMMETRIC_CORRELATION)]
    return np.unique(np.sort(pairs[:, [0, 2]].astype(int), axis=1), axis=0)


def _show_the_same(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether neither has a thing that the other lacks, as two frames of a fixed camera do, in whatever light."""
    cv2, around = import_opencv(), np.ones((3, 3), np.uint8)
    # Equal levels by rank, which undoes any change of brightness, contrast or gamma.
    shares = np.linspace(0.002, 0.998, 33)
    ours, theirs = (np.sort(each, axis=None)[(shares * each.size).astype(int)] for each in (first, second))
    second = second + np.interp(second, theirs, ours - theirs).astype(np.float32)
    for one, other in ((first, second), (second, first)):
        least, most = cv2.erode(other, around), cv2.dilate(other, around)
        # Resizing and clipping change most where there is most detail.
        if (np.maximum(one - most, least - one) > MAX_STRAY_LEVELS + (most - least) * STRAY_SHARE).any():
            return False
    return True


def near_duplicate_groups(paths: Sequence[str], table: np.ndarray) -> np.ndarray:
    """A number for each image, shared by those that are near-copies of each other. `table` has their signatures."""
    groups, squares = DisjointSet(range(len(paths))), table.reshape(-1, SIDE, SIDE)

    @cache
    def fine(row: int) -> np.ndarray:
        return _grey(paths[row], FINE_SIDE).round().astype(np.uint8)

    for first, second in _likely_pairs(table).tolist():
        if groups.connected(first, second):
            continue
        ours, theirs = squares[first].astype(np.float32), squares[second].astype(np.float32)
        ways = [way for way in range(8) if np.vdot(ours, _turned(theirs, way)) >= MIN_CORRELATION]
        closely = ((fine(first), _turned(fine(second), way)) for way in ways)
        if any(_show_the_same(*(np.ascontiguousarray(each, np.float32) for each in pair)) for pair in closely):
            groups.merge(first, second)
    return np.array([groups[row] for row in range(len(paths))])
