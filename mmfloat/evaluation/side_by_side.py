"""Several sets of boxes on the same photos, as one figure in which boxes and text stay vectors."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle

from mmfloat.datasets.labels import LabelledImage
from mmfloat.media.drawing import class_colour
from mmfloat.media.figures import literal, save_as
from mmfloat.media.images import read_header, read_image
from mmfloat.ops.detections import Detections
from mmfloat.ops.placement import fitted_size

PANEL_INCHES, PANEL_PIXELS = 4.5, 1000


@dataclass(frozen=True)
class Column:
    title: str
    classes: Sequence[str]
    found: Sequence[Detections]  # for each photo

    @classmethod
    def of_labels(cls, images: Sequence[LabelledImage], classes: Sequence[str]) -> Self:
        boxes = [Detections(each.object_boxes, np.ones(len(each.object_labels)), each.object_labels) for each in images]
        return cls("Labels", classes, boxes)


def save_side_by_side(path: Path, photos: Sequence[str], columns: Sequence[Column]) -> None:
    """A class has one colour in all columns, however each numbers it."""
    names = dict.fromkeys(name for column in columns for name in column.classes)
    colours = {name: class_colour(label) for label, name in enumerate(names)}
    sizes = [read_header(photo).upright_wh for photo in photos]
    heights = [height / width for width, height in sizes]
    figure = Figure(
        (PANEL_INCHES * len(columns), (PANEL_INCHES * np.array(heights) + 0.3).sum() + 0.5), layout="constrained"
    )
    grid = figure.subplots(len(photos), len(columns), squeeze=False, height_ratios=heights)
    for row, (photo, (width, height)) in enumerate(zip(photos, sizes, strict=True)):
        pixels = read_image(photo, fitted_size(width, height, min(PANEL_PIXELS, max(width, height))))
        grid[row, 0].set_ylabel(literal(os.path.basename(photo)[-32:]), fontsize=7)
        for axes, column in zip(grid[row], columns, strict=True):
            found = column.found[row]
            axes.imshow(pixels, extent=(0, width, height, 0))
            for (x1, y1, x2, y2), label in zip(found.boxes, found.labels, strict=True):
                colour = colours[column.classes[label]]
                axes.add_patch(Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, edgecolor=colour, linewidth=0.7))
            axes.set(title=f"{literal(column.title)}: {len(found)}", xticks=[], yticks=[])
    patches = [Patch(facecolor=colour, edgecolor="grey", label=literal(name)) for name, colour in colours.items()]
    figure.legend(handles=patches, loc="outside lower center", ncols=min(len(patches), 6), frameon=False)
    save_as(figure, path, dpi=PANEL_PIXELS / PANEL_INCHES)
