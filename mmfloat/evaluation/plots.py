"""Pictures of an evaluation and of a run's course."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mmfloat.evaluation.curves import RECALL_POINTS
from mmfloat.evaluation.matching import FALSE_ALARM
from mmfloat.evaluation.scoring import Evaluation
from mmfloat.evaluation.table import save_class_tables
from mmfloat.media.drawing import IGNORED_COLOUR, Mark, Panel, draw_sheet
from mmfloat.media.figures import literal, save_figure

SHEET_IMAGES = 6
# Per image: an untrained model has hundreds, and its sheet would show nothing else.
SHEET_FALSE_ALARMS = 40
COLOURS = {"found": "#35e06a", "missed": "#ffd60a", "false alarm": "#ff4fa0", "ignored": IGNORED_COLOUR}


def save_tables_and_plots(evaluation: Evaluation, folder: Path, with_images: bool = True) -> None:
    save_class_tables(evaluation.metrics, folder)
    if not evaluation.pr_curves:
        return
    _pr_curves(evaluation, folder / "pr_curves.png")
    _confusion_matrix(evaluation, folder / "confusion_matrix.png")
    if with_images:
        _prediction_sheet(evaluation, folder / "predictions.jpg")


def _pr_curves(evaluation: Evaluation, path: Path) -> None:
    metrics = evaluation.metrics
    figure = Figure((8, 5), layout="constrained")
    axes = figure.subplots()
    for name, curve in evaluation.pr_curves.items():
        axes.plot(RECALL_POINTS, curve, label=f"{literal(name)} {metrics['per_class'][name]['AP50']:.3f}")
    if len(evaluation.pr_curves) > 1:
        mean = np.mean(list(evaluation.pr_curves.values()), axis=0)
        axes.plot(RECALL_POINTS, mean, "k", linewidth=2.5, label=f"all {metrics['mAP50']:.3f}")
    axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02))
    axes.set_title(f"Precision and recall at IoU 0.5 (protocol {metrics['protocol']})")
    axes.grid(alpha=0.3)
    figure.legend(title="AP50", loc="outside right upper")
    save_figure(figure, path)


def _confusion_matrix(evaluation: Evaluation, path: Path) -> None:
    counts = evaluation.confusion()
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    names = [literal(name) for name in evaluation.classes]
    side = min(4.5 + 0.45 * len(names), 24)
    figure = Figure((side + 1, side), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in zip(*counts.nonzero(), strict=True):
        colour = "white" if shares[row, column] > 0.55 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour)
    axes.set_xticks(range(len(counts)), [*names, "(missed)"], rotation=35, ha="right")
    axes.set_yticks(range(len(counts)), [*names, "(background)"])
    axes.set(xlabel="Detected as", ylabel="Labelled as")
    axes.set_title(f"IoU 0.5, score {evaluation.metrics['score_threshold']:.2f} or more")
    save_figure(figure, path)


def _prediction_sheet(evaluation: Evaluation, path: Path) -> None:
    """Images evenly spread from the most mistakes to the fewest, so that the sheet is a fair sample."""
    truth, found, outcome, images = evaluation.truth, evaluation.found, evaluation.outcome[0], evaluation.images
    confident = found.scores >= evaluation.metrics["score_threshold"]
    hit, false_alarm = confident & (outcome >= 0), confident & (outcome == FALSE_ALARM)
    missed = ~truth.ignored
    missed[outcome[hit]] = False
    kinds = {"ignored": (truth, truth.ignored), "false alarm": (found, false_alarm), "missed": (truth, missed)}
    kinds["found"] = (found, hit)
    counts = {kind: np.bincount(boxes.images[rows], minlength=len(images)) for kind, (boxes, rows) in kinds.items()}
    worst_first = np.argsort(-(counts["missed"] + counts["false alarm"]), kind="stable")

    tiles = []
    for index in worst_first[np.unique(np.linspace(0, len(images) - 1, SHEET_IMAGES).round().astype(int))]:
        marks = []
        for kind, (boxes, rows) in kinds.items():
            chosen = np.flatnonzero(rows & (boxes.images == index))
            for row in chosen[: SHEET_FALSE_ALARMS if kind == "false alarm" else None]:
                named = len(evaluation.classes) > 1 and kind != "ignored"
                words = [evaluation.classes[boxes.labels[row]]] if named else []
                words += [f"{boxes.scores[row]:.2f}"] if boxes is found else []
                marks.append(Mark(boxes.boxes[row], COLOURS[kind], " ".join(words)))
        summary = "found {}, missed {}, false alarms {}".format(
            *(counts[kind][index] for kind in ("found", "missed", "false alarm"))
        )
        tiles.append(Panel(images[index].path, f"{os.path.basename(images[index].path)[-56:]}: {summary}", marks))
    draw_sheet(path, tiles, COLOURS)


def save_training_curves(history: Sequence[dict[str, Any]], path: Path) -> None:
    """`history` has one row of figures per epoch."""
    losses = [key for key in history[0] if key.startswith("loss_")]
    panels = {
        "Training loss per sample": losses,
        "Validation": ["mAP", "mAP50", "f1", "miss_rate"],
        "Learning rate": ["lr"],
    }
    figure = Figure((13, 4), layout="constrained")
    for axes, (title, keys) in zip(figure.subplots(1, 3), panels.items(), strict=True):
        for key in keys:
            rows = [row for row in history if row.get(key) is not None]
            axes.plot([row["epoch"] for row in rows], [row[key] for row in rows], ".-", markersize=4, label=key)
        axes.set(title=title, xlabel="Epoch")
        axes.set_ylim(bottom=0)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)
        axes.legend()
    save_figure(figure, path)
