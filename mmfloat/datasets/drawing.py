"""Boxes drawn on images: contact sheets and annotated pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mmfloat.datasets.images import read_image
from mmfloat.datasets.labels import LabelledImage
from mmfloat.ops.detections import Detections
from mmfloat.ops.placement import Placement, Rect, fitted_size

TILE_LONG_SIDE = 900
COLUMNS = 2
BAR_HEIGHT = 26
IGNORED_COLOUR = "#b0b0b0"
# Bright, so that they show on water.
CLASS_COLOURS = ("#ffd400", "#ff5ca8", "#40e0ff", "#ff8c1a", "#9dff5c", "#c59bff", "#ff6b5c", "#ffffff")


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
        text = f"{' '.join(classes[label].split())} " * (len(classes) > 1) + f"{score:.2f}"
        _draw_mark(pen, Mark(box, CLASS_COLOURS[label % len(CLASS_COLOURS)], text), (0, 0, *picture.size), zoom)


def draw_sheet(path: Path, tiles: Sequence[tuple[LabelledImage, str, Sequence[Mark]]], legend: dict[str, str]) -> None:
    """Each tile is an image, its caption and its marks. `legend` maps words to colours."""
    large = _font(15)
    sizes = [fitted_size(image.width, image.height, TILE_LONG_SIDE) for image, _, _ in tiles]
    cell_w, cell_h = max(w for w, _ in sizes) + 4, max(h for _, h in sizes) + BAR_HEIGHT
    sheet = Image.new("RGB", (cell_w * COLUMNS, BAR_HEIGHT + cell_h * -(-len(tiles) // COLUMNS)), "#181818")
    pen = ImageDraw.Draw(sheet)

    x = 6.0
    for word, colour in legend.items():
        pen.text((x, 4), f"■ {word}", colour, large)
        x += pen.textlength(f"■ {word}", large) + 20
    for number, ((image, caption, marks), (width, height)) in enumerate(zip(tiles, sizes, strict=True)):
        left, top = number % COLUMNS * cell_w, number // COLUMNS * cell_h + 2 * BAR_HEIGHT
        sheet.paste(Image.fromarray(read_image(image.path, (width, height))), (left, top))
        pen.text((left + 6, top - BAR_HEIGHT + 5), caption, "white", large)
        placement = Placement((0, 0, image.width, image.height), (left, top, left + width, top + height))
        for mark in marks:
            _draw_mark(pen, replace(mark, box=placement.to_canvas(mark.box)), placement.target)
    sheet.save(path, quality=90, subsampling=0)
