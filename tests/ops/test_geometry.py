import numpy as np
import pytest
import torch
from torchvision.ops import batched_nms, box_iou

from mmfloat.ops.boxes import iou
from mmfloat.ops.detections import Detections
from mmfloat.ops.nms import candidates, suppress, voted
from mmfloat.ops.targets import bucket
from tests.helpers import detected, random_boxes, targets_of


def test_iou_equals_torchvision_for_arrays_and_tensors():
    rng = np.random.default_rng(0)
    a, b = random_boxes(rng, 30, 50, 1, 30), random_boxes(rng, 20, 50, 1, 30)
    expected = box_iou(torch.tensor(a), torch.tensor(b))
    np.testing.assert_allclose(iou(a[:, None], b), expected)
    torch.testing.assert_close(iou(torch.tensor(a)[:, None], torch.tensor(b)), expected)


@pytest.mark.parametrize("limit", [3, 20, 300])
def test_nms_equals_one_pass_over_all_candidates(limit):
    rng = np.random.default_rng(limit)
    boxes = torch.tensor(random_boxes(rng, 900, 60, 25, 40), dtype=torch.float32)
    scores = torch.tensor(rng.random((900, 3)), dtype=torch.float32)
    priors, labels = (scores > 0.1).nonzero(as_tuple=True)
    keep = batched_nms(boxes[priors].double(), scores[priors, labels].double(), labels, 0.5)[:limit]
    found = suppress(candidates(boxes.numpy(), scores.numpy(), 0.1), 0.5, limit)
    for actual, expected in zip(vars(found).values(), (boxes[priors], scores[priors, labels], labels), strict=True):
        np.testing.assert_array_equal(actual, expected[keep])


def test_voting_equals_the_plain_weighted_mean():
    rng = np.random.default_rng(0)
    voters = candidates(random_boxes(rng, 900, 200, 25, 40), rng.random((900, 2)), 0)
    winners = suppress(voters, 0.5, 300)
    for box, score, label, actual in zip(*vars(winners).values(), voted(winners, voters, 0.6).boxes, strict=True):
        agreeing = voters[(iou(box, voters.boxes) > 0.6) & (voters.labels == label) & (voters.scores >= score / 4)]
        np.testing.assert_allclose(actual, np.average(agreeing.boxes, 0, agreeing.scores))


def test_padding_has_few_sizes_and_drops_no_box():
    assert [bucket(n) for n in (0, 8, 9, 12, 13, 17, 25, 1000)] == [8, 8, 12, 12, 16, 24, 32, 1024]
    crowd = random_boxes(np.random.default_rng(0), 700, 500, 2, 9)
    assert targets_of([crowd, []]).valid.sum(1).tolist() == [700, 0]


def test_detections_are_validated_and_compared():
    found = detected([[0, 0, 4, 4], [1, 1, 5, 5]], [0.9, 0.8])
    assert found == found[:] and found != found[:1] and found != found[::-1]
    for parts in ((found.boxes[:, :3], found.scores, found.labels), (found.boxes, found.scores, found.scores)):
        with pytest.raises(ValueError, match="Detections are"):
            Detections(*parts)
