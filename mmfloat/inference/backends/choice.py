"""Opening any model on the back end that is fastest here."""

import platform
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np

from mmfloat.devices import chosen_device
from mmfloat.errors import UnknownPartError, UserError, suggest
from mmfloat.inference.backends import BACKENDS, CPU_BACKENDS, PRECISIONS, Backend
from mmfloat.inference.backends.onnxruntime import OnnxRuntimeBackend
from mmfloat.inference.backends.openvino import OpenVinoBackend, core, has_bfloat16
from mmfloat.inference.cache import cached, digest
from mmfloat.inference.model_info import (
    INT8_GRAPH,
    METADATA_KEY,
    ModelInfo,
    read_graph,
    read_info,
    reading_model,
)

RACE_CANVAS, RACE_RUNS = (320, 512, 3), 3


def open_model(path: Path, name: str, precision: str, threads: int, device: str) -> tuple[Backend, ModelInfo]:
    for kind, value, known in (("back end", name, BACKENDS), ("precision", precision, PRECISIONS)):
        if value not in known:
            raise UserError(f"There is no {kind} '{value}'. {suggest(value, known)}")
    is_export = path.suffix.lower() in (".onnx", ".xml")
    needs_cpu = is_export or name in CPU_BACKENDS or precision in ("bfloat16", "int8")
    wanted, device = device, chosen_device("cpu" if needs_cpu and device == "auto" else device)
    if needs_cpu and device != "cpu":
        raise UserError(
            f"Exports, bfloat16, int8 and {' and '.join(CPU_BACKENDS)} run only on the CPU, not '{wanted}'."
        )
    if is_export:
        return _open_export(path, name, precision, threads)
    info = read_info(path)
    if name in ("torch", "cuda-graphs") or (device != "cpu" and wanted != "auto"):
        return _on_torch(path, name, precision, device), info
    if device != "cpu":
        with suppress(UnknownPartError):  # such a model runs from its stored graph
            return _on_torch(path, name, precision, device), info

    if precision == "int8" and not info.int8:
        raise UserError(f"{path} has no int8 graph. Add one with 'mmfloat quantise {path} --data PATH'.")
    if precision == "int8" or (precision == "auto" and info.int8 and info.int8["used"]):
        return on_cpu(read_graph(path, INT8_GRAPH), _int8_backend(path, info, name), "int8", threads), info
    try:
        graph = cached(digest(path.read_bytes()) + ".onnx", lambda: _convert(path))
    except NotImplementedError as error:
        if name != "auto":
            raise UserError(f"{error} Use the back end 'torch'.") from error
        warnings.warn(f"{error} It runs on PyTorch, more slowly.", stacklevel=3)
        return _on_torch(path, "torch", precision, "cpu"), info
    return on_cpu(graph, name, precision, threads), info


def _int8_backend(path: Path, info: ModelInfo, name: str) -> str:
    """The one to use in place of `name`. None that failed its check with this model is."""
    failed = info.int8_failures
    passed = [each for each in CPU_BACKENDS if each not in failed]
    if name in failed or not passed:
        backend = name if name in failed else CPU_BACKENDS[0]
        raise UserError(f"{path} failed its check in int8 on {backend}: {failed[backend]}. Use the precision 'auto'.")
    return passed[0] if failed and name == "auto" else name


def _convert(path: Path) -> bytes:
    from mmfloat.inference.conversion import float_graph

    return float_graph(path, sparse=True)[0].SerializeToString()


def _on_torch(path: Path, name: str, precision: str, device: str) -> Backend:
    from mmfloat.inference.backends.pytorch import CudaGraphBackend, TorchBackend
    from mmfloat.inference.model_file import load_model

    backend = CudaGraphBackend if name == "cuda-graphs" else TorchBackend
    if precision not in ("auto", backend.precision):
        raise UserError(f"The back end '{name}' runs in {backend.precision}, not {precision}.")
    return backend(load_model(path)[0], device)


def _on_openvino(graph: bytes | Path, precision: str, threads: int) -> Backend:
    if precision == "auto":
        precision = "bfloat16" if has_bfloat16() else "float32"
    return OpenVinoBackend(graph, precision, threads)


def on_cpu(graph: bytes, name: str, precision: str, threads: int) -> Backend:
    """`precision` is 'int8' if the graph is. Which back end is faster is measured once for a graph and a machine."""
    makers: dict[str, Callable[[], Backend]] = {"openvino": lambda: _on_openvino(graph, precision, threads)}
    if precision != "bfloat16":
        makers["onnxruntime"] = lambda: OnnxRuntimeBackend(graph, precision.replace("auto", "float32"), threads)
    if name == "auto":
        setting = [platform.node(), precision, version("openvino"), version("onnxruntime")]
        key = digest(graph, repr(setting).encode()) + ".fastest"
        name = cached(key, lambda: min(makers, key=lambda each: _seconds(makers[each]())).encode()).decode()
    if name not in makers:
        raise UserError(f"The back end '{name}' cannot run this model in {precision}. Leave the back end at 'auto'.")
    return makers[name]()


def _seconds(backend: Backend) -> float:
    times = []
    for _ in range(1 + RACE_RUNS):
        started = time.perf_counter()
        backend([np.zeros(RACE_CANVAS, np.uint8)], 0.5)
        times.append(time.perf_counter() - started)
    return min(times)


def _open_export(path: Path, name: str, precision: str, threads: int) -> tuple[Backend, ModelInfo]:
    is_onnx = path.suffix.lower() == ".onnx"
    if is_onnx:
        import onnx
        from google.protobuf.message import DecodeError

        with reading_model(path, DecodeError):
            graph = path.read_bytes()
            text = {entry.key: entry.value for entry in onnx.load_from_string(graph).metadata_props}[METADATA_KEY]
            info = ModelInfo.from_json(text, path)
    else:
        with reading_model(path, RuntimeError):
            info = ModelInfo.from_json(
                dict(core().read_model(path).get_rt_info().items())[METADATA_KEY].astype(str), path
            )
    if precision == "int8" and not info.int8:
        raise UserError(f"{path} is not an int8 model. Export it with --int8.")
    precision = "int8" if info.int8 else precision
    if is_onnx:
        return on_cpu(graph, _int8_backend(path, info, name), precision, threads), info
    if name not in ("auto", "openvino"):
        raise UserError(f"{path} runs only on the back end 'openvino', not '{name}'.")
    return _on_openvino(path, precision, threads), info
