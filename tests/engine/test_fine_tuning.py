import os
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine import Config, DefaultScope
from mmengine.logging import HistoryBuffer
from mmyolo.registry import MODELS

from mmfloat.engine.config.loading import load_model_settings
from mmfloat.engine.fine_tuning import StartWeights
from mmfloat.errors import UserError
from mmfloat.models.build import build_detector, with_classes
from tests.helpers import QUICK


@pytest.mark.parametrize(
    "config", ["mmfloat_n", "yolov8n_iwhr", "ablations/yolow/01_yolov5s", "comparisons/yolov7_tiny_flow"]
)
@torch.no_grad()
def test_classes_keep_their_scores_under_a_new_order_and_count(config):
    settings, image = load_model_settings(config), torch.rand(1, 3, 64, 64)
    old, new = (build_detector(with_classes(settings, count)).eval() for count in (2, 3))
    for parameter in old.bbox_head.parameters():
        parameter += 0.05 * torch.randn_like(parameter)
    account = StartWeights(Path("old"), old.state_dict(), ["Can", "bag"]).load_into(
        new, settings, ["bag", "tyre", "can"]
    )
    assert "100.0%" in account and "kept: bag, can. New: tyre" in account
    (old_boxes, old_scores), (new_boxes, new_scores) = old.decode(image), new.decode(image)
    torch.testing.assert_close((new_boxes, new_scores[..., [2, 0]]), (old_boxes, old_scores))


@torch.no_grad()
def test_a_stock_mmyolo_checkpoint_loads_whole():
    Path("stock.py").write_text("_base_ = 'mmyolo::yolov8/yolov8_n_syncbn_fast_8xb16-500e_coco.py'")
    stock_settings = with_classes(Config.fromfile("stock.py").model, 2)
    with DefaultScope.overwrite_default_scope("mmyolo"):
        stock = MODELS.build(stock_settings).eval()
    history = HistoryBuffer([1.0, 2.0], [1, 1])
    extras = {"message_hub": {"log_scalars": {"loss": history}, "runtime_info": {"best": np.float64(0.3)}}}
    torch.save(
        {"meta": {"dataset_meta": {"classes": ("a", "b")}}, "state_dict": stock.state_dict(), **extras}, "stock.pth"
    )

    settings, image = load_model_settings("yolov8n_iwhr"), torch.rand(1, 3, 64, 64)
    model = build_detector(with_classes(settings, 2)).eval()
    assert "100.0%" in StartWeights.read("stock.pth").load_into(model, settings, ["a", "b"])
    torch.testing.assert_close(model.bbox_head.head_module(model.extract_feat(image)), stock(image, mode="tensor"))


def test_a_checkpoint_with_code_is_refused_wherever_one_is_loaded(cli, scenes):
    class Maker:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    torch.save({"state_dict": {}, "meta": Maker()}, "odd.pth")
    for command in (
        ("train", "--weights"),
        ("train", "--resume"),
        ("test", "mmfloat_n"),
        ("eval", "--model"),
        ("quantise",),
    ):
        assert "odd.pth" in cli(*command, "odd.pth", "--data", scenes, status=1).err
    assert not Path("ran").exists()


def test_training_from_the_shipped_weights_reports_what_it_loaded(cli, scenes):
    options = ("--data", scenes, "--weights", "shipped", *QUICK)
    assert "100.0% of the weights.\n  Classes kept: none. New: bottle, carton" in cli("train", *options).out
    in_place = ("--weights", "work_dirs/mmfloat_n/last.safetensors", "--overwrite")
    assert "which it starts from" in cli("train", *options, *in_place, status=1).err
    assert "another network" in cli("train", "yolov8_hsh_crops", *options, status=1).err


def test_weights_that_barely_fit_are_refused():
    settings = load_model_settings("mmfloat_n")
    with pytest.raises(UserError, match="fits 0%"):
        StartWeights(Path("x"), {"other": torch.zeros(1)}, []).load_into(build_detector(settings), settings, ["a"])


@pytest.mark.parametrize(
    ("options", "fine_tunes"),
    [
        ((), True),
        (("--from-scratch",), False),
        (("--cfg-options", "model.backbone.depths=[0,1,1,1]"), False),
        (("yolov8_hsh_crops",), False),
    ],
)
def test_the_default_network_starts_from_the_shipped_weights(cli, scenes, options, fine_tunes):
    assert ("Started from" in cli("train", *options, "--data", scenes, *QUICK).out) == fine_tunes


def test_the_fast_model_scores_one_class_of_any_name(cli, scenes):
    options = ("--model", "fast", "--data", scenes, "--json")
    assert list(cli("eval", *options, "--rename", "*=rubbish").json["per_class"]) == ["plastic"]
    assert "--rename" in cli("eval", *options, status=1).err
