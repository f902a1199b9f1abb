"""Weights that count each place once, however many photos show it, and without matching their sightings.

A sighting counts for one over the number of photos that cover its place. Near its edge a photo covers a place only in
part, since GPS cannot say on which side the place lies. A place's weights still add up to one.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import shapely

# The width of that edge, in standard errors of a position, and the least that a photo covers a place in it.
EDGE_SIGMAS, LEAST_COVER = 3.5, 0.02
NO_EDGE_METRES = 0.5
# Of a hovering camera's like footprints, so many stand for all. That keeps the work from growing as their square.
ALIKE_SHARE, ALIKE_KEPT = 0.15, 24
FOOTPRINTS_AT_ONCE, SIGHTINGS_SAMPLED = 128, 2000


@dataclass(frozen=True)
class Coverage:
    footprints: np.ndarray  # of shapes, in metres
    errors: np.ndarray  # of their positions

    def _cover(self, points: np.ndarray, photos: np.ndarray) -> np.ndarray:
        cover, edges = np.ones(len(points)), self.errors[photos] * EDGE_SIGMAS
        soft = edges > NO_EDGE_METRES
        shown, rows = np.unique(photos[soft], return_inverse=True)
        cover[soft] = shapely.distance(points[soft], shapely.boundary(self.footprints[shown])[rows]) / edges[soft]
        return cover.clip(LEAST_COVER, 1)

    def _stand_ins(self) -> np.ndarray:
        """For each footprint, how many it stands for."""
        bounds, alike = shapely.bounds(self.footprints), defaultdict(list)
        step = max(np.sqrt(np.median(shapely.area(self.footprints))) * ALIKE_SHARE, 1e-3)
        for row, key in enumerate((np.nan_to_num(bounds) // step).tolist()):
            alike[tuple(key)].append(row)
        counts = np.zeros(len(bounds))
        for rows in alike.values():
            kept = rows[:: -(-len(rows) // ALIKE_KEPT)]
            counts[kept] = len(rows) / len(kept)
        return counts

    def _covering(self, points: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """Rows of points, the photos that cover them, and how many each of those stands for."""
        tree, counts = shapely.STRtree(points), self._stand_ins()
        for photos in np.array_split(kept := np.flatnonzero(counts), -(-len(kept) // FOOTPRINTS_AT_ONCE)):
            among, rows = tree.query(self.footprints[photos], "intersects")
            yield rows, photos[among], counts[photos[among]]

    def weights(self, points_xy: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """Of sightings at these points, in the photos `owners`."""
        if len(self.footprints) == 1 or not len(owners):
            return np.ones(len(owners))
        points, total = shapely.points(points_xy), np.zeros(len(owners))
        for rows, photos, counts in self._covering(points):
            total += np.bincount(rows, self._cover(points[rows], photos) * counts, len(points))
        own = self._cover(points, owners)
        return own / np.maximum(total, own)

    def repeats_in_current(
        self, points_xy: np.ndarray, owners: np.ndarray, weights: np.ndarray, drifts: np.ndarray
    ) -> float:
        """How much more the photos show the same water than the same ground, if it has drifted so far by each.

        It is near 0 where the current brings new litter to every photo.
        """
        if not (len(owners) and drifts.any()):
            return 1.0
        seen = np.bincount(owners, minlength=len(drifts))
        usual = (np.bincount(owners, weights, len(drifts)) + weights.mean()) / (seen + 1)
        rows = np.arange(len(owners))[:: -(-len(owners) // SIGHTINGS_SAMPLED)]

        def repeats(shifts: np.ndarray) -> float:
            moved = Coverage(shifted(self.footprints, -shifts), self.errors)
            covering = moved._covering(shapely.points(points_xy[rows] - shifts[owners[rows]]))
            total = sum((weights[rows[part]] * usual[photos] * counts).sum() for part, photos, counts in covering)
            return max(total - (weights[rows] * usual[owners[rows]]).sum(), 1e-9)

        return min(repeats(drifts) / repeats(drifts * 0), len(drifts))


def shifted(shapes: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    return shapely.transform(shapes, lambda points: points + shifts.repeat(shapely.get_num_coordinates(shapes), 0))
