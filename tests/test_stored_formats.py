"""What earlier releases stored must open in every later one. Never regenerate these fixtures."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from mmfloat import Detector
from mmfloat.engine.config.loading import load_config
from mmfloat.engine.identity import run_identity
from mmfloat.engine.resuming import refuse_other_run
from mmfloat.errors import UserError
from mmfloat.inference.model_file import read_model
from mmfloat.models.build import with_classes
from tests.helpers import ROOT, as_validated, assert_same

FORMAT_1, FORMAT_2 = (ROOT / f"tests/fixtures/format_{version}" for version in (1, 2))
SCENES = FORMAT_1 / "scenes"
STORED_SETTINGS = json.loads((FORMAT_2 / "settings.json").read_text())


@pytest.mark.parametrize("folder", [FORMAT_1, FORMAT_2], ids=lambda folder: folder.name)
@pytest.mark.parametrize(
    ("file", "backend"), [("last.safetensors", "torch"), ("last.safetensors", "openvino"), ("checkpoint.pth", "torch")]
)
def test_a_stored_model_finds_what_it_found(folder, file, backend):
    detector = as_validated(Detector(folder / file, backend=backend, precision="float32"))
    found = detector(SCENES / "val/generated_val_0000.jpg")[:5]
    for name, expected in json.loads((folder / "detections.json").read_text()).items():
        if backend == "torch" or name == "scores":  # the scores nearly tie, so rounding reorders the boxes
            np.testing.assert_allclose(getattr(found, name), expected, atol=2e-3)
    # As it was trained and scored.
    assert detector.pipeline.scales.finest == (None if folder == FORMAT_1 else 1)


def test_the_int8_graph_of_format_2_runs():
    detector = Detector(FORMAT_2 / "last.safetensors", precision="int8")
    best = detector(SCENES / "val/generated_val_0000.jpg").boxes[0]
    np.testing.assert_allclose(best, json.loads((FORMAT_2 / "detections.json").read_text())["boxes"][0], atol=3)


def test_a_checkpoint_of_format_1_is_scored_and_resumed(cli):
    assert_same(*(read_model(FORMAT_1 / name)[0] for name in ("checkpoint.pth", "last.safetensors")))
    shutil.copytree(FORMAT_1, "old")
    options = ("--data", "old/scenes", "--work-dir", "old")
    assert cli("test", "old/config.py", "old/checkpoint.pth", *options, "--json").json["images"] == 2
    assert "continues after epoch 1" in cli("train", "old/config.py", *options, "--resume", "--epochs", 2).out
    assert [row["epoch"] for row in json.loads(Path("old/metrics.json").read_text())["history"]] == [1, 2]


def test_a_half_finished_run_of_format_2_goes_on_as_that_release_went_on(cli):
    shutil.copytree(FORMAT_2, "old")
    options = ("--data", SCENES, "--work-dir", "old", "--resume", "--no-amp")
    assert "continues after epoch 2" in cli("train", "old/config.py", *options).out
    history = json.loads(Path("old/metrics.json").read_text())["history"]
    for row, expected in zip(history, json.loads((FORMAT_2 / "history.json").read_text()), strict=True):
        assert row["lr"] == pytest.approx(expected["lr"], abs=1e-5)
        # Other processors round differently, and training amplifies that.
        assert {key: row[key] for key in expected} == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("config", STORED_SETTINGS)
def test_each_recipe_of_format_2_is_recognised_as_todays(config):
    stored, cfg = STORED_SETTINGS[config], load_config(config)
    cfg.model = with_classes(cfg.model, 5)
    checkpoint = {"format_version": 2, "settings": stored, "meta": {"epoch": 1}}
    refuse_other_run(checkpoint, Path("old"), run_identity(cfg, stored["data"]), new_length=False)
    cfg.train_dataloader.dataset.pipeline[0].horizontal = 0.1
    with pytest.raises(UserError, match="pipeline"):
        refuse_other_run(checkpoint, Path("old"), run_identity(cfg, stored["data"]), new_length=False)


def test_a_new_process_detects_with_a_checkpoint():
    command = ["detect", SCENES / "val", "--model", FORMAT_2 / "checkpoint.pth", "--backend", "torch"]
    subprocess.run([sys.executable, "-m", "mmfloat", *command], check=True)
