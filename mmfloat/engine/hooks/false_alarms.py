"""Finding where the model raises false alarms, so that background crops can aim there."""

from typing import Any

import numpy as np
import torch
from mmengine.dist import all_gather_object
from mmengine.hooks import Hook
from mmyolo.registry import HOOKS

from mmfloat.ops.boxes import intersection
from mmfloat.ops.selection import Selection
from mmfloat.ops.views import Tiling, Views

MIN_SCORE, PER_FRAME, REMEMBERED = 0.1, 10, 2000


@HOOKS.register_module()
class FalseAlarmHook(Hook):
    """After each epoch, searches random training frames with `pixel_share` as many pixels as the epoch trained on."""

    def __init__(self, pixel_share: float = 0.1) -> None:
        self.pixel_share = pixel_share

    def after_train_epoch(self, runner: Any) -> None:
        batches = runner.train_dataloader
        sampler = batches.sampler
        if not getattr(sampler, "false_alarm_share", 0):
            return
        pixels = len(batches) * batches.batch_size * sampler.canvas_size**2 * self.pixel_share
        count = int(np.ceil(pixels / np.prod(sampler.frames.sizes_wh, axis=1).mean()))
        order = np.random.default_rng([runner.seed, runner.epoch, 2]).permutation(len(sampler.frames))
        runner.detector.eval()
        with runner.optim_wrapper.precision():
            found = [
                self._search(runner.detector, sampler.frames, i, sampler.img_scale)
                for i in order[runner.rank :: runner.world_size][:count]
            ]
        runner.detector.train()
        every_rank = [rows for part in all_gather_object(found) for rows in part]
        sampler.false_alarms = np.concatenate([sampler.false_alarms, *every_rank])[-REMEMBERED:]

    @staticmethod
    def _search(detector: Any, frames: Any, index: int, img_scale: int) -> np.ndarray:
        pixels, labelled = torch.as_tensor(frames.pixels(index)).cpu().numpy(), frames.boxes[index]
        views = Views.plan(frames.sizes_wh[index], img_scale, Tiling(enabled=True))
        inputs = detector.data_preprocessor.normalised(torch.from_numpy(views.canvases(pixels)))
        boxes = detector.search(inputs, views, Selection(MIN_SCORE, 0.3, len(labelled) + PER_FRAME)).boxes
        alarms = boxes[~intersection(boxes[:, None], labelled).any(1)][:PER_FRAME]
        return np.column_stack([np.full(len(alarms), index), alarms])

    def before_save_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        if hasattr(sampler := runner.train_dataloader.sampler, "false_alarms"):
            checkpoint["false_alarms"] = torch.from_numpy(sampler.false_alarms)

    def after_load_checkpoint(self, runner: Any, checkpoint: dict) -> None:
        if "false_alarms" in checkpoint:
            runner.train_dataloader.sampler.false_alarms = checkpoint["false_alarms"].numpy()
