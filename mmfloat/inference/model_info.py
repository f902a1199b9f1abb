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
from mmfloat.ops.views import Tiling

FORMAT_VERSION = 3
METADATA_KEY = "mmfloat"
# Tensors that hold the bytes of ONNX graphs, beside the weights. Only a network with users' own parts has the second.
INT8_GRAPH, FLOAT_GRAPH = "int8_graph", "float_graph"
# How torch's files begin: as a zip archive, or before torch 1.6 as a pickle.
TORCH_STARTS = (b"PK", b"\x80\x02\x8a")
SHIPPED_MODEL = Path(__file__).parent.parent / "weights" / "mmfloat_n.safetensors"


def model_path(name: str | os.PathLike | None) -> Path:
    """A file, or a name for a shipped model. The default one is also the fast one."""
    return SHIPPED_MODEL if name is None or os.fspath(name) in ("shipped", "fast") else Path(name)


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
    # How large images are tiled. None if training shrank them whole, since tiles would then show objects too large.
    tile_scale: float | None = None
    # What the int8 graph was measured to cost, and whether it is therefore `used`.
    int8: dict[str, Any] | None = None
    # As `held_out`, for each further set of a mixture.
    others_held_out: list[dict[str, list[str]]] = field(default_factory=list)

    @property
    def all_held_out(self) -> list[dict[str, list[str]]]:
        return [self.held_out, *self.others_held_out]

    def tiling(self, enabled: bool | None = None, scale: float | None = None) -> Tiling:
        """The model's own, where the user does not say otherwise."""
        if enabled is None and (scale or not self.tile_scale):
            enabled = bool(scale)
        return Tiling(enabled, scale or self.tile_scale or 1.0)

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
