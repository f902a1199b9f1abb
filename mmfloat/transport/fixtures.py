"""Rocks, time stamps and whatever else is found in one place again and again."""

import numpy as np
from scipy.spatial import KDTree

from mmfloat.transport.looks import Spots

# In an object's sizes: where its box comes back, and the ring around that through which anything that moves passes.
SAME_PLACE, RING, COVERED = 0.25, (0.35, 0.6), 0.45
# Looks that are closer in time than this say little more than one, and more than so many only cost time.
STEP_SECONDS, MOST_LOOKS = 0.19, 100
MIN_RETURNS, MIN_SECONDS = 3, 6
# Of a place's detections, those that are there at the next look too. Objects that follow each other are not.
MIN_STAYING_SHARE = 0.25


def are_fixed(spots: Spots) -> np.ndarray:
    """Which detections lie on something that stays. What floats past leaves a trail, and this leaves a dot."""
    is_fixed = np.zeros(len(spots), bool)
    step = max(int(np.ceil(STEP_SECONDS / spots.interval)), len(spots.times) // MOST_LOOKS)
    tried = spots[spots.looks % step == 0]
    if len(tried) < MIN_RETURNS:
        return is_fixed
    tree = KDTree(tried.xy)
    here, inner, outer = (
        tree.query_ball_point(tried.xy, tried.sizes * reach, return_length=True) for reach in (SAME_PLACE, *RING)
    )
    dots = np.flatnonzero(here >= 3 * (outer - inner) + MIN_RETURNS)
    places, is_placed = [], np.zeros(len(tried), bool)
    for dot in dots[np.argsort(-here[dots], kind="stable")]:
        if not is_placed[dot]:
            members = tree.query_ball_point(tried.xy[dot], tried.sizes[dot] * RING[0], return_sorted=True)
            is_placed[members] = True
            stays = (np.diff(tried.looks[members]) == step).sum()
            lasts = np.ptp(spots.times[tried.looks[members]]) >= min(MIN_SECONDS, np.ptp(spots.times) / 3)
            if lasts and stays >= max(MIN_STAYING_SHARE * len(members), MIN_RETURNS - 1):
                places.append((*tried.xy[members].mean(0), np.median(tried.sizes[members])))
    if places:
        xy, sizes = np.hsplit(np.array(places), [2])
        distances, nearest = KDTree(xy).query(spots.xy)
        is_fixed = distances < COVERED * sizes[nearest, 0]
    return is_fixed
