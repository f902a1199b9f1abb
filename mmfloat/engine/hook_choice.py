"""Which hooks a run has: its config's, with those that a stock setting replaces or needs."""

from mmdet.engine.hooks import DetVisualizationHook, PipelineSwitchHook
from mmengine import Config
from mmengine.hooks import CheckpointHook, EMAHook, ParamSchedulerHook
from mmyolo.engine.hooks import PPYOLOEParamSchedulerHook, YOLOv5ParamSchedulerHook, YOLOXModeSwitchHook
from mmyolo.registry import HOOKS

from mmfloat.engine.config.checking import find_component
from mmfloat.engine.hooks.base import FloatHook
from mmfloat.engine.loaders import split_pipeline
from mmfloat.errors import UserError

# mmengine's own defaults, which are left out unless a config names them.
_STOCK_DEFAULTS = ("runtime_info", "timer", "sampler_seed", "logger", "param_scheduler", "checkpoint")
# Stock hooks read the losses, rates and times that these two publish, for which each step waits for the device.
_PUBLISHERS = {"runtime_info": {"type": "RuntimeInfoHook"}, "timer": {"type": "IterTimerHook"}}


def _class_of(hook: dict) -> type:
    return find_component(hook["type"], [HOOKS])


def choose_hooks(cfg: Config, training: bool) -> tuple[dict[str, dict | None], list[dict]]:
    """As the runner's `default_hooks` and `custom_hooks`."""
    named = {name: dict(hook) for name, hook in cfg.default_hooks.items() if hook}
    custom = [dict(hook) for hook in cfg.get("custom_hooks") or ()]
    if not training:
        named, custom = {name: named[name] for name in ("logger", "visualization") if name in named}, []

    def of_kind(kind: type) -> list[dict]:
        return [hook for hook in (*named.values(), *custom) if issubclass(_class_of(hook), kind)]

    if of_kind(EMAHook) and named.get("ema") not in of_kind(EMAHook):
        named.pop("ema", None)
    if training and cfg.get("param_scheduler"):
        if of_kind(YOLOv5ParamSchedulerHook) or of_kind(PPYOLOEParamSchedulerHook):
            raise UserError("'param_scheduler' would do nothing beside MMYOLO's hook for the rate. Keep one of them.")
        named.pop("param_scheduler", None)
        if not of_kind(ParamSchedulerHook):
            named["param_scheduler"] = {"type": "ParamSchedulerHook"}
    if of_kind(PipelineSwitchHook) and not split_pipeline(cfg.train_dataloader.dataset.pipeline)[0]:
        raise UserError("PipelineSwitchHook needs a stock pipeline. To end mosaics, set the sampler's 'plain_epochs'.")
    if of_kind(YOLOXModeSwitchHook):
        raise UserError("YOLOXModeSwitchHook needs a stock config. To switch a pipeline, use mmdet.PipelineSwitchHook.")
    if any(hook.get("test_out_dir") for hook in of_kind(DetVisualizationHook)):
        raise UserError("'test_out_dir' needs a stock config. For pictures, use 'mmfloat test --show-dir'.")
    wants_coco = any("coco/" in str(hook.get("save_best")) for hook in of_kind(CheckpointHook))
    if wants_coco and "CocoMetric" not in str(cfg.val_evaluator):
        raise UserError("That 'save_best' needs a CocoMetric in 'val_evaluator'. mmfloat's own key is 'mAP'.")
    if not all(hook.get("by_epoch", True) for hook in of_kind(CheckpointHook)):
        raise UserError("A run resumes from the end of an epoch, so its CheckpointHook needs by_epoch=True.")
    if len(of_kind(FloatHook)) < len(named) + len(custom):
        named = {name: hook for name, hook in _PUBLISHERS.items() if not of_kind(_class_of(hook))} | named
    return dict.fromkeys(_STOCK_DEFAULTS) | named, custom
