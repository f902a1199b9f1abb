"""A study's rows, and the run folder that each row's exact settings own."""

import hashlib
import json
import re
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmengine import Config

from mmfloat.datasets.folder import natural_key
from mmfloat.datasets.labels import LabelledData
from mmfloat.engine import work_dir
from mmfloat.engine.config import load_config
from mmfloat.engine.run_data import data_for_training
from mmfloat.errors import UserError, suggest
from mmfloat.upstream import CONFIG_ROOT

STUDIES = CONFIG_ROOT / "ablations"
# What tells a config from a module of the user's own blocks beside it.
_IS_CONFIG = re.compile(rb"^(_base_|runner_type)\s*=", re.MULTILINE)


@dataclass
class Run:
    seed: int
    folder: Path
    error: str | None = None

    @property
    def finished(self) -> bool:
        return (self.folder / work_dir.METRICS).exists()


@dataclass
class Row:
    config: Path
    cfg: Config | None = None
    data: LabelledData | None = None
    runs: list[Run] = field(default_factory=list)
    error: str | None = None

    @property
    def name(self) -> str:
        return self.config.stem


def find_study(name: str) -> list[Path]:
    """The configs in a folder or a shipped study, in natural order."""
    shipped = {path.name: path for path in STUDIES.iterdir() if not path.name.startswith("_")}
    folders = [folder for folder in (Path(name), shipped.get(name)) if folder and folder.is_dir()]
    for folder in folders:
        configs = [path for path in folder.glob("[!_.]*.py") if _IS_CONFIG.search(path.read_bytes())]
        if configs:
            return sorted(configs, key=lambda path: natural_key(path.name))
    if folders:
        raise UserError(f"{name} holds no configs. Each row of a study is a .py file that sets _base_.")
    raise UserError(f"'{name}' is neither a folder nor a shipped study. {suggest(name, shipped)}")


def _data_digest(data: LabelledData) -> str:
    digest = hashlib.sha256(repr(data.classes).encode())
    for split, images in sorted(data.splits.items()):
        for image in images:
            path = Path(image.path)
            digest.update(repr((split, path.name, path.stat().st_size)).encode())
            digest.update(image.boxes.tobytes() + image.labels.tobytes() + image.ignored.tobytes())
    return digest.hexdigest()


def _fingerprint(cfg: Config, data_digest: str) -> str:
    """Changes with the settings, the data, or the source of the user's own modules."""
    settings = {key: value for key, value in cfg.to_dict().items() if key not in ("work_dir", "data", "randomness")}
    digest = hashlib.sha256((json.dumps(settings, sort_keys=True, default=str) + data_digest).encode())
    imports = cfg.get("custom_imports", {}).get("imports", [])
    for name in [imports] if isinstance(imports, str) else imports:
        if not name.startswith("mmfloat") and (source := getattr(sys.modules.get(name), "__file__", None)):
            digest.update(Path(source).read_bytes())
    return digest.hexdigest()[:8]


def plan_study(
    configs: list[Path], overrides: Mapping[str, Any], recipe: str | None, seeds: int, out: Path
) -> list[Row]:
    """A row that cannot be loaded keeps its error. Changed settings get new folders, so nothing is overwritten."""
    rows = [Row(config) for config in configs]
    known_data: dict[str, tuple[LabelledData, str]] = {}
    for row in rows:
        try:
            row.cfg = cfg = load_config(row.config, overrides, recipe)
            key = repr((cfg.data, cfg.train_dataloader.dataset, cfg.val_dataloader.dataset))
            if key not in known_data:
                data = data_for_training(cfg)[0]
                known_data[key] = data, _data_digest(data)
        except UserError as error:
            row.error = str(error)
            continue
        row.data, digest = known_data[key]
        first_seed, fingerprint = cfg.randomness.seed or 0, _fingerprint(cfg, digest)
        row.runs = [
            Run(seed, out / row.name / f"{fingerprint}-seed{seed}") for seed in range(first_seed, first_seed + seeds)
        ]
    if all(row.error for row in rows):
        raise UserError(rows[0].error)
    return rows
