import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps

from mmfloat import Detector
from mmfloat.engine.config.loading import load_model_settings
from mmfloat.errors import UserError
from mmfloat.inference.backends.choice import on_cpu
from mmfloat.inference.backends.openvino import core
from mmfloat.inference.backends.pytorch import TorchBackend
from mmfloat.inference.cache import cached
from mmfloat.inference.conversion import mismatch, sample_canvas, to_onnx
from mmfloat.inference.model_file import read_model
from mmfloat.inference.model_info import INT8_GRAPH, SHIPPED_MODEL, read_graph
from mmfloat.inference.pipeline import Pipeline
from mmfloat.inference.runtimes import import_runtime
from mmfloat.media.frames import Frame
from mmfloat.models.build import build_detector, with_classes
from mmfloat.models.deployed import DeployedDetector
from mmfloat.ops.postprocessing import Postprocessing
from mmfloat.ops.scales import Scales
from tests.helpers import ROOT, slow

FAMILIES = ["mmfloat_n", "yolov8_hsh_crops", "yolow_flow", "comparisons/yolov6s_flow", "comparisons/yolov7_tiny_flow"]


class WhiteFinder:
    """A back end that finds the box around a canvas's white pixels."""

    name, precision, batch_size, streams = "white", "float32", 3, 2

    def __call__(self, canvases, floor, alone=False):
        boxes = [Image.fromarray(canvas[..., 0] > 127).getbbox() for canvas in canvases]
        return [(np.array([box or (0, 0, 1, 1)], float), np.array([[0.9 * bool(box)]])) for box in boxes]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("scale", [None, 1, 0.6])
def test_boxes_are_in_the_upright_originals_pixels(orientation, scale):
    rng, frames, expected = np.random.default_rng(orientation), [], []
    for number in range(6):
        size = rng.integers(150, 700, 2)
        corner = rng.integers(0, size - 100)
        image = Image.new("RGB", size.tolist())
        image.paste("white", [*corner.tolist(), *(corner + rng.integers(30, 100, 2)).tolist()])
        image.getexif()[0x0112] = orientation
        image.save(path := f"{number}.{('jpg', 'png')[number % 2]}", exif=image.getexif(), quality=95)
        frames.append(Frame(path, path))
        expected.append(ImageOps.exif_transpose(image).getbbox())
    pipeline = Pipeline(WhiteFinder(), Scales(160, fixed=scale), Postprocessing(0.5, 0.7, 10))
    for frame, box in zip(pipeline.run(frames), expected, strict=True):
        network_pixel = 1 / scale if scale else max(frame.size_wh) / 160
        np.testing.assert_allclose(frame.detections.boxes, [box], atol=0.75 * network_pixel)


def test_frames_are_drawn_only_a_little_ahead_of_their_use():
    drawn = []

    def endless():
        while True:
            drawn.append(1)
            yield Frame("", pixels=np.zeros((64, 64, 3), np.uint8))

    results = Pipeline(WhiteFinder(), Scales(64), Postprocessing(0.5, 0.7, 10), threads=2).run(endless())
    assert max(len(drawn) - used for used, _ in zip(range(300), results, strict=False)) < 20


@pytest.mark.parametrize("config", [*FAMILIES[:2], *slow(*FAMILIES[2:])])
@torch.no_grad()
def test_every_family_runs_alike_on_every_back_end_at_any_size(config):
    torch.manual_seed(0)
    model = build_detector(with_classes(load_model_settings(config), 2))
    canvases = [sample_canvas(size) for size in ((96, 224), (192, 64))]
    inputs = torch.from_numpy(canvases[0])[None].permute(0, 3, 1, 2) / 255
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 0.9  # so that the statistics are real, and the input reaches the outputs
    model(torch.cat([inputs, inputs.flip(2)]), mode="tensor")
    folded = DeployedDetector(model)(torch.from_numpy(canvases[0])[None])
    torch.testing.assert_close(folded, model.eval().decode(inputs), rtol=1e-2, atol=1e-2)
    graph = to_onnx(model, sparse=False).SerializeToString()
    for name in ("openvino", "onnxruntime"):
        assert mismatch(TorchBackend(model), on_cpu(graph, name, "float32", 1), canvases) is None


@pytest.mark.parametrize("threshold", [0, 0.05])
@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])
def test_sparse_boxes_equal_dense_ones(trained, scenes, backend, threshold):
    model, photo = trained / "last.safetensors", scenes / "val/generated_val_0001.jpg"
    options = {"precision": "float32", "score_threshold": threshold, "max_detections": 10}
    fast, plain = (Detector(model, backend=name, **options)(photo) for name in (backend, "torch"))
    assert len(plain) > 0
    np.testing.assert_allclose(fast.boxes, plain.boxes, atol=0.01)
    np.testing.assert_allclose(fast.scores, plain.scores, atol=1e-4)


def test_many_shapes_share_one_compiled_graph():
    detector, exact = (Detector(backend=name, precision="float32", score_threshold=0) for name in ("openvino", "torch"))
    for height in range(32, 256, 32):
        image = sample_canvas((1024, height))
        np.testing.assert_allclose(detector(image).scores[:3], exact(image).scores[:3], atol=1e-3)
    assert len(detector.pipeline.backend._compiled) == 5


def test_every_form_of_an_image_gives_the_same_detections():
    detector, pixels = Detector(score_threshold=0.05), sample_canvas((640, 360), 1)
    Image.fromarray(pixels).save("a.png")
    turned = Image.fromarray(np.rot90(pixels))
    turned.getexif()[0x0112] = 6
    tensor = torch.from_numpy(pixels).permute(2, 0, 1)
    expected = detector(pixels)
    assert len(expected) > 0
    for image in (
        "a.png",
        Path("a.png"),
        Image.open("a.png").convert("RGBA"),
        turned,
        pixels / 255,
        tensor,
        tensor[None] / 255,
    ):
        np.testing.assert_array_equal(detector(image).boxes, expected.boxes)
    for bad in (
        pixels.astype(float),
        pixels.astype(int),
        np.zeros((2, 3, 64, 64), np.uint8),
        np.zeros((0, 5, 3)),
        None,
        "b.png",
    ):
        with pytest.raises(UserError):
            detector(bad)


def test_a_warm_start_needs_no_torch_and_turns_telemetry_off(trained, scenes):
    Detector(model := trained / "last.safetensors")
    code = f"""
import sys, mmfloat
mmfloat.Detector({str(model)!r})({str(scenes / "val/generated_val_0001.jpg")!r})
assert "torch" not in sys.modules
import openvino, openvino_telemetry
assert not openvino_telemetry.Telemetry()._send_allowed(force_send=True)
"""
    # CI stays set, so that nothing would be sent even if this test failed.
    environment = {key: value for key, value in os.environ.items() if "TELEMETRY" not in key} | {"CI": "true"}
    subprocess.run([sys.executable, "-c", code], env=environment, check=True)


def test_a_graph_is_compiled_once_and_gives_the_same_from_the_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("MMFLOAT_CACHE", str(tmp_path))
    runtime, compiled, results = type(core()), [], []
    compile_model = runtime.compile_model
    monkeypatch.setattr(runtime, "compile_model", lambda *given: compiled.append(1) or compile_model(*given))
    for model in (SHIPPED_MODEL, ROOT / "tests/fixtures/format_2/last.safetensors", SHIPPED_MODEL):
        backend = on_cpu(read_graph(model, INT8_GRAPH), "openvino", "int8", 1)
        results.append([backend([sample_canvas(size)], 0)[0][1] for size in ((160, 96), (96, 160))])
    assert len(compiled) == 4 and not np.array_equal(results[0][0], results[1][0])
    np.testing.assert_array_equal(results[0], results[2])


def test_a_damaged_or_unwritable_cache_changes_nothing(monkeypatch, tmp_path):
    value, made = bytes(range(256)) * 1000, []
    (tmp_path / "file").touch()
    for folder, damaged in (("cache", ""), ("cache", ""), ("cache", "*.val"), ("cache", "*.db"), ("file", "")):
        if damaged:
            (entry,) = (tmp_path / folder).rglob(damaged)
            entry.write_bytes(entry.read_bytes()[3:])
        monkeypatch.setenv("MMFLOAT_CACHE", str(tmp_path / folder))
        assert cached("graph", lambda: made.append(1) or value) == value
    assert len(made) == 4


def test_a_block_that_fixes_its_size_in_the_trace_is_caught():
    class Baked(torch.nn.Module):
        def forward(self, x):
            return x * (int(x.shape[3]) / 3)

    model = build_detector(load_model_settings("mmfloat_n"))
    model.load_state_dict(read_model(SHIPPED_MODEL)[0])
    model.backbone.stages[-1].append(Baked())
    with pytest.raises(NotImplementedError, match=r"no ONNX graph|not faithful"):
        to_onnx(model.eval(), sparse=False)


def test_the_shipped_model_scores_alike_on_every_back_end(cli, real_data):
    def score(*options):
        return cli("eval", "--data", real_data / "jakarta", "--json", *options).json["mAP"]

    reference = score("--backend", "torch")
    assert reference > 0.32 and SHIPPED_MODEL.stat().st_size < 8e6
    for backend in ("openvino", "onnxruntime"):
        for precision in ("float32", "auto"):
            assert score("--backend", backend, "--precision", precision) == pytest.approx(reference, abs=0.005)


@pytest.mark.parametrize("precision", ["int8", "float32"])
def test_an_images_boxes_do_not_depend_on_the_shapes_that_came_before_it(monkeypatch, precision):
    monkeypatch.setattr("mmfloat.inference.backends.openvino.INT8_SHAPES", 5)
    fresh, used = (Detector(backend="openvino", precision=precision).pipeline.backend for _ in range(2))
    for height in range(32, 224, 32):
        used([np.zeros((height, 64, 3), np.uint8)], 0)
    image = sample_canvas((320, 192))
    np.testing.assert_allclose(used([image], 0)[0][1], fresh([image], 0)[0][1], atol=1e-4)
    assert len(used._compiled) == 5


def test_no_two_threads_hand_openvino_their_inputs_at_once(monkeypatch):
    """In a new process, that can deadlock."""
    requests, inside, most = import_runtime("openvino").InferRequest, [], []
    start = requests.start_async

    def slow_start(*arguments, **named):
        inside.append(1)
        time.sleep(0.02)
        most.append(len(inside))
        start(*arguments, **named)
        inside.pop()

    monkeypatch.setattr(requests, "start_async", slow_start)
    frames = (Frame("", pixels=np.zeros((32, 1024, 3), np.uint8)) for _ in range(6))
    assert len(list(Detector(backend="openvino", threads=2).pipeline.run(frames))) == 6 and max(most) == 1
