"""What a training run starts from, read and checked before anything is built."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from mmengine import Config

from mmfloat.datasets.audit.training_splits import HeldOut
from mmfloat.datasets.labels import LabelledData
from mmfloat.engine import work_dir
from mmfloat.engine.fine_tuning import StartWeights
from mmfloat.engine.resuming import read_checkpoint
from mmfloat.engine.run_data import data_for_training


def checkpoint_to_resume(cfg: Config) -> Path | None:
    """`cfg.resume` is a checkpoint, or a flag. As in MMYOLO, that is for one in `load_from`, or else the folder's."""
    resume, load_from = cfg.get("resume"), str(cfg.get("load_from"))
    if isinstance(resume, str) or (resume and load_from.endswith(".pth")):
        return Path(resume if isinstance(resume, str) else load_from)
    own = Path(cfg.work_dir, work_dir.CHECKPOINT)
    return own if resume and own.exists() else None


@dataclass(frozen=True)
class Start:
    data: LabelledData
    held_out: list[HeldOut] = field(default_factory=list)  # for each set of the data
    resume_from: Path | None = None
    checkpoint: dict[str, Any] = field(default_factory=dict)
    weights: StartWeights | None = None

    @classmethod
    def read(cls, cfg: Config) -> Self:
        resume_from, load_from = checkpoint_to_resume(cfg), cfg.get("load_from")
        checkpoint = read_checkpoint(resume_from) if resume_from else {}
        data, held_out = data_for_training(cfg)
        if resume_from:
            data = data.with_classes_of(checkpoint["model"]["classes"], resume_from, any_name=False)
        return cls(
            data,
            held_out,
            resume_from,
            checkpoint,
            StartWeights.read(load_from) if load_from and not resume_from else None,
        )
