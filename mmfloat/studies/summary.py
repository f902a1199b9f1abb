"""One record of figures for each row of a study."""

import json
import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch

from mmfloat.datasets.dataset import FloatDataset, FrameBatches
from mmfloat.engine import hardware, work_dir
from mmfloat.evaluation.bootstrap import Matches, interval, resampled_map
from mmfloat.inference.model_file import read_model
from mmfloat.models.build import build_detector, load_weights, with_classes
from mmfloat.models.cost import count_gflops, count_parameters
from mmfloat.studies.study import Row

FIGURES = ("mAP", "mAP50", "mAP75", "f1", "miss_rate", "miss_rate_floor")
CLASS_FIGURES = ("AP", "AP50", "miss_rate")
WARM_UP_FRAMES, TIMED_FRAMES = 2, 9


@dataclass
class RowSummary:
    name: str
    errors: list[str]
    seeds: int = 0
    protocol: str | None = None
    # Over seeds: the mean, and the sample standard deviation where there are several.
    figures: dict[str, tuple[float, float | None]] = field(default_factory=dict)
    class_figures: dict[str, dict[str, float]] = field(default_factory=dict)
    parameters: int | None = None
    gflops: float | None = None
    fps: float | None = None
    # In mAP50-95, from the baseline.
    difference: float | None = None
    interval: tuple[float, float] | None = None
    histories: list[list[dict[str, Any]]] = field(default_factory=list)

    @property
    def verdict(self) -> str:
        if self.interval is None:
            return "failed" if not self.seeds else ""
        low, high = self.interval
        return "better" if low > 0 else "worse" if high < 0 else "within noise"


def _frames_per_second(model: Any, dataset: FloatDataset) -> float:
    """Network and NMS on one decoded validation frame, as scoring runs them."""
    batch = next(iter(FrameBatches(dataset, num_workers=0)))
    seconds = []
    for _ in range(WARM_UP_FRAMES + TIMED_FRAMES):
        started = time.perf_counter()
        with torch.no_grad():
            model.test_step(batch)  # ends with a copy to the host, so it waits for a GPU
        seconds.append(time.perf_counter() - started)
    return 1 / statistics.median(seconds[WARM_UP_FRAMES:])


def _summarise_row(row: Row) -> RowSummary:
    errors = [row.error] if row.error else [f"seed {run.seed}: {run.error}" for run in row.runs if run.error]
    summary = RowSummary(row.name, errors)
    folders = [run.folder for run in row.runs if run.finished]
    if not folders:
        return summary
    assert row.cfg and row.data
    reports = [json.loads((folder / work_dir.METRICS).read_bytes()) for folder in folders]
    scores = [report["last"] for report in reports]
    summary.seeds, summary.protocol = len(scores), scores[0]["protocol"]
    summary.histories = [report["history"] for report in reports]
    for key in FIGURES:
        values = [score[key] for score in scores]
        summary.figures[key] = statistics.mean(values), statistics.stdev(values) if len(values) > 1 else None
    summary.class_figures = {
        name: {key: statistics.mean(score["per_class"][name][key] for score in scores) for key in CLASS_FIGURES}
        for name, figures in scores[0]["per_class"].items()
        if figures["objects"]
    }

    model, path = build_detector(with_classes(row.cfg.model, len(row.data.classes))), folders[0] / "last.safetensors"
    load_weights(model, read_model(path)[0], path)
    model.to(hardware.training_device()).eval()
    summary.parameters, summary.gflops = count_parameters(model), count_gflops(model)
    summary.fps = _frames_per_second(
        model, FloatDataset(row.cfg.val_dataloader.dataset.split, data=row.data, img_scale=row.cfg.img_scale)
    )
    return summary


def summarise(rows: Sequence[Row]) -> list[RowSummary]:
    """Of the runs' last weights. The first row is the baseline."""
    hardware.reuse_freed_memory()
    summaries = [_summarise_row(row) for row in rows]
    matches = [[Matches.load(run.folder / work_dir.MATCHES) for run in row.runs if run.finished] for row in rows]
    if not (matches[0] and any(matches[1:])):
        return summaries
    reference, baseline = matches[0][0], resampled_map(matches[0], stream=0)
    for stream, (summary, runs) in enumerate(zip(summaries, matches, strict=True)):
        # Rows scored on other labels or by another protocol cannot be paired.
        if (
            stream
            and runs
            and runs[0].protocol == reference.protocol
            and np.array_equal(runs[0].objects, reference.objects)
        ):
            summary.difference = summary.figures["mAP"][0] - summaries[0].figures["mAP"][0]
            summary.interval = interval(resampled_map(runs, stream) - baseline)
    return summaries
