import math

import numpy as np
import pytest
import torch
from mmengine import ConfigDict, DefaultScope, MessageHub
from mmyolo.registry import MODELS

from mmfloat.engine.config.loading import load_model_settings
from mmfloat.models.assigners.task_aligned import NeighbourhoodAssigner
from mmfloat.models.build import build_detector, with_classes
from mmfloat.models.heads import stock
from mmfloat.models.heads.grid import make_grid
from tests.helpers import CPU, random_boxes, targets_of

STRIDES = [4, 8, 16]


def make_heads():
    """Ours and MMYOLO's, with the same weights."""
    module = dict(type="YOLOv8HeadModule", num_classes=3, in_channels=[16, 16, 16], featmap_strides=STRIDES)
    stock_assigner = dict(type="BatchTaskAlignedAssigner", num_classes=3, use_ciou=True, topk=10, alpha=0.5, eps=1e-9)
    with DefaultScope.overwrite_default_scope("mmyolo"):
        ours = MODELS.build(
            dict(
                type="FloatYOLOv8Head",
                head_module=module,
                loss_bbox=dict(type="CIoULoss"),
                train_cfg=dict(assigner=dict(type="NeighbourhoodAssigner")),
            )
        )
        stock = MODELS.build(
            dict(
                type="YOLOv8Head",
                head_module=module,
                prior_generator=dict(type="mmdet.MlvlPointGenerator", offset=0.5, strides=STRIDES),
                train_cfg=ConfigDict(assigner=stock_assigner),
            )
        )
    for tower in ours.head_module.reg_preds:
        tower[-1].bias.data = -0.5 * torch.arange(16.0).repeat(4)  # boxes of the targets' size, as in training
    stock.load_state_dict(ours.state_dict())
    return ours, stock


@pytest.mark.parametrize("counts", [(3, 0), (1, 12), (40, 25), (0, 0)])
@pytest.mark.parametrize("seed", range(3))
def test_losses_and_gradients_equal_mmyolos(counts, seed):
    torch.manual_seed(seed)
    rng = np.random.default_rng(seed)
    ours, stock = make_heads()
    features = [torch.randn(2, 16, 64 // stride, 96 // stride) for stride in STRIDES]
    # Large enough for ten candidates each; with fewer, the stock top-k breaks ties at zero arbitrarily.
    boxes = [random_boxes(rng, count, np.array([96, 64]), 13, 40) for count in counts]
    labels = [rng.integers(3, size=count) for count in counts]
    rows = np.vstack([np.column_stack([np.full(len(b), i), labels[i], b]) for i, b in enumerate(boxes)])

    actual = ours.loss(features, targets_of(boxes, labels))
    expected = stock.loss(features, {"bboxes_labels": torch.tensor(rows, dtype=torch.float32), "img_metas": [{}, {}]})
    torch.testing.assert_close(actual, expected, rtol=1e-4, atol=1e-5)
    gradients = [
        torch.autograd.grad(sum(losses.values()), list(head.parameters()))
        for losses, head in ((actual, ours), (expected, stock))
    ]
    torch.testing.assert_close(*gradients, rtol=1e-2, atol=2e-3)


def assign(box, min_box_size, size=64):
    grid = make_grid(((size // 4, size // 4),), (4,), CPU)
    asked = []

    def decode(cells):
        asked.append(len(cells))
        return torch.cat([grid.points[cells] - 4, grid.points[cells] + 4], 1)

    logits = torch.zeros(1, len(grid.points), 1)
    return NeighbourhoodAssigner(min_box_size=min_box_size)(decode, logits, grid, targets_of([[box]])), sum(asked)


def test_a_box_between_cell_centres_needs_the_tiny_box_switch():
    between = [10.5, 10.5, 13.5, 13.5]
    assert not assign(between, 0)[0].scores.any()
    assert (assign(between, 8)[0].scores > 0).sum() == 4


def test_assignment_cost_follows_the_boxes_not_the_image():
    box = [10, 10, 30, 30]
    assert assign(box, 0, size=64)[1] == assign(box, 0, size=1024)[1] < 64


def test_boxes_keep_their_precision_under_bfloat16():
    head = make_heads()[0].eval()
    for tower in head.head_module.reg_preds:
        torch.nn.init.zeros_(tower[-1].weight)
    with torch.autocast("cpu", torch.bfloat16):
        boxes, _ = head.decode([torch.randn(1, 16, 16 // stride, 1024 // stride) for stride in STRIDES])
    torch.testing.assert_close((boxes[0, :256, 0] + boxes[0, :256, 2]) / 2, torch.arange(2.0, 1024, 4))


def test_class_prior_follows_the_canvas():
    head = make_heads()[0]
    head.set_canvas_size(1024)
    assert head.head_module.cls_preds[0][-1].bias[0].item() == pytest.approx(math.log(5 / 3 / 256**2))


def test_anchor_head_gains_follow_the_canvas_and_classes():
    model = build_detector(with_classes(load_model_settings("ablations/yolow/01_yolov5s"), 8))
    model.start_run(320, 100)
    assert (model.bbox_head.loss_obj.loss_weight, model.bbox_head.loss_cls.loss_weight) == (0.25, 0.05)


@pytest.mark.parametrize("config", ["ablations/yolow/01_yolov5s", "comparisons/yolov6s_flow"])
@torch.no_grad()
def test_stock_heads_decode_as_they_predict(config):
    torch.manual_seed(0)
    model = build_detector(with_classes(load_model_settings(config), 2)).eval()
    features = model.extract_feat(torch.rand(1, 3, 64, 96))
    boxes, scores = stock.decode(model.bbox_head, features)
    expected = model.bbox_head.predict_by_feat(
        *model.bbox_head(features),
        batch_img_metas=[{"ori_shape": (64, 96), "scale_factor": (1, 1)}],
        cfg=ConfigDict(multi_label=True, max_per_img=10**6),
        with_nms=False,
    )[0]
    torch.testing.assert_close(scores.flatten().sort(descending=True)[0], expected.scores)
    clipped = boxes[0].clamp(torch.zeros(4), torch.tensor([96.0, 64, 96, 64])).repeat(2, 1)
    torch.testing.assert_close(clipped.sort(0)[0], expected.bboxes.sort(0)[0])


@pytest.mark.parametrize(
    ("config", "term"),
    [
        ("yolov8_hsh_floater", "loss_cls"),
        ("ablations/yolow/01_yolov5s", "loss_obj"),
        ("comparisons/yolov7_tiny_flow", "loss_obj"),
        ("comparisons/yolov6s_flow", "loss_cls"),
    ],
)
def test_ignore_regions_are_not_background_but_objects_in_them_are_learnt(config, term):
    torch.manual_seed(0)
    MessageHub.get_current_instance().update_info("epoch", 9)
    model = build_detector(with_classes(load_model_settings(config), 2))
    images, whole, left = torch.rand(2, 3, 64, 64), [[0, 0, 64, 64]], [[0, 0, 32, 64]]

    def losses(boxes, regions):
        return {name: value.item() for name, value in model(images, targets_of(boxes, None, regions), "loss").items()}

    plain, half, nothing = (losses([[], []], regions)[term] for regions in (None, [left, left], [whole, whole]))
    assert half == pytest.approx(plain / 2, rel=0.2)
    assert nothing == pytest.approx(0, abs=1e-6)
    box = [[10, 10, 34, 34]]
    inside = losses([box, []], [whole, whole])
    assert inside["loss_bbox"] == pytest.approx(losses([box, []], None)["loss_bbox"], rel=0.2)
    assert 0 < inside[term] < losses([box, []], None)[term]


def test_mmyolos_own_box_loss_has_the_same_weight_as_ours():
    values = []
    for loss in ({"type": "CIoULoss"}, {"type": "IoULoss", "iou_mode": "ciou", "loss_weight": 7.5}):
        settings = load_model_settings("yolov8n_iwhr")
        settings["bbox_head"]["loss_bbox"] = loss
        torch.manual_seed(0)
        values.append(build_detector(settings)(torch.rand(2, 3, 64, 64), targets_of([[[9, 9, 50, 60]], []]), "loss"))
    torch.testing.assert_close(*values)
