"""A trained network as an ONNX graph that takes canvases of any size."""

import io
import logging
import warnings
from collections.abc import Sequence
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch.export import Dim, ExportedProgram

from mmfloat.datasets.scenes import generate_scene
from mmfloat.errors import UnknownPartError
from mmfloat.inference.backends import Backend
from mmfloat.inference.backends.onnxruntime import OnnxRuntimeBackend
from mmfloat.inference.backends.pytorch import TorchBackend
from mmfloat.inference.model_file import load_model
from mmfloat.inference.model_info import FLOAT_GRAPH, read_graph
from mmfloat.models.deployed import DeployedDetector
from mmfloat.ops.boxes import sides
from mmfloat.ops.placement import SIZE_STEP
from mmfloat.threads import without_cycle_collection

OPSET = 18
COMPARED_CELLS = 100
# By precision, how far scores may differ on average, and box sides as a share of their box; and the score from
# which a box counts, since nothing trains those of cells on plain water.
TOLERANCES = {"float32": (1e-3, 5e-3, 0), "int8": (0.03, 0.05, 0.1)}


def sample_canvas(size_wh: tuple[int, int], seed: int = 0) -> np.ndarray:
    return np.array(generate_scene(np.random.default_rng(seed), size_wh, (12, 40))[0])


def to_onnx(detector: Any, sparse: bool, for_int8: bool = False, batches: bool = False) -> onnx.ModelProto:
    """With `sparse`, a head that can do so takes a `floor` and works out only the boxes that score above it.

    Without `batches` it takes one canvas, which converts faster. Raises NotImplementedError for a network that has no
    faithful graph.
    """
    graph = _exported(
        DeployedDetector(detector, for_int8).cpu(), sparse and hasattr(detector.bbox_head, "decode_above"), batches
    )
    try:
        graph_backend = OnnxRuntimeBackend(graph.SerializeToString(), "float32", 1)
        problem = mismatch(TorchBackend(detector), graph_backend, [sample_canvas((160, 128))])
    except Exception as error:  # ONNX Runtime's errors have no common base
        problem = str(error)
    if problem:
        raise NotImplementedError(f"This network's ONNX graph is not faithful: {problem}.")
    return graph


def float_graph(
    path: Path, sparse: bool, for_int8: bool = False, batches: bool = False
) -> tuple[onnx.ModelProto, Backend]:
    """A model file's graph, and what it must agree with. Without the code of its parts, it is the stored one."""
    try:
        detector = load_model(path)[0]
    except UnknownPartError:
        if not (stored := read_graph(path, FLOAT_GRAPH)):
            raise
        return onnx.load_from_string(stored), OnnxRuntimeBackend(stored, "float32", 1)
    return to_onnx(detector, sparse, for_int8, batches), TorchBackend(detector)


def _program(network: DeployedDetector, inputs: tuple[torch.Tensor, ...], axes: list[int]) -> ExportedProgram:
    def traced(sizes: dict[int, Any]) -> ExportedProgram:
        return torch.export.export(network, inputs, dynamic_shapes=[sizes, None][: len(inputs)], strict=False)

    free = dict.fromkeys(axes, Dim.DYNAMIC)
    try:
        return traced(free)
    except NotImplementedError:
        # SymPy cannot tell that YOLOv7's branches have one size unless told the step of the sides, which is slower.
        return traced(free | {1: SIZE_STEP * Dim("rows", min=2), 2: SIZE_STEP * Dim("columns", min=2)})


def _exported(network: DeployedDetector, sparse: bool, batches: bool) -> onnx.ModelProto:
    inputs = {"canvases": torch.zeros(1 + batches, 128, 192, 3, dtype=torch.uint8)}
    inputs |= {"floor": torch.zeros(1)} if sparse else {}
    axes = ({0: "batch"} if batches else {}) | {1: "height", 2: "width"}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(), without_cycle_collection(), torch.no_grad(), redirect_stderr(io.StringIO()):
        warnings.simplefilter("ignore")  # the comparison checks what the exporter warns of
        try:
            program = _program(network, tuple(inputs.values()), list(axes))
            names: dict[str, Any] = {"input_names": list(inputs), "output_names": ["boxes", "scores"]}
            converted: Any = torch.onnx.export(program, opset_version=OPSET, verbose=False, **names)
        except Exception as error:  # nor have the exporter's, which runs a user's own blocks too
            raise NotImplementedError(f"This network has no ONNX graph: {str(error).strip()[:300]}.") from error
    return _tidied(converted.model_proto, axes)


def _tidied(model: onnx.ModelProto, input_axes: dict[int, str]) -> onnx.ModelProto:
    """With plain names for its axes, and without the exporter's notes, which hold this machine's paths."""
    graph = model.graph
    output_axes = {axis: name for axis, name in input_axes.items() if not axis} | {1: "cells"}
    for port, axes in ((graph.input[0], input_axes), *((output, output_axes) for output in graph.output)):
        for axis, name in axes.items():
            port.type.tensor_type.shape.dim[axis].dim_param = name
    graph.ClearField("value_info")
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
    return model


def mismatch(reference: Backend, other: Backend, canvases: Sequence[np.ndarray]) -> str | None:
    """How two dense back ends differ, on the cells that either scores best, if by more than rounding explains."""
    score_limit, box_limit, least_score = TOLERANCES[other.precision]
    score_errors, box_errors = [], []
    for canvas in canvases:
        ((boxes, scores),), ((other_boxes, other_scores),) = (each([canvas], -1, True) for each in (reference, other))
        if scores.shape != other_scores.shape:
            return f"it gives {other_scores.shape} scores where PyTorch gives {scores.shape}"
        best = np.maximum(scores, other_scores).max(1)
        cells = np.argsort(-best)[:COMPARED_CELLS]
        score_errors.append(abs(scores - other_scores)[cells].max(1).mean())
        shares = abs(boxes - other_boxes)[cells].mean(1) / sides(boxes[cells]).max(1).clip(min=1)
        box_errors.append(np.average(shares * (best[cells] >= least_score), weights=best[cells] + 1e-9))
    score_error, box_error = np.mean(score_errors), np.mean(box_errors)
    if score_error <= score_limit and box_error <= box_limit:
        return None
    return (
        f"its scores differ from PyTorch's by {score_error:.4f} on average (the limit is {score_limit}) and its boxes "
        f"by {box_error:.1%} of their size (the limit is {box_limit:.1%})"
    )
