"""Model files: safetensors weights with everything needed to use them, as data."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from mmfloat import __version__, upstream
from mmfloat.errors import UserError
from mmfloat.files import replacing
from mmfloat.models.build import build_detector, components

FORMAT_VERSION = 1
_METADATA_KEY = "mmfloat"
# The rest of mmdet's zoo has constructors that run config files or download weights.
_PLAIN_MMDET = tuple(f"mmdet.models.{part}." for part in ("layers", "losses", "necks", "task_modules"))


@dataclass(frozen=True)
class ModelInfo:
    architecture: dict[str, Any]
    classes: list[str]
    img_scale: int
    score_threshold: float | None = None  # of the best F1 on the validation data
    # Image names by split, if training had to make the splits itself.
    held_out: dict[str, list[str]] = field(default_factory=dict)


def check_version(path: Path, version: Any, supported: int) -> None:
    if not isinstance(version, int) or version > supported:
        raise UserError(
            f"{path} has format version {version}; mmfloat {__version__} reads up to {supported}. Upgrade it."
        )


def save_model(path: Path, weights: dict[str, torch.Tensor], info: ModelInfo) -> None:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in weights.items()}
    description = json.dumps({"format_version": FORMAT_VERSION, **asdict(info)})
    with replacing(path) as scratch:
        scratch.write_bytes(save(tensors, {_METADATA_KEY: description}))


def read_model(path: Path) -> tuple[dict[str, torch.Tensor], ModelInfo]:
    if not path.is_file():
        raise UserError(f"There is no model file at {path}. Training writes last.safetensors to its work folder.")
    try:
        with safe_open(path, "pt") as file:
            description = json.loads((file.metadata() or {})[_METADATA_KEY])
            check_version(path, description.pop("format_version"), FORMAT_VERSION)
            return {name: file.get_tensor(name) for name in file.offset_keys()}, ModelInfo(**description)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise UserError(
            f"{path} is damaged or is not an mmfloat model file ({error}). Use a run's last.safetensors."
        ) from error


def load_weights(model: Any, weights: dict[str, torch.Tensor], path: Path) -> None:
    """Strictly, where mmengine would warn and go on with random weights."""
    own = model.state_dict()
    unfit = [
        name
        for name in own | weights
        if name not in own or name not in weights or own[name].shape != weights[name].shape
    ]
    if unfit:
        raise UserError(
            f"{path} is for another network: {len(unfit)} tensors do not fit, such as {unfit[0]}. "
            "Use the config that it was trained with."
        )
    model.load_state_dict(weights)


def _refuse_code(path: Path, architecture: dict) -> None:
    """A registry calls whatever a `type` names, so a file may name only registered parts of networks."""
    from mmyolo.registry import MODELS, TASK_UTILS

    if '"_scope_"' in json.dumps(architecture):
        raise UserError(f"{path} sets a '_scope_', which would import a package. Model files may not do that.")
    for component in components(architecture):
        name = str(component["type"])
        found = upstream.registered_class(MODELS, name) or upstream.registered_class(TASK_UTILS, name)
        module = getattr(found, "__module__", "")
        if found is None or (module.startswith("mmdet.") and not module.startswith(_PLAIN_MMDET)):
            raise UserError(
                f"{path} uses '{name}', which is not a registered part of a network. If it is your own block, "
                "use 'mmfloat test' with a config whose custom_imports registers it."
            )


def load_model(path: Path) -> tuple[Any, ModelInfo]:
    """The detector, ready to predict."""
    weights, info = read_model(path)
    _refuse_code(path, info.architecture)
    model = build_detector(info.architecture)
    load_weights(model, weights, path)
    return model.eval(), info
