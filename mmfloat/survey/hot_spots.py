"""Where litter gathers: the fullest circles, wherever they lie."""

import math

import numpy as np
import shapely
from scipy.spatial import KDTree

from mmfloat.survey.results import SQUARE_METRES_PER_HECTARE, Survey

HOT_SPOT_METRES, HOT_SPOTS, LEAST_OBJECTS = 25, 10, 2
# Circles are first compared on a grid this fine, and then moved to the middle of what they hold.
SEARCH_METRES, MOVES = 4, 6


def latest_weights(survey: Survey) -> np.ndarray:
    """The sightings' weights, but 0 where a later visit has seen the place again."""
    each, weights, later = survey.sightings, survey.sightings.weights.copy(), shapely.Polygon()
    for visit in survey.visits[::-1]:
        rows = np.flatnonzero(np.isin(each.photos, visit.photos))
        weights[rows[shapely.contains_xy(later, *each.points[rows].T)]] = 0
        later |= visit.covered
    return weights


def hot_spots(survey: Survey) -> list[dict[str, float]]:
    """No object counts for two of them."""
    weights, radius = latest_weights(survey), HOT_SPOT_METRES / 2
    points, weights = survey.sightings.points[weights > 0], weights[weights > 0]
    if not (len(points) and survey.plane):
        return []
    cells, cell_of = np.unique((points // SEARCH_METRES) @ (1, 1j), return_inverse=True)
    middles = (np.column_stack([cells.real, cells.imag]) + 0.5) * SEARCH_METRES
    grid, tree, spots = KDTree(middles), KDTree(points), []
    around = grid.sparse_distance_matrix(grid, radius, output_type="ndarray")
    usual = (survey.per_hectare() or 0) / SQUARE_METRES_PER_HECTARE * math.pi * radius**2
    for _ in range(HOT_SPOTS):
        centre = middles[np.bincount(around["i"], np.bincount(cell_of, weights)[around["j"]]).argmax()]
        best: list[int] = []
        for _ in range(MOVES):
            if not weights[rows := tree.query_ball_point(centre, radius)].any():
                break
            best = max(best, rows, key=lambda each: weights[each].sum())
            centre = np.average(points[rows], 0, weights[rows])
        if (count := round(weights[best].sum())) < max(LEAST_OBJECTS, usual):
            break
        lon, lat = survey.plane.degrees(np.average(points[best], 0, weights[best])[None])[0].tolist()
        spots.append({"lat": lat, "lon": lon, "objects": count})
        weights[best] = 0
    return sorted(spots, key=lambda spot: -spot["objects"])
