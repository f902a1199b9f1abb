"""Orthomosaics."""

import math
import os
from pathlib import Path

import numpy as np
import pytest
import rasterio
from PIL import Image
from pyproj import Transformer

from mmfloat import Detector
from mmfloat.inference.conversion import sample_canvas
from mmfloat.media import images
from mmfloat.media.rasters import Raster
from tests.helpers import read_rows

SCENE = sample_canvas((1500, 1100), 2)
LON, LAT = 9.0, 60.0
# A pixel of 1 cm on the ground there, in each map's units across and down.
CENTIMETRE = {
    32632: (0.009996, 0.009996),
    3857: (0.01 * 1.99498, 0.01 * 1.99833),
    4326: (0.01 / 55_800, 0.01 / 111_412),
}


def geotiff(path="map.tif", pixels=SCENE, crs=32632, centimetres=1, valid=None, **options):
    (x, y), (across, down) = (
        Transformer.from_crs(4326, crs, always_xy=True).transform(LON, LAT),
        np.multiply(CENTIMETRE[crs], centimetres),
    )
    shape = {"height": pixels.shape[0], "width": pixels.shape[1], "count": pixels.shape[2], "dtype": pixels.dtype}
    with rasterio.open(
        path, "w", crs=crs, transform=rasterio.Affine(across, 0, x, 0, -down, y), **shape, **options
    ) as file:
        file.write(pixels.transpose(2, 0, 1))
        if valid is not None:
            file.write_mask(valid)
    return path


@pytest.mark.parametrize("crs", CENTIMETRE)
def test_areas_sizes_and_places_are_ground_metres_in_any_projection(cli, crs):
    Path("found.csv").write_text("image,x1,y1,x2,y2\nmap.tif,985,490,1015,510")
    summary = cli("survey", geotiff(crs=crs), "--detections", "found.csv", "--out", "out", "--json").json
    assert (summary["total"], summary["hectares"], summary["notes"]) == (1, pytest.approx(15 * 11 / 1e4, rel=1e-3), [])
    (row,) = read_rows("out/sightings.csv")
    offsets = (float(row["lon"]) - LON) * 55_800, (float(row["lat"]) - LAT) * 111_412
    assert (*offsets, float(row["size_m"])) == pytest.approx((10, -5, 0.3), abs=0.01)


@pytest.mark.parametrize("deep", [False, True])
def test_windows_find_what_the_whole_picture_shows(monkeypatch, deep):
    detector = Detector(score_threshold=0.1, tile=True)
    expected = detector(SCENE)
    monkeypatch.setattr(images, "MAX_PIXELS", 100)
    assert detector(geotiff(pixels=SCENE.astype(np.uint16) * 16 if deep else SCENE)) == expected and len(expected) > 2


def test_oblong_pixels_are_made_square():
    detector = Detector(score_threshold=0.1, tile=True)
    found, expected = detector(geotiff(pixels=SCENE.repeat(2, 0), centimetres=(1, 0.5))), detector(SCENE)
    assert len(found) == pytest.approx(len(expected), abs=2)


@pytest.mark.parametrize("way", ["alpha", "nodata", "mask", "black"])
def test_no_data_is_neither_searched_nor_counted_as_area(cli, way):
    valid = np.zeros(SCENE.shape[:2], np.uint8)
    valid[:, :600] = 255
    blanked = SCENE.clip(1) * (valid[..., None] > 0)
    options = {
        "alpha": {"pixels": np.dstack([SCENE, valid]), "photometric": "RGB", "alpha": "YES"},
        "nodata": {"pixels": blanked, "nodata": 0},
        "mask": {"valid": valid},
        "black": {"pixels": blanked},
    }
    summary = cli("survey", geotiff(**options[way]), "--out", "out", "--score-threshold", 0.1, "--json").json
    assert summary["hectares"] == pytest.approx(6 * 11 / 1e4, rel=0.01)
    assert 0 < max(float(row["x1"]) for row in read_rows("out/sightings.csv")) < 600


def test_the_small_copy_is_whole_whether_or_not_windows_were_read(monkeypatch):
    monkeypatch.setattr("mmfloat.media.rasters.OVERVIEW_SIDE", 300)
    monkeypatch.setattr("mmfloat.media.rasters.OVERVIEW_WINDOW", 512)
    fresh, used = Raster(geotiff()), Raster("map.tif")
    used.read((0, 0, 1024, 1024))
    for raster in (fresh, used):
        assert abs(raster.overview[..., :3] - np.array(Image.fromarray(SCENE).reduce(5), int)).mean() < 2


def test_coarse_imagery_is_said_to_be_so_and_dates_come_from_names(cli):
    Path("d").mkdir()
    for name in ("d/weir_2026-05-01.tif", "d/20260601_weir.tif"):
        geotiff(name, SCENE[:200, :200], centimetres=50)
    assert "too coarse for litter: a pixel is 50 cm" in cli("detect", "d", "--pictures").out
    summary = cli("survey", "d", "--json").json
    assert "too coarse" in summary["notes"][0] and [row["date"] for row in summary["visits"]] == [
        "2026-05-01",
        "2026-06-01",
    ]


def test_a_damaged_map_and_a_height_model_are_named(cli):
    os.truncate(geotiff(), os.path.getsize("map.tif") // 2)
    geotiff("heights.tif", np.zeros((64, 64, 1), np.float32))
    for command, key in (("detect", "skipped"), ("survey", "left_out")):
        problems = cli(command, "map.tif", "heights.tif", "--json", status=1).json[key]
        assert "damaged" in problems["map.tif"] and "no photo" in problems["heights.tif"]


def test_a_real_map_in_mercator(cli, real_data):
    Path("none.csv").write_text("image,x1,y1,x2,y2\n")
    with rasterio.open(path := real_data / "ortho/river.tif") as file:
        in_units = file.width * file.height * math.prod(file.res) * math.cos(math.radians(file.lnglat()[1])) ** 2
        in_units *= file.read().any(0).mean()  # a corner is black, though no mask says so
    summary = cli("survey", path, "--detections", "none.csv", "--json").json
    assert summary["hectares"] == pytest.approx(in_units / 1e4, rel=0.01)
