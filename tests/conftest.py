import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch

import mmfloat.engine  # noqa: F401
from mmfloat.cli import main
from mmfloat.datasets.scenes import write_scenes
from mmfloat.threads import available_threads
from tests import probes  # noqa: F401
from tests.helpers import QUICK


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["MMFLOAT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


def pytest_configure():
    """Each of xdist's workers, and whatever it starts, keeps to its share of the cores."""
    if workers := os.environ.get("PYTEST_XDIST_WORKER_COUNT"):
        threads = max(available_threads() // int(workers), 1)
        os.environ["OMP_NUM_THREADS"] = str(threads)
        torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def real_data():
    if not os.environ.get("MMFLOAT_TEST_DATA"):
        pytest.skip("MMFLOAT_TEST_DATA is not set")
    return Path(os.environ["MMFLOAT_TEST_DATA"])


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """A small COCO data set with an odd number of validation images."""
    folder = tmp_path_factory.mktemp("data") / "scenes"
    write_scenes(folder, {"train": 12, "val": 5}, size_wh=(128, 96), object_px=(18, 36), seed=1)
    return folder


@pytest.fixture
def own_scenes(scenes, tmp_path):
    """A copy to damage."""
    return Path(shutil.copytree(scenes, tmp_path / "scenes"))


@pytest.fixture(scope="session")
def trained(scenes, tmp_path_factory):
    """The folder of a finished run, long enough to score above zero."""
    folder = tmp_path_factory.mktemp("run")
    options = ["--epochs", "2", "--cfg-options", "train_dataloader.sampler.crops_per_epoch=800"]
    assert main(["train", "yolov8_hsh_crops", "--data", str(scenes), "--work-dir", str(folder), *QUICK, *options]) == 0
    return folder


@pytest.fixture
def cli(capsys):
    """Runs a command in this process."""

    def run(*arguments, status=0):
        capsys.readouterr()
        returned = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert returned == status, out + err
        return SimpleNamespace(out=out, err=err, json=json.loads(out) if "--json" in arguments and out else None)

    return run


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not (program := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])
