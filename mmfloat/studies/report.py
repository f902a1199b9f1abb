"""A study's tables and curves."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from mmfloat.evaluation.bootstrap import CONFIDENCE, RESAMPLES
from mmfloat.evaluation.table import percent
from mmfloat.files import write_text
from mmfloat.media.figures import literal, save_figure
from mmfloat.media.tables import write_records
from mmfloat.media.typesetting import as_markdown, latex_table, markdown_table
from mmfloat.studies.summary import CLASS_FIGURES, FIGURES, RowSummary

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
            f"{key} {name}": summary.class_figures.get(name, {}).get(key) for name in classes for key in CLASS_FIGURES
        }
        rows.append(row | {"errors": "; ".join(summary.errors)})
    return rows


def _main_row(summary: RowSummary) -> list[str]:
    cells = [summary.name, str(summary.seeds)]
    if not summary.seeds:
        return [*cells, "failed"]
    cells += [
        f"{100 * mean:.1f}" + ("" if sd is None else f" ± {100 * sd:.1f}") for mean, sd in summary.figures.values()
    ]
    change = ""
    if summary.interval and summary.difference is not None:
        change = "{:+.1f} ({:+.1f} to {:+.1f})".format(*(100 * x for x in (summary.difference, *summary.interval)))
    return [*cells, change, summary.verdict, f"{summary.parameters:,}", f"{summary.gflops:.2f}", f"{summary.fps:.1f}"]


def _main_table(summaries: Sequence[RowSummary]) -> tuple[list[str], list[list[str]]]:
    headings = ["Row", "Seeds", *_HEADINGS.values(), "Change", "Verdict", "Parameters", "GFLOPs", "FPS"]
    return headings, [_main_row(summary) for summary in summaries]


def _class_table(summaries: Sequence[RowSummary]) -> tuple[list[str], list[list[str]]]:
    classes = list(dict.fromkeys(name for summary in summaries for name in summary.class_figures))

    def cell(summary: RowSummary, name: str) -> str:
        return " / ".join(map(percent, summary.class_figures.get(name, {}).values()))

    return ["Row", *classes], [[each.name, *(cell(each, name) for name in classes)] for each in summaries]


def markdown(summaries: Sequence[RowSummary], method: str, device: str) -> str:
    protocols = ", ".join(sorted({summary.protocol for summary in summaries if summary.protocol})) or "-"
    parts = [
        as_markdown(method),
        markdown_table(*_main_table(summaries)),
        f"Last weights, protocol {protocols}, in percent: mean ± standard deviation over seeds. Change is in mAP50-95 "
        f"from {as_markdown(summaries[0].name)}, with a {CONFIDENCE:.0%} interval from {RESAMPLES} paired resamples "
        "of the images and of the seeds. GFLOPs are at 640x640. FPS is network and NMS, one frame at a time in "
        f"float32 on {device}.",
    ]
    if any(summary.seeds == 1 for summary in summaries):
        parts.append(
            "With one seed, an interval leaves out the variation between runs: confirm it with --seeds 2 or more."
        )
    parts += ["AP50-95 / AP50 / miss rate by class:", markdown_table(*_class_table(summaries))]
    parts += [
        f"Failed: {as_markdown(summary.name)}: {as_markdown(error)}"
        for summary in summaries
        for error in summary.errors
    ]
    return "\n\n".join(parts) + "\n"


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
    write_text(folder / "results.md", text.rstrip())
    write_text(folder / "results.tex", latex_table(*_main_table(summaries)))
    write_text(folder / "per_class.tex", latex_table(*_class_table(summaries)))
    write_records(folder / "results.csv", records(summaries))
    if any(summary.seeds for summary in summaries):
        _save_curves(summaries, folder / "curves.png")
