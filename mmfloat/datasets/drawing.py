"""Contact sheets of images with boxes on them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mmfloat.datasets.images import read_image
from mmfloat.datasets.labels import LabelledImage
from mmfloat.ops.placement import Placement, fitted_size

TILE_LONG_SIDE = 900
COLUMNS = 2
BAR_HEIGHT = 26
IGNORED_COLOUR = "#b0b0b0"


@dataclass(frozen=True)
class Mark:
    box: np.ndarray
    colour: str
    text: str = ""


def draw_sheet(path: Path, tiles: Sequence[tuple[LabelledImage, str, Sequence[Mark]]], legend: dict[str, str]) -> None:
    """Each tile is an image, its caption and its marks. `legend` maps words to colours."""
    from matplotlib.font_manager import findfont

    large, small = (ImageFont.truetype(findfont("DejaVu Sans"), size) for size in (15, 11))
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
            # Drawn just outside the box, so that a tiny object stays visible.
            x1, y1, x2, y2 = placement.to_canvas(mark.box) + np.array([-2, -2, 2, 2])
            pen.rectangle((x1, y1, x2, y2), outline=mark.colour, width=2)
            if mark.text:
                length = pen.textlength(mark.text, small) + 4
                x, y = min(x1, left + width - length), y1 - 13 if y1 - 13 >= top else y2
                pen.rectangle((x, y, x + length, y + 12), fill=mark.colour)
                pen.text((x + 2, y), mark.text, "black", small)
    sheet.save(path, quality=90, subsampling=0)
