"""Hooks through which tests watch and disturb a run, in this process or another."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import torch
from mmengine.hooks import Hook
from mmyolo.registry import HOOKS

from mmfloat.models.layers.drop_path import ScheduledDropPath


@HOOKS.register_module(force=True)
class Probe(Hook):
    """Appends each iteration's state to a file per rank, and saves each rank's final weights."""

    priority = "LOW"

    def __init__(self, kill_at=None, nan_at=(), empty_rank=None, dying_rank=None):
        self.dying_rank = dying_rank
        self.kill_at, self.nan_at, self.empty_rank = kill_at, nan_at, empty_rank

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if runner.iter == self.kill_at or (runner.rank == self.dying_rank and runner.epoch and batch_idx):
            os.kill(os.getpid(), signal.SIGKILL)
        if runner.iter in self.nan_at:
            data_batch["inputs"].fill_(float("nan"))
        if runner.rank == self.empty_rank and runner.iter % 2:
            data_batch["data_samples"].boxes.zero_()

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        groups, model = runner.optim_wrapper.optimizer.param_groups, runner.detector
        sampler = getattr(runner.train_dataloader, "sampler", None)
        state = {
            "iter": runner.iter,
            "epoch": runner.epoch,
            "rates": {group["name"]: group["lr"] for group in groups},
            "momentum": groups[0].get("momentum"),
            "drop_path": [module.rate.item() for module in model.modules() if isinstance(module, ScheduledDropPath)],
            "wiou_mean": float(getattr(model.bbox_head.loss_bbox, "running_mean", 0)),
            "windows": sampler and len(sampler.windows(runner.epoch, 0, np.random.default_rng(0))),
            "pixels": data_batch["inputs"].sum().item(),
            "weights": sum(parameter.detach().double().abs().sum().item() for parameter in model.parameters()),
        }
        with Path(runner.work_dir, f"probe{runner.rank}.jsonl").open("a") as file:
            print(json.dumps(state), file=file)

    def after_train(self, runner):
        torch.save(dict(runner.detector.state_dict()), Path(runner.work_dir, f"final{runner.rank}.pt"))


def read_probe(folder, rank=0):
    """The latest state of each iteration."""
    rows = map(json.loads, Path(folder, f"probe{rank}.jsonl").read_text().splitlines())
    return list({row["iter"]: row for row in rows}.values())
