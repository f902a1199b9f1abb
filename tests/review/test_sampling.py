import numpy as np
import pytest

from benchmarks.correction import by_tile, trials
from mmfloat import Detector
from mmfloat.datasets.formats.reading import read_data
from mmfloat.review.sampling import Stratum, draw, estimate
from mmfloat.review.tiles import are_in, sums_in, tiles_of
from tests.helpers import random_boxes


def test_one_stratum_is_the_textbook_difference_estimator():
    result = estimate([Stratum(100, 200)], np.zeros(4, int), np.array([1.0, 2, 3, 2]), np.array([2.0, 2, 5, 3]))
    # The errors are 1, 0, 2 and 1. Their squares about the mean add up to 2, and half an error more is allowed for.
    assert result.total == 300
    assert (result.high - result.low) / 2 == pytest.approx(3.1824 * (100 * 96 / 4 * 2.5 / 3) ** 0.5, rel=1e-4)


@pytest.mark.parametrize(("found_share", "false_alarms"), [(0.95, 0.1), (0.5, 0.3), (0, 0), (0.2, 5)])
def test_the_count_is_unbiased_and_its_interval_holds_for_any_detector(found_share, false_alarms):
    rng = np.random.default_rng(0)
    true = rng.poisson(rng.gamma(0.7, 3, 400))
    found = rng.binomial(true, found_share) + rng.poisson(rng.gamma(0.3, false_alarms / 0.3, 400))
    bias, _, held = trials(found.astype(float), true.astype(float), 0.2, 500)
    assert abs(bias) < 0.02 and 0.9 <= held <= 0.99


def test_every_place_is_drawn_in_the_end_and_the_count_is_then_exact():
    rng = np.random.default_rng(1)
    found, true = rng.poisson(0.5, 150).astype(float), rng.poisson(2, 150).astype(float)
    strata, order = draw(found, rng)
    places, drawn_from = np.array(order).T
    assert sorted(places) == list(range(150)) and not found[places[:10]].all()
    assert estimate(strata, drawn_from, found[places], true[places]) == pytest.approx([true.sum()] * 3)
    assert estimate(strata, drawn_from[:3], found[places[:3]], true[places[:3]]) is None


def test_each_object_is_in_one_tile():
    rng = np.random.default_rng(2)
    for _ in range(20):
        tiles, boxes = tiles_of((1000, 1000), rng.uniform(100, 1500)), random_boxes(rng, 50, 1000, 1, 90).round()
        counts = [are_in(boxes, tile).sum() for tile in tiles]
        assert sum(counts) == 50 and sums_in(tiles, boxes).tolist() == counts


def test_on_jakarta_the_detector_halves_the_interval(real_data):
    images = read_data(real_data / "jakarta").splits["val"]
    boxes = [frame.detections.boxes for frame in Detector().pipeline.on_labelled(images)]
    found, true = by_tile([(x.width, x.height) for x in images], boxes, [x.object_boxes for x in images])
    (bias, width, held), blind = trials(found, true, 0.2, 400), trials(0 * found, true, 0.2, 400)
    assert abs(bias) < 0.02 and 0.9 <= held <= 0.99 and width < blind[1] / 2
