"""Model files: safetensors weights with everything needed to use them, as data. A checkpoint reads as one too."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from mmyolo.registry import MODELS, TASK_UTILS
from safetensors import safe_open
from safetensors.torch import save

from mmfloat.errors import UnknownPartError, UserError
from mmfloat.files import replacing
from mmfloat.inference.model_info import FLOAT_GRAPH, INT8_GRAPH, METADATA_KEY, ModelInfo, is_torch_file, read_info
from mmfloat.inference.stock_checkpoints import describe_stock
from mmfloat.inference.torch_files import is_own, read_torch_file, weights_in
from mmfloat.models.build import build_detector, components, for_inference, load_weights
from mmfloat.upstream.registries import registered_class

_LIBRARIES = ("mmfloat.", "mmyolo.", "mmdet.", "mmcv.", "mmengine.", "torch.")
# The rest of mmdet's zoo has constructors that run config files or download weights.
_PLAIN_MMDET = tuple(f"mmdet.models.{part}." for part in ("backbones", "layers", "losses", "necks", "task_modules"))


def save_model(path: Path, weights: Mapping[str, torch.Tensor], info: ModelInfo, **graphs: bytes) -> None:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in weights.items()}
    tensors |= {name: torch.frombuffer(bytearray(graph), dtype=torch.uint8) for name, graph in graphs.items() if graph}
    with replacing(path) as scratch:
        scratch.write_bytes(save(tensors, {METADATA_KEY: info.to_json()}))


def model_in(checkpoint: dict[str, Any], path: Path) -> tuple[dict[str, torch.Tensor], ModelInfo]:
    info = ModelInfo(**checkpoint["model"]) if is_own(checkpoint) else describe_stock(checkpoint, path)
    return weights_in(checkpoint), info


def read_model(path: Path) -> tuple[dict[str, torch.Tensor], ModelInfo]:
    if is_torch_file(path):
        return model_in(read_torch_file(path), path)
    info = read_info(path)
    with safe_open(path, "pt") as file:
        names = [name for name in file.offset_keys() if name not in (INT8_GRAPH, FLOAT_GRAPH)]
        return {name: file.get_tensor(name) for name in names}, info


def _homes(architecture: dict) -> dict[str, str]:
    """The module of each part, which is empty for one that a file may not build."""
    homes = {}
    # The types of a preprocessor and of NMS are only compared, never called.
    for component in components({**architecture, "data_preprocessor": None, "test_cfg": None}):
        name = str(component["type"])
        home = getattr(registered_class(MODELS, name) or registered_class(TASK_UTILS, name), "__module__", "")
        homes[name] = "" if home.startswith("mmdet.") and not home.startswith(_PLAIN_MMDET) else home
    return homes


def needs_own_code(architecture: dict) -> bool:
    return not all(home.startswith(_LIBRARIES) for home in _homes(architecture).values())


def load_model(path: Path) -> tuple[Any, ModelInfo]:
    """The detector, ready to predict. A registry calls whatever a `type` names, so only registered parts are built."""
    weights, info = read_model(path)
    architecture = for_inference(info.architecture)
    if '"_scope_"' in json.dumps(architecture):
        raise UserError(f"{path} sets a '_scope_', which would import a package. Model files may not do that.")
    for name, home in _homes(architecture).items():
        if not home:
            raise UnknownPartError(
                f"{path} uses '{name}', which is not a registered part of a network. If it is your own block, "
                "name its module with --imports, or in Python import that first."
            )
    if architecture.get("type") != "FloatDetector" and not needs_own_code({"type": architecture.get("type")}):
        raise UserError(
            f"{path} describes a {architecture.get('type')}, which is not a registered part of a model file."
        )
    model = build_detector(architecture)
    load_weights(model, weights, path)
    return model.eval(), info
