"""Which device a network runs on."""

import re
import shutil
import sys
from functools import cache

from mmfloat.errors import UserError


@cache
def _problem_of(device: str) -> str | None:
    """By trying, since torch reports a GPU as available even if it was built without kernels for it."""
    import torch

    try:
        ones = torch.ones(1, 1, 4, 4, device=device)
        torch.nn.functional.conv2d(ones, ones).item()
    except RuntimeError as error:
        return str(error).strip().splitlines()[0]
    return None


@cache
def _say(line: str) -> None:
    print(line, file=sys.stderr)


def chosen_device(name: str) -> str:
    """'cpu' or 'cuda:N', from one of those, 'cuda' or 'auto'."""
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", name := str(name).strip().lower()):
        raise UserError(f"There is no device '{name}'. Choose auto, cpu, cuda, or a GPU by its number, as in cuda:1.")
    # Looking for the driver's tool saves the seconds that importing torch takes.
    if name == "cpu" or (name == "auto" and "torch" not in sys.modules and not shutil.which("nvidia-smi")):
        return "cpu"
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if name == "auto" and not count:
        return "cpu"
    if int(name.partition(":")[2] or 0) >= count:
        raise UserError(f"There is no device '{name}': PyTorch sees {count} GPUs here. Choose another --device.")
    device = name if ":" in name else f"cuda:{torch.cuda.current_device()}"
    if not (problem := _problem_of(device)):
        return device
    cause = f"{device} cannot run this PyTorch ({problem})"
    if name != "auto":
        raise UserError(f"{cause}. Install a PyTorch that is built for it, or choose '--device cpu'.")
    _say(f"mmfloat: {cause}, so the CPU is used.")
    return "cpu"
