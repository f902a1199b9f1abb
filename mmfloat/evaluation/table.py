"""Metrics as tables, for the terminal and for a paper."""

from pathlib import Path
from typing import Any

from prettytable import PrettyTable

from mmfloat.evaluation.matching import SIZE_BANDS
from mmfloat.files import write_text
from mmfloat.media.tables import write_records
from mmfloat.media.typesetting import latex_table, markdown_table

# Heading, key in a class's figures, key in the overall ones.
_COLUMNS = (
    ("AP50-95", "AP", "mAP"),
    ("AP50", "AP50", "mAP50"),
    ("AP75", "AP75", "mAP75"),
    ("P", "precision", "precision"),
    ("R", "recall", "recall"),
    ("F1", "f1", "f1"),
    ("miss", "miss_rate", "miss_rate"),
    ("miss floor", "miss_rate_floor", "miss_rate_floor"),
)


def fraction(value: float | None) -> str:
    return "-" if value is None else f"{value:.3f}"


def metrics_table(metrics: dict[str, Any]) -> str:
    table = PrettyTable(["class", "objects", *(heading for heading, _, _ in _COLUMNS)], align="r")
    table.align["class"] = "l"
    table.add_row(["all", metrics["objects"], *(fraction(metrics[key]) for _, _, key in _COLUMNS)], divider=True)
    for name, figures in metrics["per_class"].items():
        table.add_row([name, figures["objects"], *(fraction(figures[key]) for _, key, _ in _COLUMNS)])
    sizes = ", ".join(f"{band} {fraction(metrics[f'mAP_{band}'])}" for band in SIZE_BANDS)
    lines = [f"Protocol {metrics['protocol']}, {metrics['images']} images", table.get_string()]
    if metrics["objects"]:
        lines.append(f"mAP50-95 by size: {sizes}")
        lines.append(
            f"P, R, F1 and miss are at the best-F1 score, {fraction(metrics['score_threshold'])}; "
            "the miss floor counts every detection."
        )
    if cap := metrics.get("cap"):
        word, other = ("Without", cap["without"]) if cap["applied"] else ("With", cap["with"])
        lines.append(
            f"A cap of {cap['max_detections']} detections an image {'lowers' if cap['applied'] else 'was lifted for'} "
            f"these figures. {word} it, mAP50-95 is {fraction(other['mAP'])} and mAP50 {fraction(other['mAP50'])}."
        )
    if (counted := metrics.get("at_threshold")) and metrics["objects"]:
        lines.append(
            f"As detect counts, at score {counted['score_threshold']:.3f}: precision {fraction(counted['precision'])}, "
            f"miss rate {fraction(counted['miss_rate'])}, and {counted['detections']} detections for "
            f"{metrics['objects']} objects ({counted['count_error']:+.1%})."
        )
    if metrics["empty_images"]:
        lines.append(
            f"False alarms per image without objects: {metrics['false_alarms_per_empty_image']:.2f} "
            f"({metrics['empty_images']} such images, score {metrics['score_threshold'] or 0:.3f} or more)"
        )
    if per_source := metrics.get("per_source"):
        sets = PrettyTable(["set", "images", "objects", "detections", "AP50-95", "AP50"], align="r")
        for name, each in per_source.items():
            counts = (each[key] for key in ("images", "objects", "detections"))
            sets.add_row([name, *counts, fraction(each["mAP"]), fraction(each["mAP50"])])
        lines.append(sets.get_string())
    return "\n".join(lines)


def percent(value: float | None) -> str:
    return "-" if value is None else f"{100 * value:.1f}"


def save_class_tables(metrics: dict[str, Any], folder: Path) -> None:
    """per_class.csv in fractions, and per_class.md and per_class.tex in percent. The last row is the classes' mean."""
    overall = {"objects": metrics["objects"]} | {key: metrics[mean] for _, key, mean in _COLUMNS}
    records: list[dict[str, Any]] = [
        {"class": name} | {key: figures[key] for key in overall}
        for name, figures in (*metrics["per_class"].items(), ("all", overall))
    ]
    write_records(folder / "per_class.csv", records)
    headings = ["class", "objects", *(heading for heading, _, _ in _COLUMNS)]
    rows = [[row["class"], row["objects"], *(percent(row[key]) for _, key, _ in _COLUMNS)] for row in records]
    method = f"In percent, by protocol {metrics['protocol']}, on {metrics['images']} images."
    write_text(folder / "per_class.md", f"{markdown_table(headings, rows)}\n\n{method}")
    write_text(folder / "per_class.tex", f"% {method}\n{latex_table(headings, rows)}")
