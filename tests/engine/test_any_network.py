"""Whatever trains can be detected with and exported, by mmfloat and by MMDetection's functions."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from mmdet.apis import DetInferencer, inference_detector, init_detector
from safetensors.torch import save_file

from mmfloat import Detector
from mmfloat.engine.config.loading import find_config
from mmfloat.errors import UserError
from mmfloat.inference.model_info import read_info
from mmfloat.models.backbones.timm import TimmBackbone
from tests.engine.test_processes import run
from tests.helpers import ROOT, as_validated, child, make_runner, read_rows, slow

SMALL = {"img_scale": 128, "train_dataloader.sampler.crops_per_epoch": 16, "model.test_cfg.score_thr": 0}
SMALL |= {"default_hooks.ema": None}
IMAGENET = "data_preprocessor=dict(mean=[123.7, 116.3, 103.5], std=[58.4, 57.1, 57.4])"
LEVELS = "neck=dict(in_channels={0}), bbox_head=dict(in_channels={0})"
STOCK_HEAD = """dict(
    _delete_=True, type="YOLOXHead",
    head_module=dict(type="YOLOXHeadModule", num_classes=1, in_channels=32, feat_channels=32),
)"""
NETWORKS = {
    "mmdet": f"backbone=dict(_delete_=True, type='mmdet.ResNet', depth=18, base_channels=16), {IMAGENET}, "
    + LEVELS.format([32, 64, 128]),
    "timm": f"backbone=dict(_delete_=True, type='TimmBackbone', model_name='mobilenetv3_small_050'), {IMAGENET}, "
    + LEVELS.format([16, 24, 288]),
    "stock head": "neck=dict(_delete_=True, type='mmdet.FPN', in_channels=[32, 64, 96, 128], out_channels=32, "
    f"start_level=1, num_outs=3), bbox_head={STOCK_HEAD}, "
    "train_cfg=dict(assigner=dict(_delete_=True, type='mmdet.SimOTAAssigner', "
    "iou_calculator=dict(type='mmdet.BboxOverlaps2D')))",
}


def validated_scores(runner):
    found = runner.state.evaluation.found
    return found.scores[found.images == 0][:5]


@pytest.mark.parametrize("network", [*slow("mmdet", "timm"), "stock head"])
def test_any_registered_network_detects_and_exports_as_it_validated(cli, scenes, network):
    runner = make_runner(child(f"model = dict({NETWORKS[network]})"), scenes, SMALL)
    runner.train()
    assert "train_cfg" not in read_info(Path("run/last.safetensors")).architecture
    cli("export", "run/last.safetensors", "--format", "onnx")
    for model in ("run/last.safetensors", "run/last.onnx"):
        found = as_validated(Detector(model, precision="float32"))(scenes / "val/generated_val_0000.jpg")
        np.testing.assert_allclose(found.scores[:5], validated_scores(runner), rtol=1e-2)


OWN_PARTS = """
from mmyolo.registry import MODELS
from torch import nn
from mmfloat.models.losses.iou_losses import PairLoss

@MODELS.register_module()
class OwnLoss(PairLoss):
    def per_pair(self, pred, target):
        return (pred - target).abs().sum(-1)

@MODELS.register_module()
class OwnBlock(nn.Conv2d):
    def __init__(self, in_channels):
        super().__init__(in_channels, in_channels, 1)
"""


def test_a_users_own_loss_and_block_need_no_import_to_detect_and_export(scenes):
    Path("own_parts.py").write_text(OWN_PARTS)
    text = "custom_imports = dict(imports=['own_parts'])\n"
    text += "model = dict(backbone=dict(block=dict(type='OwnBlock')), bbox_head=dict(loss_bbox=dict(type='OwnLoss')))"
    runner = make_runner(child(text), scenes, SMALL)
    runner.train()
    assert "OwnLoss" not in json.dumps(read_info(Path("run/last.safetensors")).architecture)
    detect = ["detect", str(scenes / "val/generated_val_0000.jpg"), "--score-threshold=0", "--model"]
    commands = [
        [*detect, "run/last.safetensors", "--out=graph", "--precision=float32"],
        ["export", "run/last.safetensors", "--format=onnx"],
        [*detect, "run/checkpoint.pth"],
        [*detect, "run/checkpoint.pth", "--out=code", "--backend=torch", "--imports", "own_parts"],
    ]
    done = run(sys.executable, "-c", f"from mmfloat.cli import main; print([main(each) for each in {commands!r}])")
    assert done.stdout.endswith("[0, 0, 1, 0]\n") and "--imports" in done.stderr, done.stderr
    for folder in ("graph", "code"):
        scores = [float(row["score"]) for row in read_rows(f"{folder}/detections.csv")[:5]]
        # One row for each object, where validation has one for each of its classes.
        validated = runner.state.evaluation.found.scores
        assert scores[0] == pytest.approx(validated_scores(runner)[0], abs=2e-4)
        assert all(abs(validated - score).min() < 2e-4 for score in scores)


def test_timms_pretrained_weights_come_when_training_starts_and_only_then(monkeypatch):
    import timm

    asked, create = [], timm.create_model

    def with_sevens(name, pretrained, **options):
        asked.append(pretrained)
        network = create(name, False, **options)
        return network.apply(lambda layer: [p.data.fill_(7) for p in layer.parameters()]) if pretrained else network

    monkeypatch.setattr(timm, "create_model", with_sevens)
    backbone = TimmBackbone("resnet10t", pretrained=True)
    assert asked == [False]
    backbone.init_weights()
    assert all((parameter == 7).all() for parameter in backbone.parameters())
    with pytest.raises(UserError, match="no model"):
        TimmBackbone("hf-hub:someone/resnet18")


@pytest.fixture(params=["export", "config and checkpoint", "logged config and model file"])
def config_and_weights(request, cli, trained):
    if request.param == "export":
        cli("export", trained / "last.safetensors", "--format", "mmdet", "--out", "exported")
        return "exported/config.py", "exported/weights.pth"
    if request.param == "config and checkpoint":
        # A config states another count of classes than its data has.
        return child(
            "model = dict(bbox_head=dict(head_module=dict(num_classes=2)))", "mmfloat::yolov8_hsh_crops.py"
        ), str(trained / "checkpoint.pth")
    return str(next(trained.glob("*/config.py"))), str(trained / "last.safetensors")


def test_mmdetections_functions_and_sahi_give_our_boxes_and_names(config_and_weights, trained, scenes):
    from sahi import AutoDetectionModel
    from sahi.predict import get_prediction

    config, weights = config_and_weights
    photo = str(scenes / "val/generated_val_0000.jpg")
    detector = Detector(trained / "last.safetensors", backend="torch", score_threshold=0)
    ours = detector(photo)[:3]

    model = init_detector(config, weights, device="cpu")
    assert list(model.dataset_meta["classes"]) == detector.classes
    inferred = DetInferencer(config, weights, device="cpu", show_progress=False)(
        [photo] * 2, batch_size=2, out_dir="seen"
    )
    assert Path("seen/vis/generated_val_0000.jpg").exists()
    for found in (inference_detector(model, photo).pred_instances, inferred["predictions"][1]):
        for key, expected in zip(("bboxes", "scores", "labels"), vars(ours).values(), strict=True):
            np.testing.assert_allclose(found[key][:3], expected, atol=1e-3)

    wrapped = AutoDetectionModel.from_pretrained(
        "mmdet", weights, config_path=config, device="cpu", confidence_threshold=0.01
    )
    best = max(get_prediction(photo, wrapped).object_prediction_list, key=lambda each: each.score.value)
    assert best.category.name == detector.classes[ours.labels[0]]
    np.testing.assert_allclose(best.bbox.to_xyxy(), ours.boxes[0], atol=0.5)


def test_mmdetections_functions_tile_as_the_model_does_and_refuse_other_networks(trained):
    folder = ROOT / "tests/fixtures/format_2"
    model = init_detector(str(folder / "config.py"), str(folder / "checkpoint.pth"), device="cpu")
    pixels = np.random.default_rng(0).integers(256, size=(150, 400, 3), dtype=np.uint8)
    found = inference_detector(model, pixels)
    ours = as_validated(Detector(folder / "checkpoint.pth", backend="torch", tile_scale=0.5))(pixels[..., ::-1])
    assert len(found.views) > 1
    np.testing.assert_allclose(found.pred_instances.scores[:5], ours.scores[:5], atol=1e-4)
    with pytest.raises(UserError, match="another network"):
        init_detector(str(find_config("mmfloat_n")), str(trained / "checkpoint.pth"), device="cpu")


def test_a_valid_file_of_another_tool_is_never_called_damaged(cli, scenes):
    layer = torch.nn.Conv2d(3, 4, 1)
    torch.save({"model": layer}, "objects.pt")
    torch.save({"model": layer}, "old_objects.pth", _use_new_zipfile_serialization=False)
    torch.save(layer.state_dict(), "weights.pth")
    torch.save({"state_dict": layer.state_dict(), "meta": {"cfg": "model = dict(type='FasterRCNN')"}}, "rcnn.pth")
    torch.jit.script(layer).save("script.pt")
    torch.onnx.export(layer, (torch.zeros(1, 3, 4, 4),), "graph.onnx", dynamo=False)
    save_file(layer.state_dict(), "weights.safetensors")
    Path("darknet.weights").write_bytes(bytes(range(200)))
    commands = [("eval", "--model"), ("test", "mmfloat_n"), ("train", "--weights"), ("train", "--resume")]
    for file in [path.name for path in Path().glob("*.*")]:
        for command in commands[:1] if file.endswith("onnx") else commands:
            error = cli(*command, file, "--data", scenes, status=1).err
            assert file in error and "damaged" not in error, (command, error)
