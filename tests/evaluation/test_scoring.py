import contextlib
import io

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from mmfloat.datasets.labels import ANY_CLASS
from mmfloat.evaluation.bootstrap import Matches, interval, resampled_map
from mmfloat.evaluation.scoring import counted_at, evaluate
from mmfloat.evaluation.table import metrics_table
from tests.helpers import detected, labelled, random_boxes

A, B, NOWHERE = [0, 0, 10, 10], [20, 0, 30, 10], [50, 50, 60, 60]
CLASSES = ["a", "b", "c"]
BOTH = pytest.mark.parametrize("protocol", ["coco", "paper"])


def score(truth, found, protocol="coco", classes=("x",), **options):
    return evaluate([truth], classes, [found], protocol, **options).metrics


@pytest.mark.parametrize(
    ("boxes", "paper", "coco"),
    [([A, B], 0.995, 1), ([A], 0.75, 51 / 101), ([A, NOWHERE, B], 0.828333333, (51 + 50 * 2 / 3) / 101), ([], 0, 0)],
)
def test_golden_ap(boxes, paper, coco):
    found = detected(boxes, [0.9, 0.8, 0.7][: len(boxes)])
    for protocol, expected in (("paper", paper), ("coco", coco)):
        metrics = score(labelled([A, B]), found, protocol)
        assert [metrics[key] for key in ("mAP", "mAP50", "mAP75", "mAP_small")] == pytest.approx(
            [expected] * 4, abs=1e-6
        )
        assert metrics["mAP_large"] is None


def test_only_coco_gives_a_loser_its_second_choice():
    truth, found = labelled([A, [2, 0, 12, 10]]), detected([A, [0.5, 0, 10.5, 10]], [0.9, 0.8])
    assert [score(truth, found, protocol)["miss_rate_floor"] for protocol in ("coco", "paper")] == [0, 0.5]


def test_without_false_alarms_the_threshold_lies_halfway_to_the_weakest_hit():
    metrics = score(labelled([A, B]), detected([A, B], [0.9, 0.65]))
    # F1 is 1 up to 0.65, and its smoothing reaches 0.05 to each side.
    assert (metrics["score_threshold"], metrics["f1"]) == pytest.approx((0.3, 1), abs=0.002)


def test_a_model_without_a_hit_is_not_called_precise():
    assert score(labelled([A]), detected([NOWHERE], [0.1]))["precision"] == 0


def test_precision_recall_and_both_miss_rates():
    # Eight sure hits, then twenty false alarms, then a ninth hit; the tenth object is never found.
    objects = [[20 * n, 0, 20 * n + 10, 10] for n in range(10)]
    found = detected(objects[:8] + [NOWHERE] * 20 + [objects[8]], [0.9] * 7 + [0.8] + [0.2] * 20 + [0.1])
    metrics = score(labelled(objects), found)
    assert 0.2 < metrics["score_threshold"] < 0.8
    assert [metrics[key] for key in ("recall", "miss_rate", "miss_rate_floor")] == pytest.approx([0.8, 0.2, 0.1])
    assert 0.98 < metrics["precision"] <= 1
    assert metrics["f1"] == pytest.approx(2 / (1 / metrics["precision"] + 1 / 0.8))


@BOTH
def test_a_cap_changes_no_score_unless_it_is_asked_for_and_never_the_threshold(protocol):
    boxes = [[20 * n, 0, 20 * n + 10, 10] for n in range(1300)]
    truth, found = (
        labelled(boxes[:1200]),
        detected(boxes, np.r_[np.linspace(0.9, 0.5, 1200), np.linspace(0.3, 0.1, 100)]),
    )
    usual, capped = score(truth, found, protocol), score(truth, found, protocol, max_detections=300)
    assert usual["mAP"] > 0.99 and usual["miss_rate_floor"] == 0 and not usual["cap"]["applied"]
    assert capped["miss_rate_floor"] == 0.75 and capped["cap"]["without"]["mAP"] == usual["mAP"]
    assert 0.25 < usual["score_threshold"] == capped["score_threshold"] < 0.5
    assert "was lifted" in metrics_table(usual) and "lowers" in metrics_table(capped)
    assert "cap" not in score(labelled(boxes[:200]), found[np.r_[:200, 1200:1300]], protocol)


def test_the_figures_at_a_given_threshold_count_one_row_for_each_object():
    truth = labelled([A, B], [0, 1])
    found = detected([A, A, NOWHERE, B], [0.9, 0.8, 0.7, 0.2], [0, 1, 0, 1])
    assert counted_at(evaluate([truth], ["a", "b"], [found]), 0.5, 0.55) == {
        "score_threshold": 0.5,
        "detections": 2,
        "precision": 0.5,
        "miss_rate": 0.5,
        "count_error": 0,
    }


@BOTH
def test_figures_stand_under_their_own_class_and_absent_classes_do_not_count(protocol):
    metrics = score(labelled([A, B], [0, 2]), detected([B, NOWHERE], [0.9, 0.9], [2, 1]), protocol, CLASSES)
    assert [metrics["per_class"][name]["miss_rate_floor"] for name in CLASSES] == [1, None, 0]
    assert metrics["mAP"] == pytest.approx(0.5, abs=0.003)


@BOTH
@pytest.mark.parametrize(("region_label", "excused"), [(ANY_CLASS, True), (0, True), (1, False)])
def test_detections_in_ignore_regions_are_neither_hits_nor_false_alarms(protocol, region_label, excused):
    truth = labelled([A, [40, 40, 90, 90]], [0, region_label], [False, True])
    metrics = score(truth, detected([NOWHERE, [70, 70, 80, 80], A], [0.9, 0.8, 0.7]), protocol, CLASSES)
    assert metrics["objects"] == 1
    assert metrics["mAP"] == pytest.approx(1 if excused else 1 / 3, abs=0.01)


def test_confusion_matrix():
    truth = labelled([A, B, [40, 0, 50, 10]], [0, 0, 1])
    evaluation = evaluate([truth], ["a", "b"], [detected([A, B, NOWHERE], [0.9, 0.9, 0.9], [0, 1, 0])])
    assert evaluation.confusion().tolist() == [[1, 1, 0], [0, 0, 1], [1, 0, 0]]


def random_case(seed, images=12, noise=4.0):
    rng, jitter = np.random.default_rng(seed), np.random.default_rng(seed + 100)
    truth, found = [], []
    for _ in range(images):
        count = rng.integers(0, 9)
        boxes, labels = random_boxes(rng, count, 400, 20, 150), rng.integers(3, size=count)
        truth.append(labelled(boxes, labels, (rng.random(count) < 0.15).tolist()))
        guesses = np.vstack([boxes, boxes, random_boxes(rng, 3, 400, 20, 150)])
        guesses += jitter.uniform(-noise, noise, guesses.shape)
        found.append(detected(guesses, rng.random(len(guesses)), np.r_[labels, labels, 0, 1, 2]))
    return truth, found


@pytest.mark.parametrize("seed", range(5))
def test_coco_protocol_equals_pycocotools(seed):
    truth, found = random_case(seed)

    def entry(image, box, label, **more):
        x1, y1, x2, y2 = box
        return {"image_id": image, "category_id": int(label), "bbox": [x1, y1, x2 - x1, y2 - y1], **more}

    annotations = [
        entry(index, box, label, iscrowd=int(crowd), area=np.prod(box[2:] - box[:2]))
        for index, image in enumerate(truth)
        for box, label, crowd in zip(image.boxes, image.labels, image.ignored, strict=True)
    ]
    results = [
        entry(index, box, label, score=value)
        for index, each in enumerate(found)
        for box, label, value in zip(each.boxes, each.labels, each.scores, strict=True)
    ]
    with contextlib.redirect_stdout(io.StringIO()):
        coco = COCO()
        coco.dataset = {
            "images": [{"id": index} for index in range(len(truth))],
            "categories": [{"id": label} for label in range(3)],
            "annotations": [{"id": number, **each} for number, each in enumerate(annotations, 1)],
        }
        coco.createIndex()
        reference = COCOeval(coco, coco.loadRes(results), "bbox")
        reference.evaluate()
        reference.accumulate()
        reference.summarize()
    metrics = evaluate(truth, CLASSES, found).metrics
    keys = ("mAP", "mAP50", "mAP75", "mAP_small", "mAP_medium", "mAP_large")
    assert [-1 if metrics[key] is None else metrics[key] for key in keys] == pytest.approx(
        reference.stats[:6], abs=1e-9
    )


@BOTH
def test_a_resample_scores_as_the_repeated_images_would(protocol, tmp_path):
    truth, found = random_case(0)
    Matches.of(evaluate(truth, CLASSES, found, protocol)).save(tmp_path / "matches.npz")
    drawn = np.random.default_rng(1).integers(12, size=12)
    expected = evaluate([truth[i] for i in drawn], CLASSES, [found[i] for i in drawn], protocol).metrics["mAP"]
    assert Matches.load(tmp_path / "matches.npz").mean_ap(np.bincount(drawn, minlength=12)) == pytest.approx(expected)


def test_intervals_are_paired_and_include_the_spread_of_seeds():
    def matches(noise):
        truth, found = random_case(0, images=30, noise=noise)
        return Matches.of(evaluate(truth, CLASSES, found))

    good, middling, poor = matches(1), matches(4), matches(8)
    baseline = resampled_map([middling], 0, 60)
    assert baseline.std() > 0.01
    assert interval(resampled_map([middling], 1, 60) - baseline) == (0, 0)
    assert interval(resampled_map([good], 1, 60) - baseline)[0] > 0
    low, high = interval(resampled_map([good, poor], 1, 60) - baseline)
    assert low < 0 < high
