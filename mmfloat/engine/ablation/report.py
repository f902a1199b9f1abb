"""A study's tables and curves."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mmfloat.engine.ablation.summary import FIGURES, RowSummary
from mmfloat.evaluation.bootstrap import CONFIDENCE, RESAMPLES
from mmfloat.evaluation.plots import literal, save_figure
from mmfloat.files import replacing
from mmfloat.tables import table_writer

_HEADINGS = dict(zip(FIGURES, ("mAP50-95", "mAP50", "mAP75", "F1", "Miss", "Miss floor"), strict=True))


def records(summaries: Sequence[RowSummary]) -> list[dict[str, Any]]:
    """Flat, with the same keys in each, and figures as fractions."""
    classes = dict.fromkeys(name for summary in summaries for name in summary.class_figures)
    rows = []
    for summary in summaries:
        row: dict[str, Any] = {"row": summary.name, "seeds": summary.seeds, "protocol": summary.protocol}
        for key in FIGURES:
            row[key], row[f"{key}_sd"] = summary.figures.get(key, (None, None))
        row["mAP_difference"] = summary.difference
        row["difference_low"], row["difference_high"] = summary.interval or (None, None)
        row |= {
            "verdict": summary.verdict,
            "parameters": summary.parameters,
            "gflops": summary.gflops,
            "fps": summary.fps,
        }
        row |= {
            f"{key} {name}": summary.class_figures.get(name, {}).get(key) for name in classes for key in ("AP", "AP50")
        }
        rows.append(row | {"errors": "; ".join(summary.errors)})
    return rows


def _plain(text: str) -> str:
    """Text that Markdown will not read as markup. An underscore inside a word is none."""
    return re.sub(r"[\\`*|<>\[\]&~]|(?<![^\W_])_|_(?![^\W_])", lambda found: "\\" + found[0], " ".join(text.split()))


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    cells = [headings, *([*row, *[""] * (len(headings) - len(row))] for row in rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(headings))]
    lines = [
        "| " + " | ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)) + " |" for row in cells
    ]
    return "\n".join([lines[0], "|" + "|".join("-" * (width + 2) for width in widths) + "|", *lines[1:]])


def _main_row(summary: RowSummary) -> list[str]:
    cells = [_plain(summary.name), str(summary.seeds)]
    if not summary.seeds:
        return [*cells, "failed"]
    cells += [
        f"{100 * mean:.1f}" + ("" if sd is None else f" ± {100 * sd:.1f}") for mean, sd in summary.figures.values()
    ]
    change = ""
    if summary.interval and summary.difference is not None:
        change = "{:+.1f} ({:+.1f} to {:+.1f})".format(*(100 * x for x in (summary.difference, *summary.interval)))
    return [*cells, change, summary.verdict, f"{summary.parameters:,}", f"{summary.gflops:.2f}", f"{summary.fps:.1f}"]


def markdown(summaries: Sequence[RowSummary], method: str, device: str) -> str:
    protocols = ", ".join(sorted({summary.protocol for summary in summaries if summary.protocol}))
    classes = list(dict.fromkeys(name for summary in summaries for name in summary.class_figures))
    per_class = [
        [_plain(summary.name)]
        + [
            "{:.1f} / {:.1f}".format(*(100 * x for x in summary.class_figures[name].values()))
            if name in summary.class_figures
            else ""
            for name in classes
        ]
        for summary in summaries
    ]
    headings = ["Row", "Seeds", *_HEADINGS.values(), "Change", "Verdict", "Parameters", "GFLOPs", "FPS"]
    parts = [
        _plain(method),
        _table(headings, [_main_row(summary) for summary in summaries]),
        f"Last weights, protocol {protocols}, in percent: mean ± standard deviation over seeds. Change is in mAP50-95 "
        f"from {_plain(summaries[0].name)}, with a {CONFIDENCE:.0%} interval from {RESAMPLES} paired resamples of the "
        f"images and of the seeds. GFLOPs are at 640x640. FPS is network and NMS, one frame at a time in float32 on "
        f"{device}.",
    ]
    if any(summary.seeds == 1 for summary in summaries):
        parts.append(
            "With one seed, an interval leaves out the variation between runs: confirm it with --seeds 2 or more."
        )
    parts += ["AP50-95 / AP50 by class:", _table(["Row", *map(_plain, classes)], per_class)]
    parts += [f"Failed: {_plain(summary.name)}: {_plain(error)}" for summary in summaries for error in summary.errors]
    return "\n\n".join(parts) + "\n"


def _write_csv(rows: Sequence[dict[str, Any]], path: Path) -> None:
    with replacing(path) as scratch, table_writer(scratch, list(rows[0])) as add:
        add(row.values() for row in rows)


def _save_curves(summaries: Sequence[RowSummary], path: Path) -> None:
    panels = {
        "mAP": "mAP50-95",
        "mAP50": "mAP50",
        "loss": "Training loss per sample",
        "loss_bbox": "Box loss per sample",
    }
    figure = Figure((13, 8), layout="constrained")
    colours = colormaps["tab10" if len(summaries) <= 10 else "tab20"]
    for axes, (key, title) in zip(figure.subplots(2, 2).flat, panels.items(), strict=True):
        for number, summary in enumerate(summaries):
            by_epoch = defaultdict(list)
            for row in (row for history in summary.histories for row in history):
                total = sum(value for name, value in row.items() if name.startswith("loss_"))
                if (value := (row | {"loss": total}).get(key)) is not None:
                    by_epoch[row["epoch"]].append(value)
            epochs = sorted(by_epoch)
            label = literal(summary.name) if key == "mAP" else None
            axes.plot(
                epochs, [np.mean(by_epoch[e]) for e in epochs], ".-", color=colours(number % colours.N), label=label
            )
        axes.set(title=title, xlabel="Epoch", yscale="log" if key.startswith("loss") else "linear")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper", title="Mean over seeds")
    save_figure(figure, path)


def write_report(summaries: Sequence[RowSummary], text: str, folder: Path) -> None:
    with replacing(folder / "results.md") as scratch:
        scratch.write_text(text, encoding="utf-8")
    _write_csv(records(summaries), folder / "results.csv")
    if any(summary.seeds for summary in summaries):
        _save_curves(summaries, folder / "curves.png")
