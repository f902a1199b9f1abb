"""int8 graphs, and the measurement that decides whether a model uses its own."""

import io
import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.numpy_helper import from_array, to_array

from mmfloat.datasets.labels import LabelledImage
from mmfloat.errors import UserError
from mmfloat.evaluation.scoring import evaluate
from mmfloat.inference.backends import CPU_BACKENDS
from mmfloat.inference.backends.choice import on_cpu
from mmfloat.inference.byte_input import take_bytes
from mmfloat.inference.conversion import float_graph
from mmfloat.inference.model_file import read_model, save_model
from mmfloat.inference.model_info import FLOAT_GRAPH, INT8_GRAPH, MAX_INT8_LOSS, is_torch_file, read_graph
from mmfloat.inference.pipeline import Pipeline
from mmfloat.inference.runtimes import import_runtime
from mmfloat.media.frames import Frame
from mmfloat.media.images import read_header, read_image
from mmfloat.ops.views import Views
from mmfloat.threads import available_threads

CALIBRATION_IMAGES = 24
# Fewer validation objects than this cannot show so small a loss.
MIN_OBJECTS = 200
# Gates, norms and depthwise convolutions are no faster in int8, since their inputs would have to be converted.
IN_INT8 = ("Conv", "Add", "Relu", "Concat", "Split", "Resize", "MaxPool")


def calibration_canvases(paths: Sequence[str], pipeline: Pipeline) -> list[np.ndarray]:
    """From images spread over the list; of a tiled one, a tile at random."""
    rng, canvases, chooser = np.random.default_rng(0), [], pipeline.chooser(paths)
    for index in np.unique(np.linspace(0, len(paths) - 1, CALIBRATION_IMAGES).astype(int)):
        size_wh = read_header(paths[index]).upright_wh
        scale = chooser(Frame(paths[index], paths[index], size_wh=size_wh)).scale
        assert scale
        views = Views.plan(size_wh, scale.long_side, pipeline.scales.img_scale)
        canvases.append(views.canvas(read_image(paths[index], views.scaled_wh), int(rng.integers(len(views)))))
    return canvases


def _not_calibrated(graph: onnx.GraphProto) -> Iterator[str]:
    """What gains nothing, the first layer, the prediction layers and all after them, and the sparse part of a head.

    Faint litter is a step or two of the input's range, and a step of the outputs' would be pixels wide.
    """
    for node in graph.node:
        if node.op_type not in IN_INT8 or any(each.name == "group" and each.i > 1 for each in node.attribute):
            yield node.name
    for node in graph.node:
        yield node.name
        if node.op_type == "Conv":
            break
    feeds_conv: set[str] = set()
    for node in reversed(graph.node):
        leads_on = node.op_type != "Shape" and bool(feeds_conv & set(node.output))
        if (leads_on or node.op_type == "Conv") and node.op_type != "TopK":
            feeds_conv.update(node.input)
        if not leads_on:
            yield node.name
    sparse = {"floor"}
    for node in graph.node:
        if sparse & set(node.input):
            sparse.update(node.output)
            yield node.name


def _make_unsigned(graph: onnx.GraphProto) -> None:
    """The same values as uint8. With int8 ones, OpenVINO 2026 gives whole numbers after a concatenation."""
    names = {node.input[2] for node in graph.node if node.op_type == "QuantizeLinear"}
    for zero in graph.initializer:
        if zero.name in names and zero.data_type == onnx.TensorProto.INT8:
            zero.CopyFrom(from_array((to_array(zero).astype(int) + 128).astype(np.uint8), zero.name))
    graph.ClearField("value_info")


def quantised(graph: onnx.ModelProto, canvases: Sequence[np.ndarray]) -> onnx.ModelProto:
    logging.getLogger("torch.utils.cpp_extension").setLevel(logging.ERROR)  # NNCF's import makes it miss CUDA
    nncf = import_runtime("nncf")
    nncf.set_log_level(logging.ERROR)
    floor = {port.name: np.ones(1, np.float32) for port in graph.graph.input[1:]}
    with redirect_stdout(io.StringIO()):
        small = nncf.quantize(
            graph,
            nncf.Dataset([{"canvases": canvas[None], **floor} for canvas in canvases]),
            preset=nncf.QuantizationPreset.MIXED,
            subset_size=len(canvases),
            ignored_scope=nncf.Scope(names=sorted(set(_not_calibrated(graph.graph))), validate=False),
            # 7-bit weights cannot overflow on CPUs without VNNI, so the measured accuracy holds there too.
            advanced_parameters=nncf.AdvancedQuantizationParameters(overflow_fix=nncf.OverflowFix.ENABLE),
        )
    _make_unsigned(small.graph)
    take_bytes(small.graph)
    return small


def add_int8_graph(
    path: Path, calibration: Sequence[LabelledImage], validation: Sequence[LabelledImage]
) -> dict[str, Any]:
    """Saves the model again, with an int8 graph and its measured cost. Labels are numbered as its classes."""
    if is_torch_file(path):
        raise UserError(f"{path} is a checkpoint, which has no place for a graph. Use 'mmfloat export --int8'.")
    weights, info = read_model(path)
    graph = float_graph(path, sparse=True, for_int8=True)[0]
    exact = Pipeline.for_scoring(on_cpu(graph.SerializeToString(), "openvino", "float32", available_threads()), info)
    small = quantised(graph, calibration_canvases([image.path for image in calibration], exact)).SerializeToString()
    # At the same scales for all, so that only the precision differs.
    frames = list(exact.on_labelled(validation))

    def score(searched: Iterable[Frame]) -> float:
        return evaluate(validation, info.classes, [frame.detections for frame in searched]).metrics["mAP"] or 0.0

    reference = score(frames)
    scores = {
        name: score(replace(exact, backend=on_cpu(small, name, "int8", available_threads())).run(frames))
        for name in CPU_BACKENDS
    }
    objects = sum(len(image.object_labels) for image in validation)
    used = objects >= MIN_OBJECTS and reference - min(scores.values()) < MAX_INT8_LOSS
    record = {"used": used, "objects": objects, "mAP_float32": reference, "mAP_int8": scores}
    save_model(
        path, weights, replace(info, int8=record), **{INT8_GRAPH: small, FLOAT_GRAPH: read_graph(path, FLOAT_GRAPH)}
    )
    return record


def describe_int8(record: dict[str, Any]) -> str:
    reason = f"it must cost under {MAX_INT8_LOSS}, measured on at least {MIN_OBJECTS} objects"
    return (
        f"mAP50-95 is {record['mAP_float32']:.4f} in float32 and {min(record['mAP_int8'].values()):.4f} in int8, on "
        f"{record['objects']} objects. CPUs will " + ("use int8." if record["used"] else f"not use int8: {reason}.")
    )
