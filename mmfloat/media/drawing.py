"""Boxes drawn on images: contact sheets and annotated pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageColor, ImageDraw, ImageFont

from mmfloat.media.images import read_header, read_image, resized
from mmfloat.ops.detections import Detections
from mmfloat.ops.placement import Placement, Rect, fitted_size

BAR_HEIGHT = 26
IGNORED_COLOUR = "#b0b0b0"
# Bright, so that they show on water.
CLASS_COLOURS = ("#ffd400", "#ff5ca8", "#40e0ff", "#ff8c1a", "#9dff5c", "#c59bff", "#ff6b5c", "#ffffff")


def class_colour(label: int) -> str:
    return CLASS_COLOURS[label % len(CLASS_COLOURS)]


@dataclass(frozen=True)
class Mark:
    box: np.ndarray
    colour: str
    text: str = ""


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's, which has more letters than Pillow's own. Importing Matplotlib would take half a second."""
    package = Path(str(getattr(find_spec("matplotlib"), "origin", ""))).parent
    return ImageFont.truetype(package / "mpl-data" / "fonts" / "ttf" / "DejaVuSans.ttf", size)


def _draw_mark(pen: ImageDraw.ImageDraw, mark: Mark, view: Rect, zoom: int = 1) -> None:
    # Drawn just outside the box, so that a tiny object stays visible.
    x1, y1, x2, y2 = mark.box + np.array([-2, -2, 2, 2]) * zoom
    pen.rectangle((x1, y1, x2, y2), outline=mark.colour, width=2 * zoom)
    if mark.text:
        font, height = _font(11 * zoom), 13 * zoom
        length = pen.textlength(mark.text, font) + 4
        x, y = min(x1, view[2] - length), y1 - height if y1 - height >= view[1] else y2
        pen.rectangle((x, y, x + length, y + height - 1), fill=mark.colour)
        pen.text((x + 2, y), mark.text, "black", font)


def draw_detections(picture: Image.Image, found: Detections, classes: Sequence[str]) -> None:
    pen, zoom = ImageDraw.Draw(picture), max(round(max(picture.size) / 2000), 1)
    for box, score, label in zip(found.boxes[::-1], found.scores[::-1], found.labels[::-1], strict=True):
        text = f"{' '.join(classes[label].split())} {score:.2f}" if len(classes) > 1 else f"{score:.2f}"
        _draw_mark(pen, Mark(box, class_colour(label), text), (0, 0, *picture.size), zoom)


@dataclass(frozen=True)
class Panel:
    image: str | np.ndarray  # a path, or RGB pixels
    caption: str
    marks: Sequence[Mark]

    @property
    def size_wh(self) -> tuple[int, int]:
        return read_header(self.image).upright_wh if isinstance(self.image, str) else self.image.shape[1::-1]

    def pixels(self, size_wh: tuple[int, int]) -> np.ndarray:
        return read_image(self.image, size_wh) if isinstance(self.image, str) else resized(self.image, size_wh)


def draw_sheet(
    path: Path, panels: Sequence[Panel], legend: dict[str, str], columns: int = 2, long_side: int = 900
) -> None:
    """`legend` maps words to colours."""
    large = _font(15)
    sizes = [fitted_size(*panel.size_wh, long_side) for panel in panels]
    cell_w, cell_h = max(w for w, _ in sizes) + 4, max(h for _, h in sizes) + BAR_HEIGHT
    sheet = Image.new("RGB", (cell_w * columns, BAR_HEIGHT + cell_h * -(-len(panels) // columns)), "#181818")
    pen = ImageDraw.Draw(sheet)

    x = 6.0
    for word, colour in legend.items():
        pen.text((x, 4), f"■ {word}", colour, large)
        x += pen.textlength(f"■ {word}", large) + 20
    for number, (panel, (width, height)) in enumerate(zip(panels, sizes, strict=True)):
        left, top = number % columns * cell_w, number // columns * cell_h + 2 * BAR_HEIGHT
        sheet.paste(Image.fromarray(panel.pixels((width, height))), (left, top))
        pen.text((left + 6, top - BAR_HEIGHT + 5), panel.caption, "white", large)
        placement = Placement((0, 0, *panel.size_wh), (left, top, left + width, top + height))
        for mark in panel.marks:
            _draw_mark(pen, replace(mark, box=placement.to_canvas(mark.box)), placement.target)
    sheet.save(path, quality=90, subsampling=0)


def label_marks(boxes: np.ndarray, labels: np.ndarray, regions: np.ndarray, classes: Sequence[str]) -> list[Mark]:
    """Objects in their classes' colours, over ignore regions in grey."""
    return [Mark(region, IGNORED_COLOUR) for region in regions] + [
        Mark(box, class_colour(label), classes[label] if len(classes) > 1 else "")
        for box, label in zip(boxes, labels.tolist(), strict=True)
    ]


def class_legend(classes: Sequence[str]) -> dict[str, str]:
    return {name: class_colour(label) for label, name in enumerate(classes)} | {"ignored": IGNORED_COLOUR}


def dataset_meta(classes: Sequence[str]) -> dict[str, Any]:
    """Names and colours, as MMDetection's evaluators and visualisers take them."""
    palette = [ImageColor.getrgb(class_colour(label)) for label in range(len(classes))]
    return {"classes": tuple(classes), "palette": palette}
