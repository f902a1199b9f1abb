"""A run as a checkpoint of tensors and plain data, and back."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mmfloat.engine.identity import differences, plain
from mmfloat.engine.migration import current_settings
from mmfloat.errors import UserError
from mmfloat.inference.model_info import is_torch_file
from mmfloat.inference.torch_files import is_own, read_torch_file
from mmfloat.models.build import load_weights

if TYPE_CHECKING:
    from mmfloat.engine.runner import FloatRunner

# The settings that a resumed run must repeat, by how their names start, and the exceptions among them.
_FIXED = (
    *("data", "model", "img_scale", "tile_scale", "train_dataloader", "val_dataloader", "val_evaluator", "randomness"),
    *("optim_wrapper", "param_scheduler", "auto_scale_lr", "train_cfg.max_epochs", "train_cfg.minutes"),
    *(f"default_hooks.{name}" for name in ("param_scheduler", "drop_path", "ema", "false_alarms")),
)
_FREE = ("optim_wrapper.mixed_precision",)
# What mmengine's CheckpointHook keeps in the message hub, and needs again.
_HOOK_RECORDS = ("best_score", "best_ckpt", "keep_ckpt_ids", "last_ckpt")


def read_checkpoint(path: Path) -> dict[str, Any]:
    if path.is_file() and not is_torch_file(path) and path.suffix != ".pth":
        raise UserError(f"{path} is no checkpoint. Resume from checkpoint.pth, or start from a model with --weights.")
    if not is_own(checkpoint := read_torch_file(path)):
        raise UserError(
            f"{path} is another tool's file, not an mmfloat checkpoint. Resume it with its own config, or start a new "
            "run from it with --weights."
        )
    return checkpoint


def refuse_other_run(checkpoint: dict[str, Any], path: Path, identity: dict[str, Any], new_length: bool) -> None:
    changes = differences(current_settings(checkpoint), identity)
    # The epochs last, since a timed run's follow from its minutes.
    for name, before, now in sorted(changes, key=lambda change: change[0] == "train_cfg.max_epochs"):
        is_default = name == "val_evaluator.protocol" and {before, now} == {"coco", None}
        is_longer = name == "train_cfg.max_epochs" and new_length and now > checkpoint["meta"]["epoch"]
        if not name.startswith(_FIXED) or name in _FREE or is_default or is_longer:
            continue
        if name == "data":
            raise UserError(
                f"{path} was trained on other images, labels or splits than the data has now. "
                "Resume on the same data, or start a new run from its weights with --weights MODEL."
            )
        raise UserError(
            f"{path} was trained with {name} = {before}, but this run has {now}. "
            "Repeat the options that the run was started with; only --epochs may be raised."
        )
    if (
        identity.get("param_scheduler")
        and checkpoint["settings"]["train_cfg"]["max_epochs"] != identity["train_cfg"]["max_epochs"]
    ):
        raise UserError(f"The 'param_scheduler' in {path} cannot follow a new length. Start from it with --weights.")


def checkpoint_of(runner: "FloatRunner") -> dict[str, Any]:
    """As of the last epoch in the history, which a hook sees before the loop counts it."""
    state, hub = runner.state, runner.message_hub.runtime_info
    epoch, stopped = state.history[-1]["epoch"], runner.train_loop.stop_training
    checkpoint = {
        "meta": {"epoch": epoch, "iter": runner.iter, "stopped": stopped, "seconds": state.elapsed},
        "model": asdict(runner.model_info()),
        "settings": runner.identity,
        "state_dict": dict(runner.detector.state_dict()),
        "optimizer": runner.optim_wrapper.state_dict(),
        "param_schedulers": [scheduler.state_dict() for scheduler in runner.param_schedulers or ()],
        "hook_records": plain({key: value for key, value in hub.items() if key.startswith(_HOOK_RECORDS)}),
        "history": state.history,
        "scores": state.scores,
    }
    runner.call_hook("before_save_checkpoint", checkpoint=checkpoint)
    return checkpoint


def restore(runner: "FloatRunner", checkpoint: dict[str, Any], path: Path) -> None:
    # First, since mmengine's EMAHook swaps its weights back here.
    runner.call_hook("after_load_checkpoint", checkpoint=checkpoint)
    load_weights(runner.detector, checkpoint["state_dict"], path)
    runner.optim_wrapper.load_state_dict(checkpoint["optimizer"])
    for scheduler, saved in zip(runner.param_schedulers or (), checkpoint.get("param_schedulers", ()), strict=True):
        scheduler.load_state_dict(saved)
    runner.message_hub.update_info_dict(checkpoint.get("hook_records", {}))
    meta, state = checkpoint["meta"], runner.state
    runner.train_loop.start_at(meta["epoch"], meta["iter"], meta["stopped"])
    state.history, state.scores = checkpoint["history"], checkpoint.get("scores", {})
    state.sizes = checkpoint["model"].get("sizes", {})
    state.started -= meta.get("seconds", 0)
