"""Starting a run from trained weights, whose classes and even network may differ."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from mmengine import Config
from mmengine.runner import CheckpointLoader
from torch import Tensor

from mmfloat.engine.identity import plain
from mmfloat.errors import UserError
from mmfloat.inference.model_file import read_model
from mmfloat.inference.model_info import SHIPPED_MODEL, is_torch_file, model_path, read_info
from mmfloat.inference.stock_checkpoints import class_names
from mmfloat.inference.torch_files import is_own, read_torch_file, weights_in
from mmfloat.media.names import fold
from mmfloat.models.build import build_detector, components, for_inference, with_classes
from mmfloat.upstream.configs import CONFIG_ROOT

SHIPPED = "shipped"
# Below this share of the network, the file is taken for a mistake.
MIN_LOADED_SHARE = 0.25


def refuse_unused_pretraining(detector: torch.nn.Module) -> None:
    """Of a local file from which an `init_cfg` took no kernel at all, mmengine only warns."""
    for name, module in detector.named_modules():
        for step in components(getattr(module, "init_cfg", None)):
            if step["type"] == "Pretrained" and Path(step["checkpoint"]).is_file():
                offered = weights_in(CheckpointLoader.load_checkpoint(step["checkpoint"], "cpu")).values()
                own = [each.detach().cpu() for each in module.parameters() if each.ndim > 1]
                if not any(a.shape == b.shape and torch.equal(a, b.to(a.dtype)) for a in own for b in offered):
                    raise UserError(
                        f"The init_cfg of '{name or 'model'}' loaded nothing from {step['checkpoint']}. For a part of "
                        "a whole detector's file, give its prefix, as in prefix='backbone.'."
                    )


def is_shipped_network(cfg: Config) -> bool:
    """Whether this is the config `mmfloat_n` itself, with the network that the shipped weights are for."""
    own, shipped = plain(for_inference(cfg.model)), for_inference(read_info(SHIPPED_MODEL).architecture)
    is_same = all(own.get(part) == shipped.get(part) for part in ("backbone", "neck", "bbox_head", "data_preprocessor"))
    return is_same and Path(cfg.filename).resolve() == (CONFIG_ROOT / "mmfloat_n.py").resolve()


@dataclass(frozen=True)
class StartWeights:
    path: Path
    weights: dict[str, Tensor]
    classes: Sequence[str]  # empty if the file does not name them

    @classmethod
    def read(cls, name: str | Path) -> Self:
        path = model_path(name)
        if not is_torch_file(path):
            weights, info = read_model(path)
            return cls(path, weights, info.classes)
        checkpoint = read_torch_file(path)
        classes = checkpoint["model"]["classes"] if is_own(checkpoint) else class_names(checkpoint)
        return cls(path, weights_in(checkpoint), classes)

    def load_into(self, model: Any, settings: dict, classes: Sequence[str]) -> str:
        """Loads every tensor that fits, and each class's rows by its name. Returns an account of it."""
        own = {name: tensor for name, tensor in model.state_dict().items() if not name.startswith("teacher.")}
        with torch.random.fork_rng([]):
            wider = build_detector(with_classes({**settings, "teacher": None}, len(classes) + 1)).state_dict()
        known = {fold(name): row for row, name in enumerate(self.classes)}
        rows = [known.get(fold(name)) for name in classes]
        loaded = {}
        for name, tensor in own.items():
            source = self.weights.get(name)
            if isinstance(source, Tensor) and tensor.shape != wider[name].shape:
                source = self._by_class(source, tensor, wider[name], rows)
            if isinstance(source, Tensor) and source.shape == tensor.shape:
                loaded[name] = source
        share = sum(tensor.numel() for tensor in loaded.values()) / sum(tensor.numel() for tensor in own.values())
        if share < MIN_LOADED_SHARE:
            raise UserError(
                f"{self.path} is for another network: it fits {share:.0%} of this one. Use the config of its network."
            )
        model.load_state_dict(loaded, strict=False)

        fresh = sorted({".".join(name.split(".")[:3]) for name in own.keys() - loaded.keys()})
        kept, new = (
            [n for n, row in zip(classes, rows, strict=True) if (row is None) == is_new] for is_new in (False, True)
        )
        account = f"Started from {self.path}: {len(loaded)} of {len(own)} tensors, {share:.1%} of the weights."
        if fresh:
            account += f" Not loaded: {textwrap.shorten(', '.join(fresh), 240, placeholder=' ...')}."
        return f"{account}\n  Classes kept: {', '.join(kept) or 'none'}. New: {', '.join(new) or 'none'}."

    def _by_class(self, source: Tensor, own: Tensor, wider: Tensor, rows: Sequence[int | None]) -> Tensor | None:
        """A layer's outputs are, for each anchor, some shared rows and then one for each class."""
        axis = next(axis for axis in range(own.ndim) if own.shape[axis] != wider.shape[axis])
        anchors = wider.shape[axis] - own.shape[axis]
        shared = own.shape[axis] // anchors - len(rows)
        if not self.classes or source.ndim != own.ndim or source.shape[axis] != anchors * (shared + len(self.classes)):
            return None
        grouped = source.movedim(axis, 0).unflatten(0, (anchors, -1))
        # A new class starts as the mean of the old ones, which already tells objects from water.
        table = torch.cat([grouped, grouped[:, shared:].mean(1, keepdim=True)], 1)
        picks = [*range(shared), *(-1 if row is None else shared + row for row in rows)]
        return table[:, picks].flatten(0, 1).movedim(0, axis)
