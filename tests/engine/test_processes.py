"""Runs that are killed, resumed and spread over processes."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from mmfloat.engine.resuming import read_checkpoint
from mmfloat.inference.torch_files import write_checkpoint
from tests.helpers import ROOT, assert_same
from tests.probes import read_probe

ENVIRONMENT = os.environ | {"PYTHONPATH": str(ROOT), "PYTHON": sys.executable, "CUDA_VISIBLE_DEVICES": ""}
CONFIG = """
_base_ = "mmfloat::{base}.py"
custom_imports = dict(imports=["tests.probes"])
custom_hooks = [dict(type="Probe")]
img_scale = 128
batch_size = 2
"""


def run(*command):
    return subprocess.run(list(map(str, command)), env=ENVIRONMENT, capture_output=True, text=True, timeout=600)


@pytest.mark.skipif(torch.cuda.is_available(), reason="GPU kernels are not deterministic")
@pytest.mark.slow
def test_a_killed_and_resumed_run_equals_the_unbroken_one(cli, scenes):
    more = "max_epochs = 4\noptim_wrapper = dict(nominal_batch_size=8)\ndefault_hooks = dict(ema=dict(ramp_updates=3))"
    Path("probed.py").write_text(CONFIG.format(base="yolov8_hsh_floater") + more)
    options = ("probed.py", "--data", scenes, "--work-dir")
    cli("train", *options, "whole")
    # Within the second epoch and within an accumulation, before mosaic ends.
    killed = run(
        sys.executable, ROOT / "tools/train.py", *options, "broken", "--cfg-options", "custom_hooks.0.kill_at=9"
    )
    assert killed.returncode == -signal.SIGKILL
    assert "continues after epoch 1" in cli("train", *options, "broken", "--resume").out

    states = read_probe("whole")
    assert all(len({str(state[key]) for state in states}) > 1 for key in ("rates", "drop_path", "wiou_mean", "windows"))
    assert read_probe("broken") == states
    checkpoints = [read_checkpoint(Path(folder, "checkpoint.pth")) for folder in ("whole", "broken")]
    assert all(checkpoint["meta"].pop("seconds") for checkpoint in checkpoints)
    assert_same(*checkpoints)
    for name in ("best.safetensors", "last.safetensors", "metrics.json"):
        assert Path("whole", name).read_bytes() == Path("broken", name).read_bytes()


def test_a_kill_during_saving_leaves_the_last_good_checkpoint(tmp_path):
    path = tmp_path / "checkpoint.pth"
    write_checkpoint(path, {"epoch": 1})
    code = """
import os, sys, torch, pathlib
from mmfloat.inference.torch_files import write_checkpoint
os.fsync = lambda file: os.kill(os.getpid(), 9)
write_checkpoint(pathlib.Path(sys.argv[1]), {"epoch": 2})
"""
    assert run(sys.executable, "-c", code, path).returncode == -signal.SIGKILL
    assert read_checkpoint(path)["epoch"] == 1


def test_two_ranks_agree_and_one_process_reproduces_their_score(cli, scenes, trained):
    more = f"load_from = {str(trained / 'last.safetensors')!r}\n"
    more += "train_dataloader = dict(sampler=dict(crops_per_epoch=48, crop_size=64))"
    Path("probed.py").write_text(CONFIG.format(base="yolov8_hsh_crops") + more)
    settings = (
        "custom_hooks.0.empty_rank=1",
        "optim_wrapper.nominal_batch_size=8",
        "optim_wrapper.optimizer.lr=0.0003",
    )
    options = ("--data", scenes, "--work-dir", "run")
    training = run(ROOT / "tools/dist_train.sh", "probed.py", 2, *options, "--epochs", 2, "--cfg-options", *settings)
    assert training.returncode == 0, training.stderr

    first, second = read_probe("run", 0), read_probe("run", 1)
    for key in ("weights", "drop_path", "wiou_mean", "rates"):
        assert [state[key] for state in first] == [state[key] for state in second]
        assert first[0][key] != first[-1][key]
    assert all(a["pixels"] != b["pixels"] for a, b in zip(first, second, strict=True))
    assert_same(torch.load("run/final0.pt"), torch.load("run/final1.pt"))

    logged = json.loads(Path("run/metrics.json").read_text())["best"]
    assert logged["images"] == 5 and logged["mAP"] > 0
    alone = cli("test", "probed.py", "run/best.safetensors", *options, "--json").json
    together = run(ROOT / "tools/dist_test.sh", "probed.py", "run/best.safetensors", 2, *options, "--json")
    for metrics in (alone, json.loads(together.stdout)):
        for key in ("images", "objects", "mAP", "mAP50", "f1"):
            assert metrics[key] == pytest.approx(logged[key], abs=1e-5)
