"""Kills, full disks, dead ranks, exhausted memory and runs that collide."""

import errno
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from mmfloat import Detector
from mmfloat.files import sole_writer
from mmfloat.models.detector import FloatDetector
from tests.cli.test_detect import photo
from tests.engine.test_processes import CONFIG, run
from tests.helpers import QUICK, ROOT, read_rows


def kill_soon_after(appears, *command, within=0.3):
    """SIGKILL at a random moment after a file has appeared."""
    process = subprocess.Popen([sys.executable, "-m", "mmfloat", *map(str, command)], stdout=subprocess.DEVNULL)
    while not appears():
        assert process.poll() is None
        time.sleep(0.005)
    time.sleep(random.Random(str(command[0])).uniform(0, within))
    process.kill()
    assert process.wait() == -signal.SIGKILL


def test_a_killed_crop_run_resumes_to_the_same_model(cli, scenes):
    options = ("train", "--data", scenes, *QUICK, "train_cfg.val_interval=9", "--epochs", 12, "--work-dir")
    cli(*options, "whole")
    kill_soon_after(Path("broken/checkpoint.pth").exists, *options, "broken")
    assert "continues after" in cli(*options, "broken", "--resume").out
    assert Path("broken/last.safetensors").read_bytes() == Path("whole/last.safetensors").read_bytes()


def test_a_killed_detection_leaves_whole_rows(cli):
    photo("d/0.jpg")
    for number in range(1, 2000):
        os.link("d/0.jpg", f"d/{number}.jpg")
    table = Path("out/images.csv")
    kill_soon_after(
        lambda: table.exists() and table.stat().st_size > 200, "detect", "d", "--out", "out", "--score-threshold", 0.05
    )
    finished, rows = read_rows(table), read_rows("out/detections.csv")
    assert len(rows) >= sum(int(row["detections"]) for row in finished) > 0 and all(row["y2"] for row in rows)
    cli("detect", "d/0.jpg", "--out", "out", "--overwrite")  # the lock died with its process


@pytest.mark.slow
def test_a_kill_while_an_export_is_replaced_leaves_a_whole_model(cli):
    cli("export", "--format", "onnx")
    code = """
import os, mmfloat.cli
os.fsync = lambda file: os.kill(os.getpid(), 9)
mmfloat.cli.main(["export", "--format", "onnx", "--overwrite"])
"""
    assert run(sys.executable, "-c", code).returncode == -signal.SIGKILL
    assert Detector("mmfloat_n.onnx").classes == ["plastic"]


def test_two_commands_cannot_share_a_folder(cli, scenes):
    with sole_writer(Path("busy")):
        for command in (
            ("train", "--data", scenes, *QUICK, "--work-dir"),
            ("detect", scenes, "--out"),
            ("survey", scenes, "--out"),
            ("ablate", "mmfloat", "--data", scenes, "--work-dir"),
        ):
            assert "Another mmfloat command" in cli(*command, "busy", status=1).err


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk_is_named_and_the_last_checkpoint_survives(cli, scenes):
    options = ("train", "--data", scenes, "--work-dir", "run", *QUICK)
    cli(*options)
    before = Path("run/checkpoint.pth").read_bytes()
    Path("run/.checkpoint.pth.partial").symlink_to("/dev/full")
    error = cli(*options, "--resume", "--epochs", 2, status=1).err
    assert os.strerror(errno.ENOSPC) in error and "checkpoint.pth" in error and "Free some space" in error
    assert Path("run/checkpoint.pth").read_bytes() == before
    assert "continues after epoch 1" in cli(*options, "--resume", "--epochs", 2).out

    Path("out").mkdir(), Path("out/.detector.json.partial").symlink_to("/dev/full")
    assert "Free some space" in cli("detect", scenes, "--out", "out", status=1).err


def test_exhausted_memory_says_what_to_lower(cli, scenes, monkeypatch):
    monkeypatch.setattr(FloatDetector, "loss", lambda *arguments: torch.empty(2**60, dtype=torch.uint8))
    assert "Lower --batch-size" in cli("train", "--data", scenes, *QUICK, status=1).err


@pytest.mark.slow
def test_a_rank_that_dies_ends_a_timed_run_which_then_resumes(scenes):
    Path("probed.py").write_text(
        CONFIG.format(base="mmfloat_n") + "train_dataloader = dict(sampler=dict(crop_size=32))"
    )
    command = (ROOT / "tools/dist_train.sh", "probed.py", 2, "--data", scenes, "--work-dir", "run", "--minutes", 0.6)
    failed = run(*command, "--cfg-options", "custom_hooks.0.dying_rank=1")
    assert failed.returncode and "SIGKILL" in failed.stderr
    resumed = run(*command, "--resume")
    assert resumed.returncode == 0 and "continues after epoch 1" in resumed.stdout, resumed.stderr
    first, second = (torch.load(f"run/final{rank}.pt") for rank in range(2))
    assert all(torch.equal(first[name], second[name]) for name in first)
