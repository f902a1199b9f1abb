"""The device of a run, and several processes on machines without a GPU."""

import os
from typing import Any

import mmengine.device.utils
import torch
from mmengine.device import get_device
from mmengine.dist import init_dist, is_distributed
from mmengine.model import MMDistributedDataParallel

from mmfloat.devices import chosen_device
from mmfloat.errors import UserError


def use_device(name: str, launcher: str = "none") -> None:
    """mmengine settles on a device when it is imported: any GPU that torch sees, and Apple's too."""
    if launcher != "none" and ":" in name:
        raise UserError(f"Each process takes its own GPU, not '{name}'. Choose among them with CUDA_VISIBLE_DEVICES.")
    device = torch.device(chosen_device(name))
    mmengine.device.utils.DEVICE = device.type
    if device.type == "cuda":
        torch.cuda.set_device(device)
    _join_process_group(launcher)


def _join_process_group(launcher: str) -> None:
    """mmengine's launchers select a CUDA device even where there is none."""
    if launcher == "none" or is_distributed():
        return
    if {"pytorch": "RANK", "slurm": "SLURM_PROCID", "mpi": "OMPI_COMM_WORLD_RANK"}[launcher] not in os.environ:
        raise UserError(f"'--launcher {launcher}' needs that launcher. Use tools/dist_train.sh or tools/dist_test.sh.")
    processes = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    gpus = torch.cuda.device_count() if get_device() == "cuda" else 0
    if 0 < gpus < processes:
        raise UserError(f"{processes} processes need as many GPUs, but this machine has {gpus}.")
    if launcher == "pytorch" and not gpus:
        torch.distributed.init_process_group("gloo")
    else:
        init_dist(launcher, backend="nccl")


def wrap_for_ranks(model: Any, find_unused_parameters: bool) -> Any:
    """mmengine always passes DDP a GPU index, which fails on a CPU."""
    device = next(model.parameters()).device
    return MMDistributedDataParallel(
        model,
        device_ids=[device.index] if device.type == "cuda" else None,
        broadcast_buffers=False,
        find_unused_parameters=find_unused_parameters,
    )


def adapt_to_cpu_ranks(cfg: Any) -> None:
    """The same for a config of the stock runner, whose SyncBatchNorm also runs only on GPUs."""
    if cfg.get("launcher", "none") == "none" or get_device() == "cuda":
        return
    unused = cfg.get("find_unused_parameters", False)
    cfg.setdefault(
        "model_wrapper_cfg", {"device_ids": None, "broadcast_buffers": False, "find_unused_parameters": unused}
    )
    if str(cfg.model.type).endswith("YOLODetector"):
        cfg.model.use_syncbn = False
