"""A study's rows, and the run folder that each row's exact settings own."""

import hashlib
import json
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from mmengine import Config

from mmfloat.datasets.audit.digests import data_digest
from mmfloat.datasets.labels import LabelledData
from mmfloat.engine import work_dir
from mmfloat.engine.config.loading import custom_modules, load_config
from mmfloat.engine.identity import run_identity
from mmfloat.engine.run_data import data_for_training
from mmfloat.errors import UserError, suggest
from mmfloat.media.names import natural_key
from mmfloat.upstream.configs import CONFIG_ROOT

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
    load: Callable[[], Config]
    cfg: Config | None = None
    data: LabelledData | None = None
    data_key: str = ""
    fingerprint: str = ""
    runs: list[Run] = field(default_factory=list)
    error: str | None = None

    @property
    def name(self) -> str:
        return self.config.stem

    def was_edited(self) -> bool:
        """Since it was planned. A run reads the files again, so its results would land in the wrong folder."""
        try:
            cfg = self.load()
        except UserError:
            return True
        return self.cfg is None or cfg.data != self.cfg.data or _fingerprint(cfg, self.data_key) != self.fingerprint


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


def _sources(path: Path, seen: dict[Path, bytes]) -> None:
    """A user's module, and those beside it that it imports."""
    if path not in seen and path.is_file():
        seen[path] = path.read_bytes()
        for line in re.findall(rb"^\s*(?:from|import)\s(.*)", seen[path], re.MULTILINE):
            for name in re.findall(r"\w+", line.decode(errors="replace")):
                _sources(path.with_name(f"{name}.py"), seen)


def _fingerprint(cfg: Config, data_key: str) -> str:
    """Changes with the settings, the data, or the source of the user's own modules."""
    settings = run_identity(cfg, data_key) | {"randomness": None}
    sources: dict[Path, bytes] = {}
    for name in custom_modules(cfg):
        if not name.startswith("mmfloat.") and (source := getattr(sys.modules.get(name), "__file__", None)):
            _sources(Path(source), sources)
    text = json.dumps(settings, sort_keys=True)
    return hashlib.sha256(text.encode() + b"".join(sources.values())).hexdigest()[:8]


def plan_study(
    configs: list[Path], overrides: Mapping[str, Any], recipe: str | None, seeds: int, out: Path
) -> list[Row]:
    """A row that cannot be loaded keeps its error. Changed settings get new folders, so nothing is overwritten."""
    rows = [Row(config, partial(load_config, config, overrides, recipe)) for config in configs]
    known_data: dict[str, tuple[LabelledData, str]] = {}
    for row in rows:
        try:
            row.cfg = cfg = row.load()
            key = repr((cfg.data, cfg.train_dataloader.dataset, cfg.val_dataloader.dataset))
            if key not in known_data:
                data = data_for_training(cfg)[0]
                known_data[key] = data, data_digest(data)
        except UserError as error:
            row.error = str(error)
            continue
        row.data, row.data_key = known_data[key]
        first, row.fingerprint = cfg.randomness.seed or 0, _fingerprint(cfg, row.data_key)
        row.runs = [Run(seed, out / row.name / f"{row.fingerprint}-seed{seed}") for seed in range(first, first + seeds)]
    if all(row.error for row in rows):
        raise UserError(rows[0].error)
    return rows
