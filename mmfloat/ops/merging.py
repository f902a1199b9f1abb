"""Joining the detections of overlapping tiles.

Boxes from two tiles are one object if they have the same class and agree within the strip that both tiles show.
An object takes at most one box from each tile, so neighbours that a tile tells apart stay apart.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mmfloat.ops.boxes import area, intersection, iou
from mmfloat.ops.detections import Detections
from mmfloat.ops.placement import clip_to

# A side this near to a tile's edge counts as cut by it, in pixels.
EDGE = 6
AGREEMENT = 0.5
# Only boxes with this share of an object's best score shape its box. That makes the result the same at every
# score threshold, provided that the tiles report down to this share of the threshold.
SHAPING_SHARE = 0.25
_OUTWARDS = np.array([-1, -1, 1, 1])


def _cut_sides(boxes: np.ndarray, tile: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    return ((tile - boxes) * _OUTWARDS < EDGE) & (tile != bounds)


def _without_slivers(found: Detections, tile: np.ndarray, others: np.ndarray, bounds: np.ndarray) -> Detections:
    """Drops cut boxes that a neighbour shows with more around them. A sliver is too thin to be matched."""
    cut = _cut_sides(found.boxes, tile, bounds)[:, None]  # (N, 1, 4)
    room = (others - found.boxes[:, None]) * _OUTWARDS  # (N, others, 4)
    # On each side the neighbour leaves room, or at least ends where this tile does.
    better = ((room > 2 * EDGE) | (others == tile)).all(2) & (cut & (others != tile)).any(2)
    return found[~better.any(1)]


def _links(found: Detections, rows: Sequence[np.ndarray], tiles: np.ndarray, meeting: Sequence[np.ndarray]) -> dict:
    """For each box, the boxes of other tiles that agree with it."""
    links = defaultdict(list)
    for a, b in ((a, b) for a, others in enumerate(meeting) for b in others.tolist() if a < b):
        strip = clip_to(tiles[a], tiles[b])
        ours, theirs = (side[area(clip_to(found.boxes[side], strip)) > 0] for side in (rows[a], rows[b]))
        overlaps = iou(clip_to(found.boxes[ours], strip)[:, None], clip_to(found.boxes[theirs], strip))
        for i, j in np.argwhere((overlaps >= AGREEMENT) & (found.labels[ours, None] == found.labels[theirs])):
            links[ours[i]].append(theirs[j])
            links[theirs[j]].append(ours[i])
    return links


def merge_tiles(per_tile: Sequence[Detections], tiles: np.ndarray, across_classes: bool = False) -> Detections:
    """Best first. The detections and the (T, 4) tiles are in the same pixels."""
    bounds = np.concatenate([tiles[:, :2].min(0), tiles[:, 2:].max(0)])
    meeting = [np.setdiff1d(np.flatnonzero(intersection(tile, tiles)), [index]) for index, tile in enumerate(tiles)]
    per_tile = [
        _without_slivers(found, tile, tiles[others], bounds)
        for found, tile, others in zip(per_tile, tiles, meeting, strict=True)
    ]
    found, counts = Detections.joined(per_tile), list(map(len, per_tile))
    tile_of = np.repeat(np.arange(len(tiles)), counts)
    compared = replace(found, labels=np.zeros_like(found.labels)) if across_classes else found
    links = _links(compared, np.split(np.arange(len(found)), np.cumsum(counts)[:-1]), tiles, meeting)
    cut = _cut_sides(found.boxes, tiles[tile_of], bounds)

    def best_first(row: int) -> tuple[float, int]:
        return -found.scores[row], row

    boxes, taken, keep = found.boxes.copy(), np.zeros(len(found), bool), np.ones(len(found), bool)
    for leader in sorted(links, key=best_first):
        if taken[leader]:
            continue
        taken[leader], shaping, tiles_used = True, [leader], {tile_of[leader]}
        for member in shaping:  # grows, for objects that span several tiles
            for row in sorted(links[member], key=best_first):
                if not (taken[row] or tile_of[row] in tiles_used):
                    taken[row], keep[row] = True, False
                    tiles_used.add(tile_of[row])
                    if found.scores[row] >= SHAPING_SHARE * found.scores[leader]:
                        shaping.append(row)
        boxes[leader] = _whole_box(found.boxes[shaping], cut[shaping])
    return Detections(boxes, found.scores, found.labels)[keep].best_first()


def _whole_box(boxes: np.ndarray, cut: np.ndarray) -> np.ndarray:
    """The first box that no tile cut, or else the box around all the parts."""
    whole = np.flatnonzero(~cut.any(1))
    return boxes[whole[0]] if len(whole) else (boxes * _OUTWARDS).max(0) * _OUTWARDS
