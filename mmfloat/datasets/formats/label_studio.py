"""Label Studio's JSON and JSON-MIN exports: a list of tasks, with shapes in percent of their image's sides."""

import math
import os
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from mmfloat.datasets.formats.folder import Folder, splits_of_files
from mmfloat.datasets.formats.raw import Box, RawImage, RawLabels, around, around_ellipse, class_name
from mmfloat.datasets.formats.table import DEFAULT_CLASS
from mmfloat.media.images import IMAGE_SUFFIXES

SUFFIXES = (".json",)
Region = dict[str, Any]


def read(folder: Folder, only_file: str | None) -> RawLabels:
    raw, exports = RawLabels("label-studio", lists_all_images=True), {}
    for path in [only_file] if only_file else folder.files[".json"]:
        content = Path(path).read_bytes()
        if b'"original_width"' in content and isinstance(tasks := raw.parse_json(path, content), list):
            exports[path] = tasks
    for path, split in splits_of_files(folder, list(exports)).items():
        for number, task in enumerate(exports[path], 1):
            with raw.reading_entries(path, place := f"task {number}"):
                _read_task(raw, RawImage(_image_of(task), path, split), task, place)
    return raw


def _image_of(task: dict[str, Any]) -> str:
    """Its field is named by the project, and holds a URL."""
    for value in task.get("data", task).values():
        name = unquote(str(value).rpartition("?d=")[2].partition("?")[0])
        if os.path.splitext(name)[1].lower() in IMAGE_SUFFIXES:
            return name
    raise KeyError("image")


def _regions(raw: RawLabels, path: str, task: dict[str, Any], place: str) -> list[Region] | None:
    """None for a task that nobody has labelled. A model's predictions are no labels."""
    if "data" not in task:  # JSON-MIN
        lists = [value for value in task.values() if isinstance(value, list)]
        found = [each for value in lists for each in value if isinstance(each, dict) and "original_width" in each]
        return found if found or task.get("annotation_id") else None
    done = [each for each in task.get("annotations") or task.get("completions") or () if not each.get("was_cancelled")]
    if not done:
        return None
    if len(done) > 1 and not any(each.get("ground_truth") for each in done):
        raw.warn("labelled_twice", path, f"it was labelled {len(done)} times, and the latest was taken", place)
    chosen = max(done[::-1], key=lambda each: (bool(each.get("ground_truth")), each.get("updated_at") or ""))
    # A shape and its label may be two results with one id.
    by_id: dict[Any, Region] = defaultdict(dict)
    for number, result in enumerate(chosen["result"]):
        if "original_width" in result or result.get("value", {}).keys() & {"x", "points"} or result.get("id") in by_id:
            by_id[result.get("id", number)] |= result | result["value"]
    return list(by_id.values())


def _box(region: Region, percent_wh: np.ndarray) -> Box | None:
    degrees = float(region.get("rotation") or 0)
    if "points" in region:
        return around(np.array(region["points"], float) * percent_wh)
    if "radiusX" in region:
        x, y, across, down = np.tile(percent_wh, 2) * [region[key] for key in ("x", "y", "radiusX", "radiusY")]
        return around_ellipse(x, y, across, down, degrees)
    if "height" not in region:
        return None
    # A rectangle is turned clockwise about its first corner, in pixels.
    corner, (width, height) = percent_wh * [region["x"], region["y"]], percent_wh * [region["width"], region["height"]]
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return around(corner + np.array([[0, 0], [width, 0], [0, height], [width, height]]) @ [[cos, sin], [-sin, cos]])


def _read_task(raw: RawLabels, image: RawImage, task: dict[str, Any], place: str) -> None:
    if (regions := _regions(raw, image.file, task, place)) is None:
        raw.warn("unlabelled_left_out", image.file, f"'{image.reference}' is not labelled yet, and was left out", place)
        return
    sizes = [
        (int(each["original_width"]), int(each["original_height"])) for each in regions if "original_width" in each
    ]
    for region in regions:
        image.size_wh = sizes[0]
        names = [name for key, value in region.items() if key.endswith("labels") for name in value]
        names += region.get("choices", [])
        if box := _box(region, np.divide(image.size_wh, 100)):
            image.add(box, class_name(names[0]) if names else DEFAULT_CLASS, place)
        else:
            raw.skip_shape(image.file, region.get("type", "point or brush"), place)
    raw.images.append(image)
