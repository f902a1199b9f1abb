"""A trained network as an ONNX graph that takes canvases of any size."""

import io
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from mmfloat.datasets.scenes import generate_scene
from mmfloat.errors import UnknownPartError
from mmfloat.inference.backends import Backend
from mmfloat.inference.backends.onnxruntime import OnnxRuntimeBackend
from mmfloat.inference.backends.pytorch import TorchBackend
from mmfloat.inference.model_file import load_model
from mmfloat.inference.model_info import FLOAT_GRAPH, read_graph
from mmfloat.models.deployed import DeployedDetector
from mmfloat.ops.boxes import sides

OPSET = 18
COMPARED_CELLS = 100
# By precision, how far scores may differ on average, and box sides as a share of their box.
TOLERANCES = {"float32": (1e-3, 5e-3), "int8": (0.03, 0.05)}


def sample_canvas(size_wh: tuple[int, int], seed: int = 0) -> np.ndarray:
    return np.array(generate_scene(np.random.default_rng(seed), size_wh, (12, 40))[0])


def to_onnx(detector: Any, sparse: bool, for_int8: bool = False) -> onnx.ModelProto:
    """With `sparse`, a head that can do so takes a `floor` and works out only the boxes that score above it.

    Raises NotImplementedError for a network that has no faithful graph.
    """
    dense = _traced(detector, False, for_int8)
    # At another size than it was traced at, since tracing silently fixes any size that a block reads as a number.
    graph_backend = OnnxRuntimeBackend(dense.SerializeToString(), "float32", 1)
    try:
        problem = mismatch(TorchBackend(detector), graph_backend, [sample_canvas((160, 128))])
    except Exception as error:  # ONNX Runtime's errors have no common base
        problem = str(error)
    if problem:
        raise NotImplementedError(f"This network's ONNX graph is not faithful: {problem}.")
    return _traced(detector, True, for_int8) if sparse and hasattr(detector.bbox_head, "decode_above") else dense


def float_graph(path: Path, sparse: bool, for_int8: bool = False) -> tuple[onnx.ModelProto, Backend]:
    """A model file's graph, and what it must agree with. Without the code of its parts, it is the stored one."""
    try:
        detector = load_model(path)[0]
    except UnknownPartError:
        if not (stored := read_graph(path, FLOAT_GRAPH)):
            raise
        return onnx.load_from_string(stored), OnnxRuntimeBackend(stored, "float32", 1)
    return to_onnx(detector, sparse, for_int8), TorchBackend(detector)


def _traced(detector: Any, sparse: bool, for_int8: bool = False) -> onnx.ModelProto:
    inputs = {"canvases": torch.zeros(1, 64, 96, 3, dtype=torch.uint8)} | ({"floor": torch.zeros(1)} if sparse else {})
    batch = {} if sparse else {0: "batch"}
    axes = {"canvases": batch | {1: "height", 2: "width"}} | {
        name: batch | {1: "cells"} for name in ("boxes", "scores")
    }
    file: Any = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the comparison checks what the tracer warns of
        try:
            # The TorchScript exporter takes a second where torch.export takes tens.
            torch.onnx.export(
                DeployedDetector(detector, for_int8).cpu(),
                tuple(inputs.values()),
                file,
                dynamo=False,
                input_names=list(inputs),
                output_names=["boxes", "scores"],
                dynamic_axes=axes,
                opset_version=OPSET,
            )
        except RuntimeError as error:
            raise NotImplementedError(f"This network has no ONNX graph: {str(error).splitlines()[0][:300]}.") from error
    return onnx.load_from_string(file.getvalue())


def mismatch(reference: Backend, other: Backend, canvases: Sequence[np.ndarray]) -> str | None:
    """How two dense back ends differ, on the cells that either scores best, if by more than rounding explains."""
    score_errors, box_errors = [], []
    for canvas in canvases:
        ((boxes, scores),), ((other_boxes, other_scores),) = (each([canvas], -1, True) for each in (reference, other))
        if scores.shape != other_scores.shape:
            return f"it gives {other_scores.shape} scores where PyTorch gives {scores.shape}"
        cells = np.argsort(-np.maximum(scores, other_scores).max(1))[:COMPARED_CELLS]
        score_errors.append(abs(scores - other_scores)[cells].max(1).mean())
        box_errors.append((abs(boxes - other_boxes)[cells].mean(1) / sides(boxes[cells]).max(1).clip(min=1)).mean())
    score_error, box_error = np.mean(score_errors), np.mean(box_errors)
    score_limit, box_limit = TOLERANCES[other.precision]
    if score_error <= score_limit and box_error <= box_limit:
        return None
    return (
        f"its scores differ from PyTorch's by {score_error:.4f} on average (the limit is {score_limit}) and its boxes "
        f"by {box_error:.1%} of their size (the limit is {box_limit:.1%})"
    )
