"""What earlier releases stored must open in every later one. Never regenerate these fixtures."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from mmfloat import Detector
from mmfloat.engine.checkpoint import read_weights
from tests.helpers import ROOT, assert_same

FORMAT_1 = ROOT / "tests/fixtures/format_1"


@pytest.mark.parametrize("backend", ["torch", "openvino"])
def test_a_model_file_of_format_1_finds_what_it_found(backend):
    detector = Detector(FORMAT_1 / "last.safetensors", backend=backend, precision="float32", score_threshold=0)
    found = detector(FORMAT_1 / "scenes/val/generated_val_0000.jpg")[:5]
    for name, expected in json.loads((FORMAT_1 / "detections.json").read_text()).items():
        if backend == "torch" or name == "scores":  # the scores nearly tie, so rounding reorders the boxes
            np.testing.assert_allclose(getattr(found, name), expected, atol=2e-3)
    assert detector.pipeline.tiling.enabled is False  # as it was trained and scored


def test_a_checkpoint_of_format_1_is_scored_and_resumed(cli):
    assert_same(*(read_weights(FORMAT_1 / name)[0] for name in ("checkpoint.pth", "last.safetensors")))
    shutil.copytree(FORMAT_1, "old")
    options = ("--data", "old/scenes", "--work-dir", "old")
    assert cli("test", "old/config.py", "old/checkpoint.pth", *options, "--json").json["images"] == 2
    assert "continues after epoch 1" in cli("train", "old/config.py", *options, "--resume", "--epochs", 2).out
    assert [row["epoch"] for row in json.loads(Path("old/metrics.json").read_text())["history"]] == [1, 2]
