import json
import os
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import save_file

from mmfloat.engine.config.loading import load_model_settings
from mmfloat.engine.resuming import read_checkpoint
from mmfloat.errors import UserError
from mmfloat.inference.model_file import load_model, read_model, save_model
from mmfloat.inference.model_info import ModelInfo
from mmfloat.models.build import build_detector, with_classes


def test_a_model_file_describes_itself(trained):
    model, info = load_model(trained / "last.safetensors")
    logged = json.loads((trained / "metrics.json").read_text())["last"]
    assert (info.classes, info.img_scale) == (list(logged["per_class"]), 128)
    assert info.score_threshold == logged["score_threshold"]
    assert model.bbox_head.num_classes == 5 and not model.training


@pytest.mark.parametrize(
    "neck",
    [
        {"type": "os.mkdir", "path": "ran"},
        {"type": "mmdet.os.mkdir", "path": "ran"},
        {"type": "mmdet.KnowledgeDistillationSingleStageDetector", "teacher_config": "ran.py"},
        {"type": "SSAM", "_scope_": "ran"},
    ],
)
def test_loading_a_model_file_runs_no_code(trained, neck):
    weights, info = read_model(trained / "last.safetensors")
    save_model(Path("odd.safetensors"), weights, replace(info, architecture=info.architecture | {"neck": neck}))
    with pytest.raises(UserError, match=r"not a registered part|_scope_"):
        load_model(Path("odd.safetensors"))
    assert not Path("ran").exists()


def test_loading_a_checkpoint_runs_no_code():
    class Maker:
        def __reduce__(self):
            return os.mkdir, ("ran",)

    torch.save({"format_version": 1, "meta": Maker()}, "odd.pth")
    with pytest.raises(UserError, match="not an mmfloat checkpoint"):
        read_checkpoint(Path("odd.pth"))
    assert not Path("ran").exists()


def test_damaged_foreign_and_newer_files_are_explained(trained):
    Path("cut.safetensors").write_bytes((trained / "last.safetensors").read_bytes()[:99_999])
    Path("cut.pth").write_bytes((trained / "checkpoint.pth").read_bytes()[:99_999])
    save_file({"x": torch.zeros(1)}, "foreign.safetensors")
    save_file({"x": torch.zeros(1)}, "newer.safetensors", {"mmfloat": json.dumps({"format_version": 99})})
    for name, words in (("cut", "damaged"), ("foreign", "not an mmfloat"), ("newer", "Upgrade"), ("none", "no model")):
        with pytest.raises(UserError, match=words):
            read_model(Path(f"{name}.safetensors"))
    with pytest.raises(UserError, match="damaged"):
        read_checkpoint(Path("cut.pth"))


@pytest.mark.parametrize("config", ["yolow_flow", "comparisons/yolov6s_flow", "comparisons/yolov7_tiny_flow"])
@torch.no_grad()
def test_every_family_of_network_predicts_the_same_from_its_model_file(config):
    settings = json.loads(json.dumps(with_classes(load_model_settings(config), 2)))
    model, image = build_detector(settings).eval(), torch.rand(1, 3, 64, 96)
    save_model(Path("model.safetensors"), model.state_dict(), ModelInfo(settings, ["a", "b"], 96))
    torch.testing.assert_close(load_model(Path("model.safetensors"))[0].decode(image), model.decode(image))
