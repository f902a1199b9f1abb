"""mmfloat's models in MMDetection's own functions: `init_detector`, `DetInferencer`, and tools built on them."""

import os
from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from mmengine.runner import CheckpointLoader

from mmfloat.files import write_text
from mmfloat.inference.model_file import load_model, model_in, read_model
from mmfloat.inference.model_info import METADATA_KEY, ModelInfo, is_torch_file
from mmfloat.inference.torch_files import is_own, read_torch_file, write_torch_file
from mmfloat.media.drawing import dataset_meta
from mmfloat.models.build import for_inference
from mmfloat.models.detector import ORIGIN_KEY
from mmfloat.upstream.checkpoints import WITH_LOGS
from mmfloat.upstream.configs import CONFIG_ROOT

CONFIG, WEIGHTS = "config.py", "weights.pth"
INFERENCE_SETTINGS = CONFIG_ROOT / "_base_" / "runtime" / "inference.py"


def _config_of(info: ModelInfo, imports: Sequence[str] = ()) -> str:
    cfg = Config.fromfile(INFERENCE_SETTINGS)
    cfg.custom_imports.imports += imports
    cfg.model = for_inference(info.architecture)
    cfg.train_dataloader = {"dataset": {"type": "FloatDataset", "pipeline": []}}  # where SAHI looks for masks
    return cfg.pretty_text


def _as_stock(weights: dict[str, torch.Tensor], info: ModelInfo, file: str) -> dict[str, Any]:
    origin = {"file": file, "class_count": len(info.classes), "scales": asdict(info.scales())}
    origin["data_preprocessor"] = info.architecture.get("data_preprocessor")
    state: Any = OrderedDict(weights)
    state._metadata = {"": {ORIGIN_KEY: origin}}
    meta = {"dataset_meta": dataset_meta(info.classes), "cfg": _config_of(info), METADATA_KEY: info.to_json()}
    return {"state_dict": state, "meta": meta}


@CheckpointLoader.register_scheme(prefixes="", force=True)
def load_local_checkpoint(filename: str, map_location: Any = None) -> dict[str, Any]:
    """In place of mmengine's loader, which reads neither mmfloat's files nor, on current torch, its own."""
    path = Path(os.path.expanduser(filename))
    if not is_torch_file(path):
        return _as_stock(*read_model(path), filename)
    checkpoint = read_torch_file(path, WITH_LOGS, map_location)
    return _as_stock(*model_in(checkpoint, path), filename) if is_own(checkpoint) else checkpoint


def export_for_mmdet(model: Path, folder: Path, imports: Sequence[str] = ()) -> list[Path]:
    """`imports` are the modules of the network's own parts, for the config to import."""
    detector, info = load_model(model)
    folder.mkdir(parents=True, exist_ok=True)
    write_torch_file(folder / WEIGHTS, _as_stock(detector.state_dict(), replace(info, int8=None), WEIGHTS))
    write_text(folder / CONFIG, _config_of(info, imports).rstrip())
    return [folder / CONFIG, folder / WEIGHTS]
