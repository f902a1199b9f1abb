"""What this machine trains fastest with."""

import ctypes
import platform

import torch
from mmengine.device import get_device

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def training_device() -> torch.device:
    """The one that `use_device` chose."""
    return torch.device("cuda", torch.cuda.current_device()) if get_device() == "cuda" else torch.device("cpu")


def describe() -> str:
    return torch.cuda.get_device_name() if get_device() == "cuda" else f"{torch.get_num_threads()} CPU threads"


def has_fast_bfloat16(device: torch.device) -> bool:
    """Whether the hardware has bfloat16 instructions. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # oneDNN may have been told to use fewer instructions than the CPU has.
    return bool(torch.cpu.get_capabilities().get("avx512_bf16")) and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def reuse_freed_memory() -> None:
    """glibc hands large blocks back to the system, so each step would fault all its activations in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL("libc.so.6")
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
