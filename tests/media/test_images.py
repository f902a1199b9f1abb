from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from mmfloat.datasets.formats.reading import read_data
from mmfloat.errors import UserError
from mmfloat.media import images
from mmfloat.media.images import read_header, read_image
from tests.datasets.samples import picture, voc_xml, write

STORED_BOX = (136, 8, 184, 40)


def save_turned(path, orientation):
    """Black, 200x100 as stored, with one white box. Returns that box as Pillow shows the photo."""
    image = Image.new("RGB", (200, 100))
    image.paste("white", STORED_BOX)
    exif = image.getexif()
    exif[0x0112] = orientation
    Path(path).parent.mkdir(exist_ok=True)
    image.save(path, exif=exif)
    upright = ImageOps.exif_transpose(image)
    return upright.getbbox(), upright.size


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_pixels_and_boxes_come_upright(orientation, suffix):
    box, size = save_turned(f"a.{suffix}", orientation)
    header = read_header(f"a.{suffix}")
    assert (header.stored_wh, header.upright_wh) == ((200, 100), size)
    assert header.upright_boxes(np.array([STORED_BOX])).tolist() == [list(box)]
    for shrink in (1, 2):
        pixels = read_image(f"a.{suffix}", (size[0] // shrink, size[1] // shrink))
        assert Image.fromarray(pixels[..., 0] > 128).getbbox() == tuple(value // shrink for value in box)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_labels_drawn_upright_or_as_stored_give_the_same_box(orientation):
    box, size = save_turned("d/a.jpg", orientation)
    write("d/a.xml", voc_xml([("x", box)], size))
    data = read_data("d")
    assert data.images[0].boxes.tolist() == [list(box)]
    assert [problem.kind for problem in data.problems] == ["orientation_undecided"] * (orientation in (2, 3, 4))
    for stored_size in ((200, 100), (0, 0)) if orientation > 4 else ():
        write("d/a.xml", voc_xml([("x", STORED_BOX)], stored_size))
        data = read_data("d")
        assert (data.images[0].boxes.tolist(), data.problems) == ([list(box)], [])


def test_fractions_on_a_turned_photo_are_reported_as_undecided():
    save_turned("d/a.jpg", 6), write("d/a.txt", "0 0.5 0.5 0.2 0.2")
    data = read_data("d")
    assert data.images[0].boxes.tolist() == [[40, 80, 60, 120]] and data.problems[0].kind == "orientation_undecided"


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("L", "jpg"), ("LA", "png"), ("RGBA", "png"), ("P", "png"), ("CMYK", "jpg"), ("I;16", "png"), ("I;16", "tif")],
)
def test_every_mode_reads_as_the_same_picture(mode, suffix):
    grey = np.tile(np.arange(0, 256, 4, dtype=np.uint8), (16, 1))
    image = Image.fromarray(grey.astype(np.uint16) * 257) if mode == "I;16" else Image.fromarray(grey).convert(mode)
    image.save(f"a.{suffix}", quality=98) if suffix == "jpg" else image.save(f"a.{suffix}")
    np.testing.assert_allclose(read_image(f"a.{suffix}").astype(int), np.dstack([grey] * 3), atol=2)


def test_an_image_past_the_pixel_limit_is_refused_from_its_header(monkeypatch):
    picture("d/a.png"), write("d/a.txt", "0 0.5 0.5 0.2 0.2")
    monkeypatch.setattr(images, "MAX_PIXELS", 19_999)
    with pytest.raises(UserError, match=r"a\.png.*over the limit"):
        read_data("d")
