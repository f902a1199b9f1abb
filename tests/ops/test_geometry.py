import numpy as np
import pytest
import torch
from torchvision.ops import batched_nms, box_iou

from mmfloat.ops.boxes import iou
from mmfloat.ops.nms import select_detections
from mmfloat.ops.placement import Placement
from mmfloat.ops.targets import bucket
from tests.helpers import random_boxes, targets_of


def test_iou_equals_torchvision_for_arrays_and_tensors():
    rng = np.random.default_rng(0)
    a, b = random_boxes(rng, 30, 50, 1, 30), random_boxes(rng, 20, 50, 1, 30)
    expected = box_iou(torch.tensor(a), torch.tensor(b))
    np.testing.assert_allclose(iou(a[:, None], b), expected)
    torch.testing.assert_close(iou(torch.tensor(a)[:, None], torch.tensor(b)), expected)


def test_letterbox_of_a_full_hd_frame():
    assert Placement.letterbox(1920, 1080, 640) == (Placement((0, 0, 1920, 1080), (0, 12, 640, 372)), (640, 384))


def test_boxes_return_from_any_letterbox():
    rng = np.random.default_rng(1)
    for _ in range(200):
        width, height = rng.integers(1, 5000, 2).tolist()
        placement, canvas = Placement.letterbox(width, height, 32 * int(rng.integers(2, 40)))
        boxes = random_boxes(rng, 5, 1, 0.01, 0.9) * ([width, height] * 2)
        placed = placement.to_canvas(boxes)
        assert canvas[0] % 32 == canvas[1] % 32 == 0
        assert (placed >= 0).all() and (placed <= canvas * 2).all()
        np.testing.assert_allclose(placement.to_image(placed), boxes, atol=1e-8)


@pytest.mark.parametrize("limit", [3, 20, 300])
def test_nms_equals_one_pass_over_all_candidates(limit):
    rng = np.random.default_rng(limit)
    boxes = torch.tensor(random_boxes(rng, 900, 60, 25, 40), dtype=torch.float32)
    scores = torch.tensor(rng.random((900, 3)), dtype=torch.float32)
    priors, labels = (scores > 0.1).nonzero(as_tuple=True)
    keep = batched_nms(boxes[priors].double(), scores[priors, labels].double(), labels, 0.5)[:limit]
    found = select_detections(boxes, scores, 0.1, 0.5, limit)
    for actual, expected in zip(found, (boxes[priors], scores[priors, labels], labels), strict=True):
        assert torch.equal(actual, expected[keep])


def test_padding_has_few_sizes_and_drops_no_box():
    assert [bucket(n) for n in (0, 8, 9, 12, 13, 17, 25, 1000)] == [8, 8, 12, 12, 16, 24, 32, 1024]
    crowd = random_boxes(np.random.default_rng(0), 700, 500, 2, 9)
    assert targets_of([crowd, []]).valid.sum(1).tolist() == [700, 0]
