"""Model files: safetensors weights with everything needed to use them, as data."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save

from mmfloat import upstream
from mmfloat.errors import UserError
from mmfloat.files import replacing
from mmfloat.inference.model_info import INT8_GRAPH, METADATA_KEY, ModelInfo, read_info
from mmfloat.models.build import build_detector, components

# The rest of mmdet's zoo has constructors that run config files or download weights.
_PLAIN_MMDET = tuple(f"mmdet.models.{part}." for part in ("layers", "losses", "necks", "task_modules"))


def save_model(path: Path, weights: dict[str, torch.Tensor], info: ModelInfo, int8_graph: bytes = b"") -> None:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in weights.items()}
    if int8_graph:
        tensors[INT8_GRAPH] = torch.frombuffer(bytearray(int8_graph), dtype=torch.uint8)
    with replacing(path) as scratch:
        scratch.write_bytes(save(tensors, {METADATA_KEY: info.to_json()}))


def read_model(path: Path) -> tuple[dict[str, torch.Tensor], ModelInfo]:
    info = read_info(path)
    with safe_open(path, "pt") as file:
        return {name: file.get_tensor(name) for name in file.offset_keys() if name != INT8_GRAPH}, info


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
