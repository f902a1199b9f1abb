import numpy as np
import pytest

from mmfloat.errors import UserError
from mmfloat.ops.boxes import area, intersection, iou
from mmfloat.ops.placement import Placement, clip_to
from mmfloat.ops.postprocessing import Postprocessing
from mmfloat.ops.views import Views
from tests.helpers import random_boxes


def test_a_full_hd_frame_is_centred_on_the_smallest_canvas():
    views = Views.plan((1920, 1080), 640, 640)
    assert (views.canvas_wh, views.placements) == ((640, 384), (Placement((0, 0, 640, 360), (0, 12, 640, 372)),))


@pytest.mark.parametrize(
    ("size", "long_side", "count"),
    [
        ((1920, 1080), 1024, 1),
        ((2561, 1440), 2561, 6),
        ((4000, 2250), 4000, 15),
        ((4000, 2250), 2000, 6),
        ((300, 200), 300, 1),
    ],
)
def test_how_many_tiles_a_scale_takes(size, long_side, count):
    assert len(Views.plan(size, long_side, 1024)) == count


def test_too_many_tiles_are_refused():
    with pytest.raises(UserError, match="Lower the tile scale"):
        Views.plan((12000, 12000), 12000, 128)


def test_views_cover_the_image_and_boxes_return_from_them():
    rng = np.random.default_rng(1)
    for _ in range(200):
        size, img_scale = tuple(rng.integers(1, 1500, 2).tolist()), 32 * int(rng.integers(4, 20))
        views = Views.plan(size, max(round(max(size) * rng.uniform(0.3, 1.5)), 1), img_scale)
        covered = np.zeros(views.scaled_wh[::-1], bool)
        for x1, y1, x2, y2 in (placement.source for placement in views.placements):
            covered[y1:y2, x1:x2] = True
        assert covered.all() and max(views.canvas_wh) <= img_scale
        assert views.canvas_wh[0] % 32 == views.canvas_wh[1] % 32 == 0
        boxes = random_boxes(rng, 5, 1, 0.01, 0.9) * (size * 2)
        np.testing.assert_allclose(views.scaling.to_image(views.scaling.to_canvas(boxes)), boxes, atol=1e-8)


def search(objects, scores, views, postprocessing, rng, noise=0.0):
    """With a network that sees each object's visible part, at a score that varies between tiles."""
    per_view = []
    for index, placement in enumerate(views.placements):
        shown = clip_to(objects, placement.source)
        visible = (shown[:, 2:] - shown[:, :2]).min(1) >= 2
        boxes = placement.to_canvas(shown[visible]) + rng.uniform(-noise, noise, (visible.sum(), 4))
        varied = scores[visible] * rng.uniform(0.5, 1, visible.sum())
        per_view.append(postprocessing.in_view(boxes, varied[:, None], views, index))
    return postprocessing.in_image(per_view, views)


@pytest.mark.parametrize("seed", range(12))
def test_each_object_is_reported_once_and_whole_whatever_its_size(seed):
    rng = np.random.default_rng(seed)
    views = Views.plan((1500, 900), 1500, 384)
    drawn = np.vstack(
        [
            random_boxes(rng, n, np.array([1500, 900]), *px)
            for n, px in ((1, (400, 700)), (15, (40, 200)), (300, (8, 50)))
        ]
    )
    objects = drawn[:1]
    for box in drawn[1:]:
        if not intersection(objects, box).any():
            objects = np.vstack([objects, box])
    found = search(objects, np.full(len(objects), 0.9), views, Postprocessing(0.1, 0.7, 1000), rng, noise=0.3)
    assert len(found) == len(objects) > 50
    assert abs(objects[:, None] - found.boxes).max(2).min(1).max() < 7  # what may count as cut


@pytest.mark.parametrize("side", [12, 40, 90])
def test_touching_neighbours_stay_apart_across_every_seam(side):
    views = Views.plan((1000, 1000), 1000, 384)
    corners = np.stack(np.meshgrid(*[np.arange(250, 450, side)] * 2), -1).reshape(-1, 2)
    objects = np.hstack([corners, corners + side]).astype(float)
    found = search(objects, np.full(len(objects), 0.9), views, Postprocessing(0.1, 0.7, 1000), np.random.default_rng(0))
    assert len(found) == len(objects)
    assert iou(objects[:, None], found.boxes).max(1).min() > 0.85


@pytest.mark.parametrize("vote_iou", [None, 0.6])
def test_a_threshold_only_removes_rows(vote_iou):
    rng = np.random.default_rng(3)
    views, objects = Views.plan((1200, 700), 1200, 256), random_boxes(rng, 1500, np.array([1200, 700]), 10, 90)
    scores = rng.random(1500) ** 3
    everything, *others = (
        search(objects, scores, views, Postprocessing(threshold, 0.6, 10_000, vote_iou), np.random.default_rng(0), 2)
        for threshold in (0.001, 0.05, 0.3, 0.6)
    )
    for found, threshold in zip(others, (0.05, 0.3, 0.6), strict=True):
        assert len(found) > 20 and area(found.boxes).min() > 0
        np.testing.assert_allclose(found.boxes, everything.boxes[everything.scores > threshold])


def test_one_object_is_one_row_of_its_best_class_also_across_a_seam():
    views, per_view = Views.plan((700, 300), 700, 384), []
    counting = Postprocessing(0.1, 0.7, 100, one_per_object=True)
    for index, scores in enumerate(([0.6, 0.4], [0.3, 0.8], [0.2, 0.2])[: len(views)]):
        shown = clip_to(np.array([[100.0, 50, 600, 200]]), views.placements[index].source)
        per_view.append(counting.in_view(views.placements[index].to_canvas(shown), np.array([scores]), views, index))
    found = counting.in_image(per_view, views)
    assert (found.labels.tolist(), found.scores.tolist(), found.boxes.tolist()) == ([1], [0.8], [[100, 50, 600, 200]])


def test_boxes_that_voting_pulls_together_count_once():
    views = Views.plan((128, 128), 128, 128)
    # The outer two overlap by 0.5, and each agrees with the many between them.
    boxes = np.array([[20.0, 20, 50, 50], [30, 20, 60, 50]] + [[25, 20, 55, 50]] * 8)
    scores = np.array([[0.9], [0.8]] + [[0.7]] * 8)
    counts = [len(Postprocessing(0.1, 0.55, 100, 0.6, once).in_view(boxes, scores, views, 0)) for once in (False, True)]
    assert counts == [2, 1]


def test_a_crowd_in_one_view_is_not_cut_at_the_usual_number():
    views = Views.plan((1024, 1024), 1024, 1024)
    corners = np.stack(np.meshgrid(*[np.arange(0.0, 1000, 25)] * 2), -1).reshape(-1, 2)
    scores = np.where(np.arange(1600) < 1200, 0.6, 0.01)[:, None]
    assert len(Postprocessing(0.001, 0.55, 300).in_view(np.hstack([corners, corners + 20]), scores, views, 0)) == 1200
