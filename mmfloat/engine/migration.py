"""The settings in checkpoints of formats 1 and 2, as today's configs state the same run."""

import copy
from typing import Any

from mmfloat.datasets.sampling.mosaic import USUAL_PLAIN_EPOCHS
from mmfloat.engine.scaling import AUTO

_ON_VARIED = {
    "transpose": ("CanvasTranspose", "prob"),
    "glare_share": ("CanvasGlare", "prob"),
    "blur_share": ("CanvasMotionBlur", "prob"),
    "tint": ("CanvasTint", "strength"),
}


def _pipeline_from(sampler: dict[str, Any]) -> list[dict]:
    """Takes the settings that are now transforms out of the sampler."""
    flips = {"horizontal": sampler.pop("horizontal_flip", 0.5), "vertical": sampler.pop("vertical_flip", 0.0)}
    pipeline: list[dict] = [{"type": "CanvasFlip", **flips}]
    if varied := [
        {"type": kind, key: value} for old, (kind, key) in _ON_VARIED.items() if (value := sampler.pop(old, 0))
    ]:
        pipeline.append({"type": "OnVariedCanvases", "transforms": varied})
    if any(gains := sampler.pop("hsv_gains", ())):
        pipeline.append({"type": "CanvasHSV", "gains": gains})
    return pipeline


def current_settings(checkpoint: dict[str, Any]) -> dict[str, Any]:
    settings = copy.deepcopy(checkpoint["settings"])
    if checkpoint["format_version"] > 2:
        return settings
    if settings.get("tile_scale") == 1:  # as the recipes had it
        settings["tile_scale"] = AUTO
    epochs = settings.pop("epochs")
    settings["train_cfg"] = {"max_epochs": epochs, "minutes": settings.pop("minutes", None)}
    loader, wrapper = settings["train_dataloader"], settings["optim_wrapper"]
    loader["dataset"]["pipeline"] = _pipeline_from(loader["sampler"])
    # Any value used to be capped at half of the run, as the default still is.
    if (plain_epochs := loader["sampler"].pop("plain_epochs", USUAL_PLAIN_EPOCHS)) != USUAL_PLAIN_EPOCHS:
        loader["sampler"]["plain_epochs"] = min(plain_epochs, epochs // 2)
    wrapper["clip_grad"] = {"max_norm": wrapper.pop("max_grad_norm", 10.0)}
    return settings
