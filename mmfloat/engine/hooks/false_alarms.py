"""Finding where the model raises false alarms, so that background crops can aim there."""

from contextlib import nullcontext
from typing import TYPE_CHECKING

import numpy as np
import torch
from mmengine.dist import all_gather_object
from mmyolo.registry import HOOKS

from mmfloat.datasets.sampling.adaptive import AdaptiveCropSampler
from mmfloat.datasets.sampling.canvas_batches import CanvasBatches
from mmfloat.datasets.sampling.frames import FrameCache
from mmfloat.engine.hooks.base import FloatHook
from mmfloat.engine.optimiser import SummingOptimWrapper
from mmfloat.models.detector import FloatDetector
from mmfloat.ops.boxes import intersection
from mmfloat.ops.postprocessing import Postprocessing
from mmfloat.ops.views import Views

if TYPE_CHECKING:
    from mmfloat.engine.runner import FloatRunner

MIN_SCORE, PER_FRAME, REMEMBERED = 0.1, 10, 2000


def _aiming_sampler(runner: "FloatRunner") -> AdaptiveCropSampler | None:
    batches = runner.train_dataloader
    sampler = batches.sampler if isinstance(batches, CanvasBatches) else None
    return sampler if isinstance(sampler, AdaptiveCropSampler) else None


@HOOKS.register_module()
class FalseAlarmHook(FloatHook):
    """Between epochs, searches random training frames with `pixel_share` as many pixels as the epoch trained on."""

    def __init__(self, pixel_share: float = 0.1) -> None:
        self.pixel_share = pixel_share

    def after_train_epoch(self, runner: "FloatRunner") -> None:
        batches, is_last = runner.train_dataloader, runner.epoch + 1 == runner.max_epochs
        if is_last or not (sampler := _aiming_sampler(runner)) or not sampler.false_alarm_share:
            return
        pixels = len(batches) * batches.batch_size * sampler.canvas_size**2 * self.pixel_share
        count = int(np.ceil(pixels / np.prod(sampler.frames.sizes_wh, axis=1).mean()))
        rng, odds = np.random.default_rng([runner.seed, runner.epoch, 2]), sampler.frame_odds
        draws = rng.permutation(len(sampler.frames)) if odds.is_even else odds.draw(rng, len(sampler.frames))
        order = list(dict.fromkeys(draws.tolist()))
        runner.detector.eval()
        wrapper = runner.optim_wrapper
        with wrapper.precision() if isinstance(wrapper, SummingOptimWrapper) else nullcontext():
            found = [
                self._search(runner.detector, sampler.frames, i, sampler.img_scale)
                for i in order[runner.rank :: runner.world_size][:count]
            ]
        runner.detector.train()
        every_rank = [rows for part in all_gather_object(found) for rows in part]
        sampler.false_alarms = np.concatenate([sampler.false_alarms, *every_rank])[-REMEMBERED:]

    @staticmethod
    def _search(detector: FloatDetector, frames: FrameCache, index: int, img_scale: int) -> np.ndarray:
        pixels, labelled = torch.as_tensor(frames.pixels(index)).cpu().numpy(), frames.boxes[index]
        views = Views.plan(frames.sizes_wh[index], max(frames.sizes_wh[index]), img_scale)
        inputs = detector.data_preprocessor.normalised(torch.from_numpy(views.canvases(pixels)))
        boxes = detector.search(inputs, views, Postprocessing(MIN_SCORE, 0.3, len(labelled) + PER_FRAME)).boxes
        alarms = boxes[~intersection(boxes[:, None], labelled).any(1)][:PER_FRAME]
        return np.column_stack([np.full(len(alarms), index), alarms])

    def before_save_checkpoint(self, runner: "FloatRunner", checkpoint: dict) -> None:
        if sampler := _aiming_sampler(runner):
            checkpoint["false_alarms"] = torch.from_numpy(sampler.false_alarms)

    def after_load_checkpoint(self, runner: "FloatRunner", checkpoint: dict) -> None:
        if "false_alarms" in checkpoint and (sampler := _aiming_sampler(runner)):
            sampler.false_alarms = checkpoint["false_alarms"].numpy()
