"""The description of a model, from a checkpoint of mmengine's stock runner."""

import ast
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmyolo.registry import MODELS

from mmfloat.errors import UserError
from mmfloat.inference.model_info import METADATA_KEY, ModelInfo
from mmfloat.models.build import components, for_inference
from mmfloat.ops.placement import round_up
from mmfloat.upstream.registries import registered_class

_NETWORK_KEYS = ("backbone", "neck", "bbox_head", "test_cfg")


def _literal(node: ast.expr) -> Any:
    """`ast.literal_eval`, which also knows the `dict(...)` that mmengine writes."""
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.func.id == "dict":
        return dict(*map(_literal, node.args), **{str(each.arg): _literal(each.value) for each in node.keywords})
    if isinstance(node, ast.List | ast.Tuple):
        return [_literal(each) for each in node.elts]
    if isinstance(node, ast.Dict):
        return {_literal(key): _literal(value) for key, value in zip(node.keys, node.values, strict=True) if key}
    return ast.literal_eval(node)


def _settings(text: str, names: Sequence[str]) -> dict[str, Any]:
    """The config in a checkpoint is Python, so it is parsed and never run."""
    assignments = (node for node in ast.parse(text).body if isinstance(node, ast.Assign))
    values = {ast.unparse(node.targets[0]): node.value for node in assignments}
    return {name: _literal(values[name]) for name in names if name in values}


def class_names(checkpoint: dict[str, Any]) -> list[str]:
    """Empty if the file does not name them."""
    meta = checkpoint.get("meta") or {}
    about = meta.get("dataset_meta") or meta
    names = about.get("classes") or about.get("CLASSES") or ()
    return [names] if isinstance(names, str) else list(names)


def long_side_of(loaders: Any) -> int:
    """Of the size that the first pipeline to name one resizes its images to, or else 0."""
    sizes = (step.get("scale") or (step.get("width", 0), step.get("height", 0)) for step in components(loaders))
    return next(filter(None, (int(np.max(size)) for size in sizes)), 0)


def _architecture(model: dict, path: Path) -> dict:
    head = model.get("bbox_head") or {}
    head_class = registered_class(MODELS, str(head.get("type")))
    is_yolo = (
        str(model["type"]).endswith("YOLODetector") and head_class and issubclass(head_class, MODELS.get("YOLOv5Head"))
    )
    if not is_yolo or any(word in head["type"] for word in ("Ins", "Pose", "Rotated")):
        raise UserError(
            f"{path} is a checkpoint of a {model['type']} with the head {head.get('type')}. Of stock checkpoints, this "
            "command runs those of MMYOLO's box detectors. Score any other with 'mmfloat test CONFIG CHECKPOINT'."
        )
    if head["type"] == "YOLOv8Head":  # the same weights, with boxes worked out only where there are objects
        model["bbox_head"] = {"type": "FloatYOLOv8Head", "head_module": head["head_module"]}
    # Without `batch_augments`, which are for training.
    preprocessor = {key: value for key, value in model["data_preprocessor"].items() if key != "batch_augments"}
    return for_inference(
        {"type": "FloatDetector", "data_preprocessor": preprocessor} | {key: model.get(key) for key in _NETWORK_KEYS}
    )


def describe_stock(checkpoint: dict[str, Any], path: Path) -> ModelInfo:
    meta = checkpoint.get("meta") or {}
    if METADATA_KEY in meta:  # from 'mmfloat export --format mmdet'
        return ModelInfo.from_json(meta[METADATA_KEY], path)
    try:
        settings = _settings(meta["cfg"], ("model", "test_dataloader", "val_dataloader"))
        architecture = _architecture(settings.pop("model"), path)
        img_scale = round_up(long_side_of(list(settings.values())))
        count = next(each["num_classes"] for each in components(architecture) if "num_classes" in each)
    except (LookupError, SyntaxError, ValueError, TypeError, AttributeError, StopIteration) as error:
        raise UserError(
            f"{path} is another tool's file. It holds weights, but not the config of a detector as plain data. "
            "Score it with 'mmfloat test CONFIG CHECKPOINT', or start a run from it with --weights."
        ) from error
    if not img_scale:
        raise UserError(f"The test pipeline in {path} resizes to no fixed size. Score it with 'mmfloat test'.")
    if len(classes := class_names(checkpoint)) != count:
        raise UserError(
            f"{path} has {count} classes but names {len(classes)}. Its config's data sets need "
            "metainfo=dict(classes=...); without that, MMYOLO records COCO's names."
        )
    return ModelInfo(architecture, classes, img_scale)
