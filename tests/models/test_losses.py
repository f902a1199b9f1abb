import pytest
import torch
from mmyolo.registry import MODELS

from mmfloat.models.losses.wiou import WIoULoss
from mmfloat.ops.boxes import iou
from mmfloat.ops.penalties import centre_distance

OVERLAPPING = torch.tensor([[[0, 0, 4, 4]], [[1, 1, 7, 5]]], dtype=torch.float64)
DISJOINT = torch.tensor([[[0, 0, 2, 2]], [[3, 0, 5, 2]]], dtype=torch.float64)
GOLDEN = {
    "CIoULoss": (0.777588743, 1.310344828),
    "EIoULoss": (0.858877640, 1.310344828),
    "SIoULoss": (0.782995993, 1.256623872),
    "FocalCIoULoss": (0.418977183, 0),
    "FocalEIoULoss": (0.462776934, 0),
    "WIoULoss": (0.781233050, 1.641220728),
}


def near(value):
    return pytest.approx(value, abs=1e-6)


def test_iou_and_distance():
    assert [iou(*OVERLAPPING).item(), centre_distance(*OVERLAPPING).item()] == near([9 / 31, 5 / 74])
    assert [iou(*DISJOINT).item(), centre_distance(*DISJOINT).item()] == near([0, 9 / 29])


@pytest.mark.parametrize("name", GOLDEN)
def test_golden_values(name):
    loss = MODELS.build({"type": name, "loss_weight": 1}).eval()
    assert [loss(*OVERLAPPING).item(), loss(*DISJOINT).item()] == near(list(GOLDEN[name]))


@pytest.mark.parametrize("name", GOLDEN)
def test_padding_and_perfect_boxes_have_finite_gradients(name):
    pred = torch.tensor([[1.0, 1, 5, 5], [1, 1, 5, 5], [2, 2, 2, 2]], requires_grad=True)
    target = torch.tensor([[1.0, 1, 5, 5], [0, 0, 0, 0], [0, 0, 0, 0]])
    value = MODELS.build({"type": name})(pred, target, torch.tensor([[1.0], [0], [0]]))
    value.backward()
    assert value.item() == near(0)
    assert pred.grad.isfinite().all() and not pred.grad[1:].any()


def test_wiou_gain():
    outlierness = torch.tensor([0.5, 1, 3, 5, 1.557986984, 22 / 31], dtype=torch.float64)
    gains = [0.829340267, 1.203333333, 1, 0.461680517, 1.310415107, 1.028905287]
    assert WIoULoss().gain(outlierness).tolist() == near(gains)


def test_wiou_detaches_the_gain_and_the_diagonal():
    loss = WIoULoss(loss_weight=1).eval()
    loss.running_mean.fill_(0.5)
    pred = OVERLAPPING[0].clone().requires_grad_()
    value = loss(pred, OVERLAPPING[1])
    value.backward()
    assert value.item() == near(0.990798789)
    assert pred.grad[0].tolist() == near([-0.079078575, -0.065689402, -0.148812214, -0.135423041])


def test_wiou_mean_moves_before_use_and_is_saved():
    loss = WIoULoss(loss_weight=1)
    assert loss(*OVERLAPPING).item() == near(0.781245278)
    assert loss.state_dict()["running_mean"].item() == near(0.999971253)


def test_wiou_mean_is_unweighted_and_counts_only_positives():
    loss = WIoULoss(momentum=0.5)
    pred, target = torch.cat([OVERLAPPING, DISJOINT, DISJOINT], dim=1)
    loss(pred, target, torch.tensor([0.1, 0.9, 0]))
    expected = 0.5 + 0.5 * (22 / 31 + 1) / 2
    assert loss.running_mean.item() == near(expected)
    loss(pred, target, torch.zeros(3))
    loss(pred[:0], target[:0])
    assert loss.running_mean.item() == near(expected)


def test_wiou_momentum_can_follow_the_run():
    following, fixed = WIoULoss(momentum="run"), WIoULoss()
    for loss in (following, fixed):
        loss.set_run_length(200)
    assert (1 - following.momentum) ** 200 == near(0.05)
    assert fixed.momentum == pytest.approx(9.9016e-5, rel=1e-4)
