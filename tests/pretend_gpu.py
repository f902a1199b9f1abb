"""CUDA's device rules on a machine without a GPU.

Every tensor stays on the CPU, but its storage may be marked as the GPU's. Marked tensors say that they are on cuda:0,
and mixing them with others, or handing them to NumPy, fails as it would there. No CUDA kernel runs, so this says
nothing about speed or rounding. It changes torch for good, so it is used in a process of its own.
"""

import shutil
import threading
from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda", 0)
COPIES = ("copy_", "_foreach_copy_", "set_")
INDEXING = ("index", "index_put", "index_put_", "_index_put_impl_")
# These make tensors of their own in C++, out of the marks' reach.
COMPOSITES = ("one_hot", "__deepcopy__")


class Card:
    has_kernels = True
    convolutions = 0
    uploads = 0
    unchecked = threading.local()


def _storage(tensor):
    with torch._C.DisableTorchFunction():
        return tensor.untyped_storage()


def is_on_gpu(tensor):
    return getattr(_storage(tensor), "is_pretended", False)


def _marked(tensor, on_gpu):
    _storage(tensor).is_pretended = on_gpu
    return tensor


def _moved(tensor, on_gpu):
    if is_on_gpu(tensor) == on_gpu:
        return tensor
    Card.uploads += on_gpu
    return _marked(tensor.clone(), on_gpu)


def _names_gpu(device):
    return isinstance(device, int) or torch.device(device).type == "cuda"


def _to(tensor, *targets, copy=False, non_blocking=False, **options):
    if targets and isinstance(targets[0], torch.Tensor):
        return _moved(tensor.to(targets[0].dtype), is_on_gpu(targets[0]))
    device, dtype, _, layout = torch._C._nn._parse_to(*targets, **options)
    tensor = tensor.to(dtype or tensor.dtype, copy=copy, memory_format=layout or torch.preserve_format)
    return tensor if device is None else _moved(tensor, _names_gpu(device))


class Placement(TorchFunctionMode):
    """Where tensors are made and moved, and what they say about it."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        name, kwargs = getattr(function, "__name__", ""), kwargs or {}
        own_is_on_gpu = bool(args) and isinstance(args[0], torch.Tensor) and is_on_gpu(args[0])
        answers = {"device": GPU, "is_cuda": True, "is_cpu": False}
        if name == "__get__" and own_is_on_gpu and getattr(function.__self__, "__name__", "") in answers:
            return answers[function.__self__.__name__]
        if name in ("numpy", "__array__") and own_is_on_gpu:
            raise TypeError("A tensor on the GPU cannot become a NumPy array")
        if function is torch.Tensor.to:
            return _to(*args, **kwargs)
        if function in (torch.Tensor.cpu, torch.Tensor.cuda):
            return _moved(args[0], name == "cuda")
        if name in COMPOSITES:
            Card.unchecked.now = True
            try:
                return _marked(function(*args, **kwargs), own_is_on_gpu)
            finally:
                Card.unchecked.now = False
        if kwargs.get("device") is not None and name != "_parse_to":
            made = function(*args, **kwargs | {"device": "cpu"})
            return (_moved if name in ("tensor", "as_tensor", "asarray") else _marked)(
                made, _names_gpu(kwargs["device"])
            )
        result = function(*args, **kwargs)
        return _moved(result, True) if name == "new_tensor" and own_is_on_gpu else result


class Rules(TorchDispatchMode):
    """An operation's tensors share a device, which its results are on."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name, kwargs = operation.overloadpacket.__name__, kwargs or {}
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        if name in COPIES or not any(map(is_on_gpu, tensors)):
            return operation(*args, **kwargs)
        if name in ("convolution", "conv2d"):
            Card.convolutions += 1
            if not Card.has_kernels:
                raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        if name in INDEXING and is_on_gpu(args[0]):  # whose indices may be on the host
            tensors = [each for each in args[2:3] if isinstance(each, torch.Tensor)]
        is_checked = torch._C._current_graph_task_id() < 0 and not getattr(Card.unchecked, "now", False)
        if is_checked and any(each.ndim and not is_on_gpu(each) for each in tensors):
            raise RuntimeError(f"Expected all tensors of {name} to be on the same device, but found cuda:0 and cpu")
        result = operation(*args, **kwargs)
        for each in tree_leaves(result):
            if isinstance(each, torch.Tensor):
                _marked(each, True)
        return result


@contextmanager
def rules():
    with Placement(), Rules():
        yield


def plug_in():
    """Makes torch report one GPU. Threads that start from now on follow the rules."""
    answers = {"is_available": True, "device_count": 1, "current_device": 0, "set_device": None}
    answers |= {"is_bf16_supported": False, "get_device_name": "Pretended", "mem_get_info": (2**33, 2**33)}
    answers |= {"is_current_stream_capturing": False, "max_memory_allocated": 0, "reset_peak_memory_stats": None}
    for name, answer in answers.items():
        setattr(torch.cuda, name, lambda *args, answer=answer, **kwargs: answer)
    torch.accelerator.is_available = lambda: False
    which, run, group = shutil.which, threading.Thread.run, torch._C._group_tensors_by_device_and_dtype
    shutil.which = lambda name, *args, **kwargs: name if name == "nvidia-smi" else which(name, *args, **kwargs)
    threading.Thread.run = lambda thread: rules()(run)(thread)

    def grouped(lists, *args):
        groups = group(lists, *args).items()
        return {(GPU if is_on_gpu(found[0][0][0]) else device, dtype): found for (device, dtype), found in groups}

    torch._C._group_tensors_by_device_and_dtype = grouped
