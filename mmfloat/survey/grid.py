"""A survey's density in squares."""

import math
from typing import NamedTuple

import numpy as np
import shapely

from mmfloat.survey.results import SQUARE_METRES_PER_HECTARE, Survey

# The side doubles until there are at most about so many squares.
CELL_METRES, MAX_CELLS = 10, 20_000
# A square of which less was seen would have a wild density.
LEAST_SHARE_SEEN = 0.1


class Grid(NamedTuple):
    cells: np.ndarray  # of shapes on the survey's plane
    objects: np.ndarray
    hectares: np.ndarray  # what was seen of each, summed over the visits


def density_grid(survey: Survey) -> Grid:
    covered = [visit.covered for visit in survey.visits]
    side = CELL_METRES * 2 ** max(
        math.ceil(math.log(max(shapely.union_all(covered).area, 1) / CELL_METRES**2 / MAX_CELLS, 4)), 0
    )
    # From each footprint, since the box around a long river is nearly all empty.
    spans = np.unique(np.nan_to_num(shapely.bounds(list(survey.footprints.values()))) // side, axis=0).astype(int)
    keys = np.unique(
        np.concatenate(
            [(np.arange(x1, x2 + 1)[:, None] + 1j * np.arange(y1, y2 + 1)).ravel() for x1, y1, x2, y2 in spans]
        )
    )
    cells, seen = (
        shapely.box(keys.real * side, keys.imag * side, (keys.real + 1) * side, (keys.imag + 1) * side),
        np.zeros(len(keys)),
    )
    for shape in covered:
        shapely.prepare(shape)
        is_whole = shapely.contains_properly(shape, cells)
        seen += is_whole * side**2
        for row in np.flatnonzero(shapely.intersects(shape, cells) & ~is_whole):
            seen[row] += shapely.clip_by_rect(shape, *cells[row].bounds).area
    counted = survey.sightings.weights > 0
    rows = keys.searchsorted((survey.sightings.points[counted] // side) @ (1, 1j)).clip(max=len(keys) - 1)
    objects, kept = np.bincount(rows, survey.sightings.weights[counted], len(keys)), seen > 0
    return Grid(cells[kept], objects[kept], seen[kept] / SQUARE_METRES_PER_HECTARE)


def densities(grid: Grid) -> np.ndarray:
    """Objects per hectare, or NaN."""
    is_seen = grid.hectares * SQUARE_METRES_PER_HECTARE >= LEAST_SHARE_SEEN * shapely.area(grid.cells)
    return np.where(is_seen, grid.objects / grid.hectares, np.nan)
