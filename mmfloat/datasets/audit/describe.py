"""A data set's counts and problems as text."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from prettytable import PrettyTable

from mmfloat.datasets.labels import LabelledData, Problem


def describe_problems(problems: Sequence[Problem], per_kind: int) -> list[str]:
    kinds: dict[tuple[str, str], list[Problem]] = defaultdict(list)
    for problem in problems:
        kinds[problem.severity, problem.kind].append(problem)
    lines = []
    for (severity, kind), found in kinds.items():
        lines += [f"{severity}: {problem}" for problem in found[:per_kind]]
        if len(found) > per_kind:
            lines.append(f"  ... {len(found)} in all of this kind ({kind.replace('_', ' ')})")
    return lines


def describe_data(data: LabelledData) -> str:
    """What was kept, and what was repaired or dropped."""
    lines = [f"Data: {data.root} ({data.format}). Classes: {', '.join(data.classes)}"]
    parts = defaultdict(list)
    is_mixed = len({image.source.name for image in data.images}) > 1
    for split, images in data.splits.items():
        for image in {image.path: image for image in images}.values():
            parts[f"{split} of {image.source.name}" if is_mixed else split].append(image)
    for name, images in parts.items():
        boxes, regions = sum(data.object_counts(images).values()), sum(int(image.ignored.sum()) for image in images)
        empty = sum(bool(image.ignored.all()) for image in images)
        lines.append(
            f"  {name}: {len(images)} images ({empty} without objects), {boxes} boxes, {regions} ignore regions"
        )
    return "\n".join(lines + describe_problems(data.problems, per_kind=2))


def describe_report(report: dict[str, Any]) -> str:
    columns = {**report["splits"], "total": report} if len(report["splits"]) != 1 else report["splits"]
    table = PrettyTable([" ", *columns], align="r")
    table.align[" "] = "l"
    headings = {"images": "images", "empty_images": "  without objects", "ignore_regions": "ignore regions"}
    for key, heading in (headings | {"boxes": "boxes"}).items():
        table.add_row([heading, *(totals[key] for totals in columns.values())])
    for name in report["classes"]:
        table.add_row([f"  {name}", *(totals["classes"][name] for totals in columns.values())])
    lines = [f"Format: {report['format']}", table.get_string()]
    if sizes := report["box_sizes"]:
        spread = ", ".join(f"{value:g} px ({percent}%)" for percent, value in sizes["percentiles"].items())
        lines += [f"Box sizes at input {sizes['img_size']}, by percentile: {spread}", sizes["advice"]]
    return "\n".join(lines)
