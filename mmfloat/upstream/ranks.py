"""Several processes on machines without a GPU."""

import os
from typing import Any

import torch
from mmengine.dist import init_dist, is_distributed
from mmengine.model import MMDistributedDataParallel

from mmfloat.errors import UserError


def join_process_group(launcher: str) -> None:
    """mmengine's launchers select a CUDA device even where there is none."""
    if launcher == "none" or is_distributed():
        return
    if {"pytorch": "RANK", "slurm": "SLURM_PROCID", "mpi": "OMPI_COMM_WORLD_RANK"}[launcher] not in os.environ:
        raise UserError(f"'--launcher {launcher}' needs that launcher. Use tools/dist_train.sh or tools/dist_test.sh.")
    processes, gpus = int(os.environ.get("LOCAL_WORLD_SIZE", 1)), torch.cuda.device_count()
    if 0 < gpus < processes:
        raise UserError(f"{processes} processes need as many GPUs, but this machine has {gpus}.")
    if launcher == "pytorch" and not torch.cuda.is_available():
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
    if cfg.get("launcher", "none") == "none" or torch.cuda.is_available():
        return
    unused = cfg.get("find_unused_parameters", False)
    cfg.setdefault(
        "model_wrapper_cfg", {"device_ids": None, "broadcast_buffers": False, "find_unused_parameters": unused}
    )
    if str(cfg.model.type).endswith("YOLODetector"):
        cfg.model.use_syncbn = False
