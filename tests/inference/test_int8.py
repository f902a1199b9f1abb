import numpy as np
import onnx
import pytest
import torch
import torch.nn.functional as F
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info
from onnx.numpy_helper import from_array

from mmfloat.inference.backends import CPU_BACKENDS
from mmfloat.inference.backends.choice import on_cpu
from mmfloat.inference.byte_input import rounded_kernels, take_bytes
from mmfloat.inference.quantisation import quantised

RNG = np.random.default_rng(0)
CANVAS = RNG.integers(0, 256, (32, 32, 3), np.uint8)


def network(layers, **constants):
    """From a canvas to the layers' 'x', and from their 'y' to both outputs."""
    nodes = [
        make_node("Transpose", ["canvases"], ["bytes"], perm=[0, 3, 1, 2]),
        make_node("Cast", ["bytes"], ["x"], to=1),
    ]
    nodes += [*layers, *(make_node("Identity", ["y"], [name]) for name in ("boxes", "scores"))]
    for node in nodes:
        node.name = f"to_{node.output[0]}"
    graph = make_graph(
        nodes,
        "small",
        [make_tensor_value_info("canvases", onnx.TensorProto.UINT8, [1, 32, 32, 3])],
        [make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 16, 32, 32]) for name in ("boxes", "scores")],
        [from_array(np.asarray(value, np.float32), name) for name, value in constants.items()],
    )
    return make_model(graph, opset_imports=[make_opsetid("", 18)], ir_version=9)


def output(model, backend, precision):
    return on_cpu(model.SerializeToString(), backend, precision, 1)([CANVAS], 0)[0][0]


def first_layer(shift, kernels):
    layers = [make_node("Div", ["x", "top"], ["unit"]), make_node("Sub", ["unit", "shift"], ["centred"])]
    return network([*layers, make_node("Conv", ["centred", "w"], ["y"], pads=[1] * 4)], top=255, shift=shift, w=kernels)


def test_a_filter_that_ignores_brightness_still_does_in_int8():
    kernels = RNG.normal(size=(200, 3, 3, 3)).astype(np.float32)
    kernels -= kernels.mean((2, 3), keepdims=True)
    rounded, steps = rounded_kernels(kernels)
    assert not rounded.sum((2, 3)).any() and abs(rounded).max() <= 64
    assert abs(rounded - kernels / steps[:, None, None, None]).max() <= 1


@pytest.mark.parametrize("backend", CPU_BACKENDS)
def test_the_first_layer_loses_nothing_of_the_pixels(backend):
    kernels = RNG.integers(-63, 64, (16, 3, 3, 3))
    kernels[:, 0, 0, 0] = 63  # so that they round to themselves
    take_bytes((model := first_layer(114 / 255, kernels)).graph)
    assert "QuantizeLinear" in [node.op_type for node in model.graph.node]
    centred = torch.from_numpy((CANVAS - 114.0) / 255).permute(2, 0, 1)
    expected = F.conv2d(centred, torch.from_numpy(kernels).double(), padding=1)
    np.testing.assert_allclose(output(model, backend, "int8"), expected, atol=1e-3)


@pytest.mark.parametrize("shift", [0.5, -0.2, np.reshape([0.2, 0.4, 0.6], (3, 1, 1))])
def test_a_first_layer_whose_input_is_no_longer_bytes_stays_in_float(shift):
    model = first_layer(shift, np.ones((16, 3, 3, 3)))
    before = model.SerializeToString()
    take_bytes(model.graph)
    assert model.SerializeToString() == before


def test_both_back_ends_are_right_after_a_concatenation():
    def block(source, name):
        return [
            make_node("Conv", [source, f"w_{name}"], [f"{name}_sum"]),
            make_node("Sigmoid", [f"{name}_sum"], [f"{name}_gate"]),
            make_node("Mul", [f"{name}_sum", f"{name}_gate"], [name]),
        ]

    layers = [make_node("Div", ["x", "top"], ["unit"]), *block("unit", "a"), *block("a", "b"), *block("a", "c")]
    layers += [
        make_node("Concat", ["b", "c"], ["both"], axis=1),
        *block("both", "d"),
        make_node("Conv", ["d", "w_y"], ["y"]),
    ]
    widths = {"a": 3, "b": 16, "c": 16, "d": 32, "y": 16}
    kernels = {f"w_{name}": RNG.normal(0, 2 / width**0.5, (16, width, 1, 1)) for name, width in widths.items()}
    expected = output(model := network(layers, top=255, **kernels), "onnxruntime", "float32")
    small = quantised(model, [CANVAS])
    for backend in CPU_BACKENDS:
        assert 0 < (output(small, backend, "int8") - expected).std() < 0.06 * expected.std()
