"""The commands under CUDA's device rules, without a GPU."""

import json
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path

import pytest
import torch

from benchmarks import gpu
from mmfloat import devices
from mmfloat.cli import main
from mmfloat.engine import compiling
from mmfloat.engine.config.loading import load_config
from mmfloat.inference.backends.pytorch import TorchBackend
from mmfloat.inference.conversion import float_graph, sample_canvas
from mmfloat.inference.model_info import SHIPPED_MODEL
from mmfloat.models.build import build_detector
from mmfloat.models.heads.light import LightHead
from tests import pretend_gpu
from tests.helpers import QUICK, ROOT, read_rows, slow
from tests.pretend_gpu import Card


@pytest.fixture(scope="module")
def gpu_process():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), pretend_gpu.plug_in) as process:
        yield process


@pytest.fixture
def on_gpu(gpu_process, tmp_path):
    """Calls a function of this file in the process that has the GPU."""
    return lambda *call: gpu_process.submit(_call, tmp_path, *call).result()


def _call(folder, function, *arguments):
    os.chdir(folder)
    Card.has_kernels, Card.convolutions = True, 0
    devices._problem_of.cache_clear()
    with pretend_gpu.rules():
        return function(*arguments)


def command(*arguments):
    """Its status, what it printed, and whether more than a trial convolution ran on the GPU."""
    with redirect_stdout(text := StringIO()), redirect_stderr(text):
        return main(list(map(str, arguments))), text.getvalue(), Card.convolutions > 1


@pytest.mark.parametrize("config", ["mmfloat_n", *slow("yolow_crops")])
def test_train_resume_test_and_detect(on_gpu, cli, scenes, config):
    run, model = (config, "--data", scenes, "--work-dir", "run"), "run/last.safetensors"
    status, text, used = on_gpu(command, "train", *run, *QUICK)
    assert (status, used) == (0, True) and "1 x cuda" in text
    assert on_gpu(command, "train", *run, *QUICK, "--resume", "--epochs", 2)[::2] == (0, True)
    assert len(json.loads(Path("run/metrics.json").read_text())["history"]) == 2
    assert on_gpu(command, "test", config, model, "--data", scenes)[::2] == (0, True)
    detect = "detect", scenes / "val", "--model", model, "--score-threshold", 0.005, "--backend", "torch", "--out"
    assert on_gpu(command, *detect, "gpu")[::2] == (0, True)
    cli(*detect, "cpu")
    assert [row["detections"] for row in read_rows("gpu/images.csv")] == [
        row["detections"] for row in read_rows("cpu/images.csv")
    ]


def with_a_tensor_left_on_the_host(*arguments):
    boxes = LightHead.boxes
    LightHead.boxes = lambda *inputs: boxes(*inputs) * torch.ones(4)
    try:
        return command(*arguments)
    finally:
        LightHead.boxes = boxes


def test_the_rules_catch_a_planted_fault(on_gpu, scenes):
    with pytest.raises(RuntimeError, match="same device"):
        on_gpu(with_a_tensor_left_on_the_host, "detect", scenes / "val")


def without_kernels(*arguments):
    Card.has_kernels = False
    devices._say.cache_clear()
    return command(*arguments)


@pytest.mark.parametrize("name", ["detect", "train"])
def test_a_gpu_without_kernels_gives_way_to_the_cpu_unless_it_was_asked_for(on_gpu, scenes, name):
    arguments = ("detect", scenes / "val") if name == "detect" else ("train", "--data", scenes, *QUICK)
    status, text, _ = on_gpu(without_kernels, *arguments, "--device", "cuda")
    assert status == 1 and "no kernel image" in text and "--device cpu" in text
    status, text, used = on_gpu(without_kernels, *arguments)
    assert (status, used, text.count("so the CPU is used")) == (0, False, 1)


def test_the_device_can_be_chosen(on_gpu, cli, scenes):
    assert on_gpu(command, "train", "--data", scenes, *QUICK, "--device", "cpu")[::2] == (0, False)
    assert on_gpu(command, "detect", scenes / "val", "--device", "CPU")[::2] == (0, False)
    assert on_gpu(command, "detect", scenes / "val", "--device", "cuda:0")[::2] == (0, True)
    assert "sees 1 GPUs" in on_gpu(command, "detect", scenes / "val", "--device", "cuda:1")[1]
    assert "only on the CPU" in on_gpu(command, "detect", scenes / "val", "--device", "cuda", "--precision", "int8")[1]
    assert "as in cuda:1" in cli("detect", scenes / "val", "--device", "gpu", status=1).err


def device_of_an_exports_reference():
    from mmfloat.inference import conversion

    conversion.to_onnx = lambda *arguments: None
    return float_graph(SHIPPED_MODEL, sparse=False)[1].device.type


def test_an_export_is_compared_with_the_cpu(on_gpu):
    assert on_gpu(device_of_an_exports_reference) == "cpu"


def uploads_in_a_second_pass(config):
    backend = TorchBackend(build_detector(load_config(config).model), "cuda:0")
    backend([sample_canvas((64, 64))], 0)
    Card.uploads = 0
    backend([sample_canvas((64, 64))], 0)
    return Card.uploads


@pytest.mark.parametrize("config", ["mmfloat_n", "yolov8_hsh_crops", "yolow_crops"])
def test_only_the_picture_is_uploaded_in_a_pass_so_that_it_can_be_captured(on_gpu, config):
    assert on_gpu(uploads_in_a_second_pass, config) == 1


@pytest.mark.parametrize(("accumulates", "mode"), [(False, "reduce-overhead"), (True, None)])
def test_cuda_graphs_are_left_out_where_gradients_are_summed(monkeypatch, accumulates, mode):
    modes = set()
    monkeypatch.setattr(torch, "compile", lambda forward, mode, dynamic: modes.add(mode))
    monkeypatch.setattr(compiling, "_keep_kernels", lambda: None)
    compiling.compile_for_training(build_detector(load_config("mmfloat_n").model), torch.device("cuda"), accumulates)
    assert modes == {mode}


@pytest.mark.parametrize("family", ["mmfloat_n", *slow("YOLOv8-HSH", "YOLOW")])
def test_the_gpu_benchmark_runs_on_the_cpu(family, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    options = ["--device", "cpu", "--small", "--families", family, "--json", "rows.json"]
    assert gpu.main(options) == 0
    rows = json.loads(Path("rows.json").read_text())
    assert [row["case"] for row in rows] == ["Training, eager", "Detection, torch"] and all(x["rate"] > 0 for x in rows)
    assert gpu.main([*options, "--minutes", "0"]) == 1 and "out of time" in Path("rows.json").read_text()
