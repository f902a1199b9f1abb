"""Checking recorded headings against the pixels of overlapping photos.

Matched features give the turn between two photos precisely. Which of the two is wrong follows, more roughly, from
the direction in which the pixels say that the camera moved, against the direction by GPS.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from mmfloat.geo import ground
from mmfloat.media.images import ImageError, read_image
from mmfloat.ops.placement import fitted_size
from mmfloat.survey.photo import CORRECTED, DOUBTFUL, VERIFIED, Photo
from mmfloat.threads import available_threads, prefetched
from mmfloat.upstream.opencv import import_opencv

LONG_SIDE, FEATURES, MIN_INLIERS = 1000, 2000, 15
DISTINCT_RATIO = 0.8
NEIGHBOURS, PHOTOS_KEPT = 2, 256
AGREEING_DEGREES = 8.0
# As shares of the camera's height: how far matched features may disagree, since the ground is not quite level.
INLIER_DISTANCE = 0.015


def _wrapped(degrees: float) -> float:
    return (degrees + 180) % 360 - 180


def _features(photo: Photo) -> tuple[np.ndarray, Any]:
    """Their offsets from the camera on the water, by the recorded pose, and their descriptors."""
    cv2, size = import_opencv(), fitted_size(*photo.size_wh, min(LONG_SIDE, max(photo.size_wh)))
    try:
        grey = cv2.cvtColor(read_image(str(photo.path), size), cv2.COLOR_RGB2GRAY)
        points, descriptors = cv2.ORB_create(FEATURES, fastThreshold=8).detectAndCompute(grey, None)
    except (ImageError, cv2.error):
        points = ()
    if len(points) < MIN_INLIERS:
        return np.zeros((0, 2)), ()
    pixels = (np.array([point.pt for point in points]) + 0.5) * np.divide(photo.size_wh, size)
    offsets = ground.on_water(photo.placed_pose, photo.size_wh, pixels)[0]
    placed = ~np.isnan(offsets[:, 0])
    return offsets[placed], descriptors[placed]


def _fit(first: tuple[np.ndarray, Any], second: tuple[np.ndarray, Any], height: float) -> np.ndarray | None:
    """The (2, 3) similarity that takes the second photo's offsets to the first's."""
    cv2 = import_opencv()
    if min(len(first[0]), len(second[0])) < MIN_INLIERS:
        return None
    matches = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(second[1], first[1], k=2)
    pairs = np.array([(a.queryIdx, a.trainIdx) for a, b in matches if a.distance < DISTINCT_RATIO * b.distance])
    if len(pairs) < MIN_INLIERS:
        return None
    fit, inliers = cv2.estimateAffinePartial2D(
        second[0][pairs[:, 0]], first[0][pairs[:, 1]], ransacReprojThreshold=INLIER_DISTANCE * height
    )
    return fit if fit is not None and inliers.sum() >= MIN_INLIERS and 0.7 < np.hypot(*fit[:, 0]) < 1.4 else None


def judge(fit: np.ndarray, moved: np.ndarray, gps_error: float) -> tuple[float, float] | str | None:
    """The degrees to add to each photo's yaw, DOUBTFUL if they disagree and neither can be blamed, or None."""
    slack = 3 * np.sqrt(2) * gps_error + 0.1 * np.hypot(*moved)
    seen = fit[:, 2]
    # Overlays, lens dirt and the sun's glint travel with the camera, so they show less movement than GPS does.
    if abs(np.hypot(*seen) - np.hypot(*moved)) > slack or np.hypot(*seen) < np.hypot(*moved) / 2:
        return None
    turn = -np.degrees(np.arctan2(fit[1, 0], fit[0, 0]))  # clockwise, that the second photo needs over the first
    agree = abs(turn) <= AGREEING_DEGREES

    def explains_movement(first_correction: float) -> bool:
        direction = np.arctan2(*seen) + np.radians(first_correction)
        return np.hypot(*(np.hypot(*seen) * np.array([np.sin(direction), np.cos(direction)]) - moved)) <= slack

    options = [(0.0, 0.0), (180.0, 180.0)] if agree else [(0.0, turn), (-turn, 0.0)]
    fitting = [option for option in options if explains_movement(option[0])]
    if len(fitting) == 1:
        return fitting[0]
    return None if agree and fitting else DOUBTFUL


def check_headings(photos: Sequence[Photo], cameras: np.ndarray, gps_error: float) -> list[Photo]:
    """The photos with their `heading_check`, and their poses corrected where that is clear. `cameras` are in metres."""
    if len(photos) < 2:
        return list(photos)
    nearest = KDTree(cameras).query(cameras, min(NEIGHBOURS + 1, len(photos)))[1]
    near = {(min(a, b), max(a, b)) for a, row in enumerate(nearest.tolist()) for b in row if a != b}
    pairs = sorted(near | {(a, a + 1) for a in range(len(photos) - 1)})
    features = lru_cache(PHOTOS_KEPT)(_features)

    def compare(pair: tuple[int, int]) -> Any:
        first, second = (photos[index] for index in pair)
        fit = _fit(features(first), features(second), first.placed_pose.height)
        return (
            None if fit is None else judge(fit, ground.offset_between(first.placed_pose, second.placed_pose), gps_error)
        )

    corrections = defaultdict(list)
    doubted: set[int] = set()
    for pair, verdict in zip(pairs, prefetched(compare, pairs, available_threads()), strict=True):
        if verdict == DOUBTFUL:
            doubted.update(pair)
        elif verdict:
            for index, degrees in zip(pair, verdict, strict=True):
                corrections[index].append(degrees)

    return [_checked(photo, corrections[index], index in doubted) for index, photo in enumerate(photos)]


def _checked(photo: Photo, votes: Sequence[float], doubted: bool) -> Photo:
    """Each vote is a neighbour's correction, in degrees."""
    if not (votes and all(abs(_wrapped(vote - votes[0])) <= 2 * AGREEING_DEGREES for vote in votes)):
        return replace(photo, heading_check=DOUBTFUL) if votes or doubted else photo
    if not all(votes):
        return replace(photo, heading_check=VERIFIED)
    change = votes[0] + np.mean([_wrapped(vote - votes[0]) for vote in votes])
    pose = replace(photo.placed_pose, yaw=_wrapped(photo.placed_pose.yaw + change))
    return replace(photo, pose=pose, heading_check=CORRECTED)
