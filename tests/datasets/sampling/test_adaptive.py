import numpy as np
import pytest
import torch

from mmfloat.datasets.sampling.adaptive import AdaptiveCropSampler
from mmfloat.datasets.sampling.frames import FrameCache
from mmfloat.datasets.transforms.optics import motion_blurred
from mmfloat.ops.boxes import sides
from tests.helpers import labelled, plan_of


def sampler_of(images, **settings):
    frames = FrameCache(images, 1000, budget=0)
    return AdaptiveCropSampler(frames=frames, img_scale=1000, seed=0, max_epochs=10, **settings)


def alone(side, label=0):
    return labelled([[300, 300, 300 + side, 300 + side]], [label])


def test_crops_follow_their_objects_size_and_large_ones_fit_whole():
    sampler = sampler_of([alone(20)] * 20 + [alone(400)] * 5, object_share=1)
    plans = [plan_of(sampler, 0, number) for number in range(60)]
    assert sampler.canvas_size == 512
    assert {(len(plan.windows), *np.unique(sides(plan.boxes).round())) for plan in plans} == {(25, 20), (1, 400)}


@pytest.mark.parametrize(("balance", "share"), [(0, 1 / 50), (0.5, 1 / 8), (1, 1 / 2)])
def test_rare_classes_are_drawn_more_often(balance, share):
    sampler = sampler_of([alone(20)] * 49 + [alone(20, 1)], object_share=1, class_balance=balance)
    labels = np.concatenate([plan_of(sampler, 0, number).labels for number in range(300)])
    assert labels.mean() == pytest.approx(share, rel=0.25)


@pytest.mark.parametrize("ignore_cut", [True, False])
def test_cut_objects_are_ignored_instead_of_taught_as_background(ignore_cut):
    row = labelled([[x, 300, x + 30, 330] for x in range(0, 960, 30)])
    plan = plan_of(sampler_of([row], object_share=1, min_visible=0.8, ignore_cut=ignore_cut), 0, 0)
    assert sides(plan.boxes)[:, 0].min() > 24
    assert sides(np.vstack([plan.boxes, plan.ignore_regions]))[:, 0].sum() == 16 * 96 or not ignore_cut
    assert bool(len(plan.ignore_regions)) == ignore_cut


def test_background_crops_aim_at_false_alarms():
    sampler = sampler_of([alone(20)] * 3, object_share=0, false_alarm_share=0.5)
    sampler.false_alarms = np.array([[2, 800, 800, 820, 820.0]])
    windows = [window for number in range(30) for window in plan_of(sampler, 0, number).windows]
    aimed = [index == 2 and min(each.source[:2]) >= 724 and max(each.source[:2]) <= 800 for index, each in windows]
    assert np.mean(aimed) == pytest.approx(0.5, abs=0.08)


def test_only_a_share_is_varied_and_the_last_epochs_are_plain():
    sampler = sampler_of([alone(20)], scale_range=(0.5, 2), varied_share=0.4, plain_share=0.2)
    for epoch, share in ((7, 0.4), (8, 0)):
        plans = [plan_of(sampler, epoch, number) for number in range(50)]
        assert np.mean([plan.varied for plan in plans]) == pytest.approx(share, abs=0.03)
        assert all((sides(plan.boxes).max(initial=20) != 20) <= plan.varied for plan in plans)


def test_motion_blur_spreads_a_point_evenly_about_itself():
    canvas = torch.zeros(3, 9, 9)
    canvas[:, 4, 4] = 100
    assert motion_blurred(canvas, (4, 0))[0, 4].tolist() == [0, 0, 20, 20, 20, 20, 20, 0, 0]


@pytest.mark.parametrize("side", [480, 1400])
def test_a_rare_class_of_large_objects_is_learnt_even_if_it_outgrows_the_input(side):
    rafts = [labelled([[100, 100, 100 + side, 100 + side]], [1], path="raft.jpg", size=(3000, 3000))]
    frames = FrameCache([alone(20)] * 400 + rafts, {rafts[0].path: 3000, alone(20).path: 1000}, 0)
    sampler = AdaptiveCropSampler(frames=frames, img_scale=1000, seed=0, max_epochs=1, min_visible=0.8, ignore_cut=True)
    assert sum(plan_of(sampler, 0, number).labels.sum() for number in range(60)) > 3
