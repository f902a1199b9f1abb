"""What a model says about itself. Reading it needs no torch."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError, safe_open

from mmfloat import __version__
from mmfloat.errors import UserError
from mmfloat.ops.scales import Scales

FORMAT_VERSION = 3
# For a model that was never validated.
FALLBACK_THRESHOLD = 0.25
MAX_INT8_LOSS = 0.003
METADATA_KEY = "mmfloat"
# Tensors that hold the bytes of ONNX graphs, beside the weights. Only a network with users' own parts has the second.
INT8_GRAPH, FLOAT_GRAPH = "int8_graph", "float_graph"
# How torch's files begin: as a zip archive, or before torch 1.6 as a pickle.
TORCH_STARTS = (b"PK", b"\x80\x02\x8a")
SHIPPED_MODEL = Path(__file__).parent.parent / "weights" / "mmfloat_n.safetensors"
FAST = "fast"


def model_path(name: str | os.PathLike | None) -> Path:
    """A file, or a name for a shipped model. The fast one has the same weights."""
    return SHIPPED_MODEL if name is None or os.fspath(name) in ("shipped", FAST) else Path(name)


def check_version(path: Path, version: Any, supported: int) -> None:
    if not isinstance(version, int) or version > supported:
        raise UserError(
            f"{path} has format version {version}; mmfloat {__version__} reads up to {supported}. Upgrade it."
        )


@dataclass(frozen=True)
class ModelInfo:
    architecture: dict[str, Any]
    classes: list[str]
    img_scale: int
    score_threshold: float | None = None  # of the best F1 on the validation data
    # Image names by split, if training had to make the splits itself.
    held_out: dict[str, list[str]] = field(default_factory=dict)
    # The finest scale for large images. None if training showed them whole although their objects were tiny.
    tile_scale: float | None = None
    # What the int8 graph was measured to cost, and whether it is therefore `used`.
    int8: dict[str, Any] | None = None
    # As `held_out`, for each further set of a mixture.
    others_held_out: list[dict[str, list[str]]] = field(default_factory=list)
    # What validation showed of the objects' sizes: the `object_px`, `object_metres` and `learnt` of `Scales`.
    sizes: dict[str, Any] = field(default_factory=dict)

    @property
    def all_held_out(self) -> list[dict[str, list[str]]]:
        return [self.held_out, *self.others_held_out]

    @property
    def threshold(self) -> float:
        return FALLBACK_THRESHOLD if self.score_threshold is None else self.score_threshold

    @property
    def int8_failures(self) -> dict[str, str]:
        """The back ends on which the int8 graph was measured to cost accuracy, and how much."""
        record = self.int8 or {}
        return record.get("mismatches") or {
            name: f"mAP50-95 fell from {record['mAP_float32']:.3f} to {score:.3f}"
            for name, score in record.get("mAP_int8", {}).items()
            if record["mAP_float32"] - score >= MAX_INT8_LOSS
        }

    def scales(self, tile: bool | None = None, tile_scale: float | None = None) -> Scales:
        """The model's own, where the user does not say otherwise."""
        fixed = tile_scale or ((self.tile_scale or 1.0) if tile else None)
        return Scales(self.img_scale, None if tile is False else self.tile_scale, **self.sizes, fixed=fixed)

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str, path: Path) -> Self:
        description = json.loads(text)
        check_version(path, description.pop("format_version"), FORMAT_VERSION)
        return cls(**description)


def is_torch_file(path: Path) -> bool:
    if not path.is_file():
        raise UserError(f"There is no model file at {path}. Training writes last.safetensors to its work folder.")
    with path.open("rb") as file:
        start = file.read(9)
    # A safetensors file begins with a length, which can look like either, and then with its JSON.
    return start.startswith(TORCH_STARTS) and start[8:] != b"{"


@contextmanager
def reading_model(path: Path, *errors: type[Exception]) -> Iterator[None]:
    """A `KeyError` in here means that the file is sound, but lacks mmfloat's description."""
    is_torch_file(path)
    advice = "Use a run's last.safetensors, an MMYOLO checkpoint, or what 'mmfloat export' wrote."
    expected: tuple[type[Exception], ...] = (SafetensorError, TypeError, ValueError, *errors)
    try:
        yield
    except KeyError as error:
        raise UserError(f"{path} is another tool's file, not an mmfloat model file. {advice}") from error
    except expected as error:
        if path.suffix.lower() not in (".safetensors", ".onnx", ".xml", ".pth", ".pt"):
            raise UserError(f"{path} is in no format that mmfloat reads. {advice}") from error
        cause = " ".join(str(error).split())[:200]
        raise UserError(f"{path} is damaged or is not an mmfloat model file ({cause}). {advice}") from error


def read_info(path: Path) -> ModelInfo:
    if is_torch_file(path):
        from mmfloat.inference.model_file import read_model

        return read_model(path)[1]
    with reading_model(path), safe_open(path, "numpy") as file:
        return ModelInfo.from_json((file.metadata() or {})[METADATA_KEY], path)


def read_graph(path: Path, name: str) -> bytes:
    """Empty if the file has none."""
    if is_torch_file(path):
        return b""
    with reading_model(path), safe_open(path, "numpy") as file:
        return file.get_tensor(name).tobytes() if name in file.offset_keys() else b""
