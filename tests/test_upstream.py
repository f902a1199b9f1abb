import importlib
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
import torch
from mmengine import Config, DefaultScope
from mmengine.optim import OptimWrapper

from mmfloat.engine.config.loading import shipped_configs
from mmfloat.errors import UserError
from mmfloat.models.build import build_detector
from mmfloat.upstream import compiled_ops, convs, opencv
from tests.helpers import ROOT

LITE = pytest.mark.skipif(not isinstance(sys.modules["mmcv._ext"], compiled_ops._MissingOps), reason="mmcv is compiled")


def test_mmcv_nms_works():
    from mmcv.ops import nms

    boxes = torch.tensor([[0.0, 0, 10, 10], [1, 1, 10, 10], [20, 20, 30, 30]])
    assert nms(boxes, torch.tensor([0.5, 0.9, 0.7]), 0.5)[1].tolist() == [1, 2]


@LITE
def test_any_other_compiled_op_says_what_is_missing():
    from mmcv.ops import roi_align

    with pytest.raises(UserError, match="roi_align_forward"):
        roi_align(torch.zeros(1, 1, 4, 4), torch.zeros(1, 5), 2)


def test_a_compiled_mmcv_is_left_alone(monkeypatch, tmp_path):
    import mmcv

    (tmp_path / "_ext.py").write_text("compiled = True")
    monkeypatch.delitem(sys.modules, "mmcv._ext")
    monkeypatch.setattr(mmcv, "__path__", [str(tmp_path)])
    compiled_ops.provide_mmcv_ops()
    assert importlib.import_module("mmcv._ext").compiled is True


def test_a_missing_libgl_is_explained(monkeypatch):
    def fail(name):
        raise ImportError("libGL.so.1: cannot open shared object file")

    monkeypatch.setattr(importlib, "import_module", fail)
    with pytest.raises(UserError, match="apt-get install libgl1"):
        opencv.import_opencv()


def test_strided_pointwise_convs_are_split_without_changing_their_values():
    model, x = torch.nn.Sequential(torch.nn.Conv2d(3, 8, 1, stride=2)), torch.randn(2, 3, 9, 8)
    expected = model(x)
    convs.split_strided_pointwise_convs(model)
    assert model[0].stride == (1, 1)
    torch.testing.assert_close(model(x), expected)


def test_new_blocks_train_in_a_stock_config():
    Path("stock.py").write_text("""
_base_ = "mmyolo::yolov8/yolov8_n_syncbn_fast_8xb16-500e_coco.py"
custom_imports = dict(imports=["mmfloat.engine"])
names = ("HorBlock_G", "gnConv", "SSAM", "SPPAUG")
blocks = [dict(cfg=dict(type=name), stages=(False, True, False, False)) for name in names]
model = dict(backbone=dict(plugins=blocks), bbox_head=dict(loss_bbox=dict(_delete_=True, type="WIoULoss")))
""")
    cfg = Config.fromfile("stock.py")
    assert "_scope_" not in cfg.train_dataloader.collate_fn
    model = build_detector(cfg.model)
    batch = {
        "inputs": torch.randint(255, (2, 3, 64, 64), dtype=torch.uint8),
        "data_samples": {"bboxes_labels": torch.tensor([[0, 3, 8, 8, 50, 50.0]])},
    }
    scale = model.backbone.stage2[2].mlp_scale
    before = scale.detach().clone()
    with DefaultScope.overwrite_default_scope("mmyolo"):
        model.train_step(batch, OptimWrapper(torch.optim.SGD(model.parameters(), 0.1)))
    assert model.bbox_head.loss_bbox.running_mean < 1 and not torch.equal(scale, before)


def test_the_wheel_is_pure_python_and_ships_every_config(tmp_path):
    skipped = shutil.ignore_patterns(".*", "work_dirs", "data", "build", "*.egg-info", "__pycache__")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=skipped)
    build = "from setuptools import build_meta; build_meta.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)
    (wheel,) = tmp_path.glob("mmfloat-*-py3-none-any.whl")
    zipfile.ZipFile(wheel).extractall("installed")
    code = "from mmfloat.engine.config import loading as c; "
    code += "print(c.find_config('yolow_flow'), len(list(map(c.read_config, c.shipped_configs()))))"
    printed = subprocess.run([sys.executable, "-c", code], cwd="installed", check=True, capture_output=True, text=True)
    assert printed.stdout.split() == [
        str(tmp_path / "installed/mmfloat/configs/yolow_flow.py"),
        str(len(shipped_configs())),
    ]
