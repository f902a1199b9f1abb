"""A graph's first convolution in int8, on the canvas's own bytes.

Calibration would round those bytes again, and faint litter is only a step or two of them. In float32 the layer and the
conversions around it take a quarter of mmfloat_n's time.
"""

import numpy as np
import onnx
from onnx.helper import make_node
from onnx.numpy_helper import from_array, to_array

# Products with bytes then cannot overflow, even on CPUs without VNNI.
LARGEST_WEIGHT = 63


def _byte_steps(graph: onnx.GraphProto, name: str, constants: dict[str, np.ndarray]) -> tuple[float, int] | None:
    """If the tensor is (byte - zero) * step in all colours, that step and that zero."""
    makers, step, shift = {node.output[0]: node for node in graph.node}, 1.0, 0.0
    while node := makers.get(name):
        name, *others = node.input
        operand = constants[others[0]].item() if others and np.size(constants.get(others[0], ())) == 1 else None
        if node.op_type == "Sub" and operand is not None:
            shift += operand * step
        elif node.op_type == "Div" and operand:
            step /= operand
        elif node.op_type not in ("Cast", "Transpose"):
            return None
    zero = round(shift / step)
    return (step, zero) if 0 <= zero <= 255 and abs(shift / step - zero) < 1e-3 else None


def rounded_kernels(kernels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As int8, and each filter's step. Errors carry on to the next weight, so a sum of zero stays zero."""
    steps = abs(kernels).max((1, 2, 3)).clip(min=1e-12) / LARGEST_WEIGHT
    sums = (kernels / steps[:, None, None, None]).reshape(*kernels.shape[:2], -1).cumsum(2).round()
    return np.diff(sums, prepend=0).reshape(kernels.shape).astype(np.int8), steps


def take_bytes(graph: onnx.GraphProto) -> None:
    """Changes nothing unless the layer's input is the bytes, but for one scale and one shift."""
    constants = {each.name: to_array(each) for each in graph.initializer}
    place, conv = next((place, node) for place, node in enumerate(graph.node) if node.op_type == "Conv")
    pixels, kernels = conv.input[:2]
    if kernels not in constants or not (steps := _byte_steps(graph, pixels, constants)):
        return
    rounded, kernel_steps = rounded_kernels(constants[kernels])
    added = {"pixel_step": np.float32(steps[0]), "pixel_zero": np.uint8(steps[1]), "first_kernels_int8": rounded}
    added |= {"first_steps": kernel_steps, "first_zeros": np.zeros(len(rounded), np.int8)}
    del graph.initializer[list(constants).index(kernels)]
    graph.initializer.extend(from_array(np.asarray(value), name) for name, value in added.items())
    conv.input[0] = "pixels"
    # OpenVINO runs the layer in int8 only after such a pair, which it then drops since it changes no value.
    for node in (
        make_node("DequantizeLinear", ["first_kernels_int8", "first_steps", "first_zeros"], [kernels], axis=0),
        make_node("DequantizeLinear", ["pixel_bytes", "pixel_step", "pixel_zero"], ["pixels"]),
        make_node("QuantizeLinear", [pixels, "pixel_step", "pixel_zero"], ["pixel_bytes"]),
    ):
        graph.node.insert(place, node)
