"""Photos as cameras, phones and failing cards leave them."""

import os
from pathlib import Path

import numpy as np
import pytest
import rasterio
from PIL import Image, ImageOps

from mmfloat.datasets.formats.reading import read_data
from mmfloat.inference.conversion import sample_canvas
from mmfloat.media.images import ImageError, _formats, read_header, read_image
from mmfloat.media.kinds import Kind
from mmfloat.media.sources import find_sources
from tests.helpers import read_rows
from tests.media.test_video import clip

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
SCENE = sample_canvas((320, 192), 1)


def jpeg(**options):
    noisy = SCENE + np.random.default_rng(0).integers(0, 8, SCENE.shape, np.uint8)
    Image.fromarray(noisy).save("a.jpg", quality=92, **options)
    return Path("a.jpg").read_bytes()


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1}])
@pytest.mark.parametrize("filling", [b"\0", b"\xff", b"\xe5", b""])
def test_a_jpeg_that_has_lost_a_cluster_is_damaged(options, filling):
    whole = jpeg(**options)
    Path("a.jpg").write_bytes(whole[: len(whole) // 3] + filling * 4096 + whole[len(whole) // 3 + 4096 :])
    with pytest.raises(ImageError, match=r"damaged|cannot be read"):
        read_image("a.jpg", (80, 48))


@pytest.mark.parametrize(
    "quirk",
    [
        lambda whole: whole + b"a phone's video of the moment" * 50,
        lambda whole: whole[:-2] + bytes(300) + whole[-2:],
        lambda whole: whole[:-2] + bytes(300) + whole[-2:] + whole,
        lambda whole: whole[:-2],
        lambda whole: whole.replace(b"\xff\xdb", b"\0\0\0\xff\xdb", 1),
    ],
)
def test_a_cameras_quirks_are_no_damage(quirk):
    whole, expected = jpeg(), read_image("a.jpg")
    Path("a.jpg").write_bytes(quirk(whole))
    assert abs(read_image("a.jpg").astype(int) - expected).mean() < 1


def test_every_command_names_a_damaged_photo(cli):
    whole = jpeg()
    Path("d").mkdir()
    for name, content in (("good", whole), ("hole", whole[:6000] + bytes(4096) + whole[10096:])):
        Path("d", f"{name}.jpg").write_bytes(content)
        Path("d", f"{name}.txt").write_text("0 .5 .5 .1 .1")
    assert list(cli("detect", "d", "--json", status=1).json["skipped"]) == ["hole.jpg"]
    assert "hole.jpg" in cli("data", "check", "d", status=1).out
    assert "hole.jpg" in cli("data", "convert", "d", "--to", "coco", "--out", "o", status=1).err
    assert not Path("o").exists()


@pytest.mark.parametrize("bits", [8, 10, 11, 12, 14, 16])
@pytest.mark.parametrize(
    ("suffix", "options"),
    [("tif", {"interleave": "pixel"}), ("tif", {"interleave": "band", "compress": "lzw"}), ("png", {})],
)
@pytest.mark.parametrize("bands", [1, 3])
def test_any_depth_in_a_16_bit_file_is_the_same_picture(bits, suffix, options, bands):
    expected = SCENE if bands == 3 else SCENE[..., :1].repeat(3, 2)
    shape = {"width": 320, "height": 192, "count": bands, "dtype": "uint16"}
    colour = {"photometric": "RGB"} if bands == 3 and suffix == "tif" and bits > 10 else {}
    with rasterio.open(f"a.{suffix}", "w", **shape, **options, **colour) as file:
        values = expected.transpose(2, 0, 1)[:bands].astype(np.uint16) << bits - 8
        values[:, 0], values[0, 0, 0] = 32767, 50_000  # no data, and a hot pixel
        file.write(values)
    np.testing.assert_array_equal(read_image(f"a.{suffix}")[1:], expected[1:])


@pytest.mark.parametrize("suffix", ["heic", "avif", "webp"])
@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
def test_phones_formats_come_upright(suffix, orientation):
    _formats()
    image = Image.fromarray(SCENE)
    image.getexif()[0x0112] = orientation
    image.info["exif"] = image.getexif().tobytes()
    image.save(f"a.{suffix}", exif=image.info["exif"], quality=90)
    expected = np.array(ImageOps.exif_transpose(image))
    assert read_header(f"a.{suffix}").upright_wh == expected.shape[1::-1]
    assert abs(read_image(f"a.{suffix}").astype(int) - expected).mean() < 3


def test_a_file_of_several_pictures_is_refused_and_one_with_overviews_is_not():
    Image.fromarray(SCENE).save("pages.tif", save_all=True, append_images=[Image.fromarray(SCENE)])
    with pytest.raises(ImageError, match="holds 2 pictures"):
        read_image("pages.tif")
    with rasterio.open("map.tif", "w", width=320, height=192, count=3, dtype="uint8") as file:
        file.write(SCENE.transpose(2, 0, 1))
        file.build_overviews([2, 4])
    np.testing.assert_array_equal(read_image("map.tif"), SCENE)


def test_every_file_is_searched_or_no_picture_or_named(cli):
    Path("d").mkdir()
    for name, format in {
        "a.jpg": None,
        "b.avif": None,
        "c.jp2": None,
        "scan": "PNG",
        "d.dat": "JPEG",
        "e.png": "BMP",
    }.items():
        Image.fromarray(SCENE).save(f"d/{name}", format)
    for name, format in {
        "v.m2ts": "mpegts",
        "w.flv": "flv",
        "x.h264": "h264",
        "CAM01": "matroska",
        "y.jpg": "mp4",
        "v.lrf": "mp4",
    }.items():
        clip(f"d/{name}", format, frames=2)
    noise = np.random.default_rng(0).bytes(3000)
    for name, content in {
        "notes.txt": b"caf\xe9",
        "log.MRK": b"1 2",
        "plan.pdf": b"%PDF\0",
        "a.dng": noise,
        "raw.bin": noise,
    }.items():
        Path("d", name).write_bytes(content)
    summary = cli("detect", "d", "--out", "out", "--json").json
    assert (summary["images"], list(summary["skipped"]), summary["copies"]) == (16, ["raw.bin"], ["a.dng", "v.lrf"])
    assert read_rows("out/images.csv")[-1]["image"] == "raw.bin"

    Path("d/lone.nef").write_bytes(noise)
    assert "save the photo as JPEG" in cli("detect", "d", "--json", status=1).json["skipped"]["lone.nef"]


def test_files_that_a_shell_lists_are_one_source():
    for number in range(25):
        Image.new("RGB", (8, 8)).save(f"{number}.png")
    for count, origins in ((3, 3), (25, 1)):
        sources = find_sources([f"{number}.png" for number in range(count)])
        assert len({source.origin for source in sources}) == origins and sources[0].kind is Kind.PHOTO


@pytest.mark.parametrize("format", ["voc", "coco", "yolo", "csv"])
def test_odd_file_names_pass_through_labels_and_surveys(cli, format):
    Path("p").mkdir()
    for name in ("a b.jpg", " lead.jpg", os.fsdecode(b"caf\xe9.jpg"), os.fsdecode(b"caf\xe8.jpg"), "=x\t.jpg"):
        Image.fromarray(SCENE).save(f"p/{name}")
    found = cli("detect", "p", "--out", "o", "--labels", format, "--score-threshold", 0.05, "--json").json["counts"]
    data = read_data("o/labels")
    assert (len(data.images), data.object_counts(data.images), data.problems) == (5, found, [])
    cli("survey", "p", "--detections", "o/detections.csv", "--out", "map")
    assert [int(row["detections"]) for row in read_rows("map/photos.csv")] == [found["plastic"] // 5] * 5


@pytest.mark.parametrize("suffix", ["jpg", "heic", "webp"])
def test_damage_shows_behind_a_quirk_and_in_phones_formats(suffix):
    _formats()
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (192, 320, 3), np.uint8)).save(f"a.{suffix}", quality=90)
    whole = Path(f"a.{suffix}").read_bytes()
    whole = whole.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1) if suffix == "jpg" else whole
    Path(f"a.{suffix}").write_bytes(whole[:12_000] + bytes(8192) + whole[20_192:])
    with pytest.raises(ImageError, match="damaged"):
        read_image(f"a.{suffix}")


def test_written_labels_have_pictures_that_any_tool_opens(cli):
    _formats()
    Path("p").mkdir()
    Image.fromarray(SCENE).save("p/a.heic"), Image.fromarray(SCENE).save("p/scan", "PNG")
    cli("detect", "p", "--out", "o", "--labels", "yolo")
    assert {path.name: Image.open(path).format for path in Path("o/labels/images").iterdir()} == {
        "a.jpg": "JPEG",
        "scan.png": "PNG",
    }
