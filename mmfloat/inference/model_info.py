"""What a model says about itself. Reading it needs no torch."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError, safe_open

from mmfloat import __version__
from mmfloat.errors import UserError
from mmfloat.ops.views import Tiling

FORMAT_VERSION = 2
METADATA_KEY = "mmfloat"
# The tensor that holds the bytes of an int8 ONNX graph, beside the weights.
INT8_GRAPH = "int8_graph"
SHIPPED_MODEL = Path(__file__).parent.parent / "weights" / "mmfloat_n.safetensors"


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


@contextmanager
def reading_model(path: Path, *errors: type[Exception]) -> Iterator[None]:
    if not path.is_file():
        raise UserError(f"There is no model file at {path}. Training writes last.safetensors to its work folder.")
    expected: tuple[type[Exception], ...] = (SafetensorError, KeyError, TypeError, ValueError, *errors)
    try:
        yield
    except expected as error:
        raise UserError(
            f"{path} is damaged or is not an mmfloat model file ({' '.join(str(error).split())[:200]}). "
            "Use a run's last.safetensors, or what 'mmfloat export' wrote."
        ) from error


def read_info(path: Path) -> ModelInfo:
    with reading_model(path), safe_open(path, "numpy") as file:
        return ModelInfo.from_json((file.metadata() or {})[METADATA_KEY], path)


def read_int8_graph(path: Path) -> bytes:
    with reading_model(path), safe_open(path, "numpy") as file:
        return file.get_tensor(INT8_GRAPH).tobytes()
