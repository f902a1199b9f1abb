"""Finding copies and near-copies among images, in time that grows with their number and not with its square."""

import os
from collections.abc import Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mmfloat.datasets.labels import Problem
from mmfloat.media.images import ImageError, read_image
from mmfloat.threads import prefetched
from mmfloat.upstream.opencv import import_opencv

SIDE = 32
# Recompressed, resized, brightened or slightly shifted copies score about this or more. Of the pairs of frames
# from Jakarta's fixed cameras, 0.03 % do.
MIN_CORRELATION = 0.97
# Up to this many images, all pairs are compared. Beyond it, those that share a block in any of ORDERINGS.
BLOCK = 1024
ORDERINGS = 10
_CHUNK = 64


def _signature(path: str) -> np.ndarray:
    """A thumbnail's detail, of length 1. Its smooth part is left out, since that is the same water in every frame."""
    cv2 = import_opencv()
    grey = cv2.cvtColor(read_image(path, (2 * SIDE, 2 * SIDE)), cv2.COLOR_RGB2GRAY).astype(np.float32)
    grey = cv2.resize(grey, (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    detail = (grey - cv2.GaussianBlur(grey, (0, 0), 1.5)).ravel()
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


def near_duplicate_groups(table: np.ndarray) -> np.ndarray:
    """A number for each signature, shared by those that are near-copies of each other."""
    count, rng = len(table), np.random.default_rng(0)
    orderings = ORDERINGS if count > BLOCK else 1
    directions = rng.standard_normal((table.shape[1], orderings * count.bit_length()), np.float32)
    keys = np.vstack([table[start : start + BLOCK].astype(np.float32) @ directions for start in range(0, count, BLOCK)])
    groupings = []
    for ordering in np.hsplit(keys, orderings):
        groups = np.empty(count, np.int64)
        for rows in _blocks(ordering, np.arange(count)):
            block = table[rows].astype(np.float32)
            similar = coo_array(block @ block.T >= MIN_CORRELATION)
            groups[rows] = connected_components(similar, directed=False)[1] + rows[0] * BLOCK
        groupings.append(groups)
    return merge_groups(*groupings)
