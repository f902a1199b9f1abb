"""Counts, densities and their intervals, against hand-worked values and simulated truth."""

import json
from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import shapely
from pyproj import Transformer

from benchmarks.density import FIXED, FLIGHTS, RAFT
from benchmarks.flights import Flight
from mmfloat.errors import UserError
from mmfloat.geo.areas import read_areas
from mmfloat.survey import outputs
from mmfloat.survey.coverage import Coverage
from mmfloat.survey.mapping import map_litter
from mmfloat.survey.photo import Photo
from mmfloat.survey.results import Count
from tests.helpers import detected, read_rows
from tests.survey.test_ground import SIZE, UNCHECKED, pose

DEGREE = np.array([111_319.5, 110_574.3])  # metres east and north, at the equator


def photo(objects, camera=(0, 0), day=1, side=0.15):
    """Of 80 by 60 m, with objects at so many metres east and north."""
    centres = (np.reshape(objects, (-1, 2)) - camera) * (50, -50) + np.divide(SIZE, 2)
    half = np.reshape(side, (-1, 1)) * 25
    found = detected(np.hstack([centres - half, centres + half]), np.full(len(centres), 0.9))
    lon, lat = camera / DEGREE
    return Photo("a", None, SIZE, datetime(2026, 6, day), pose=pose(lon=lon, lat=lat), detections=found)


def box(west, south, east, north):
    return shapely.box(*(np.array([west, south, east, north]) / np.tile(DEGREE, 2)))


def test_a_sighting_counts_for_one_over_the_photos_that_cover_its_place():
    # The second photo misses the object at (20, 0), and both show the one near the first photo's edge.
    photos = [photo([(-20, 0), (20, 0), (38, 5)]), photo([(38, 5), (60, 0)], camera=(40, 0))]
    survey = map_litter(photos, ["x"], UNCHECKED)
    weights, summary = survey.sightings.weights, survey.summary()
    assert (*weights[[0, 1, 4]], weights[2] + weights[3]) == pytest.approx((1, 0.5, 1, 1), abs=1e-4)
    assert (summary["total"], summary["hectares"]) == pytest.approx((3.5, 0.72), rel=1e-4)
    assert summary["objects"]["x"] == summary["total"] == summary["objects_per_hectare"] * summary["hectares"]


def test_a_places_weights_add_up_to_one():
    rng = np.random.default_rng(0)
    footprints = shapely.buffer(shapely.points(rng.uniform(0, 30, (12, 2))), 12)
    points, owners = shapely.STRtree(footprints).query(places := shapely.points(rng.uniform(0, 30, (300, 2))), "within")
    weights = Coverage(footprints, rng.uniform(0, 3, 12)).weights(shapely.get_coordinates(places)[points], owners)
    np.testing.assert_allclose(np.bincount(points, weights)[np.unique(points)], 1)


@pytest.mark.parametrize(("count", "ends"), [(0, (0, 3.689)), (10, (4.795, 18.39)), (100, (81.36, 121.63))])
def test_one_photos_interval_is_poissons(count, ends):
    assert Count(count, count, 1).interval == pytest.approx(ends, abs=0.01)


@pytest.mark.parametrize("name", FLIGHTS)
def test_the_density_holds_with_misses_false_alarms_eddies_and_currents(name):
    summary = map_litter(
        replace(FLIGHTS[name], lines=min(FLIGHTS[name].lines, 3)).fly(3)[0], "abc", UNCHECKED
    ).summary()
    low, high = summary["objects_per_hectare_interval"]
    assert summary["objects_per_hectare"] == pytest.approx(FLIGHTS[name].found_per_hectare, rel=0.1)
    assert low < FLIGHTS[name].found_per_hectare < high < 1.45 * low


def test_a_current_makes_a_fixed_cameras_interval_narrower_and_the_list_longer():
    still, flowing = (map_litter(replace(FIXED, current=(0, speed)).fly()[0], "abc", UNCHECKED) for speed in (0, 1))
    assert np.ptp(flowing.count().interval) < np.ptp(still.count().interval) / 2
    assert len(flowing.objects) > 10 * flowing.count().total and "what drifted through" in flowing.notes[-1]


@pytest.mark.parametrize("flight", [RAFT, replace(RAFT, lines=1, photos_per_line=10, overlap=1, classes=1)])
def test_a_raft_is_counted_and_listed_once(flight):
    survey = map_litter(flight.fly(1)[0], "abc", UNCHECKED)
    assert (survey.count().total, len(survey.objects)) == pytest.approx((200, 200), rel=0.1)


@pytest.mark.parametrize("seed", [105, 109])
def test_gps_errors_do_not_move_a_rafts_count(seed):
    assert map_litter(RAFT.fly(seed)[0], "abc", UNCHECKED).count().total == pytest.approx(200, rel=0.05)


@pytest.mark.parametrize(
    "flight",
    [
        Flight(lines=4, photos_per_line=50, objects_per_photo=100, current=(0.02, 0.05)),
        Flight(eddies=0.1, current=(0, 0)),
    ],
)
def test_the_list_holds_over_long_lines_and_in_eddies(flight):
    photos, truth = flight.fly()
    assert len(map_litter(photos, "abc", UNCHECKED).objects) == pytest.approx(len(set(np.concatenate(truth))), rel=0.1)


@pytest.mark.parametrize("corner", [(0, 0), (3, 7), (-12, 1)])
def test_hot_spots_are_the_peaks_wherever_they_lie(corner):
    rng = np.random.default_rng(1)
    patches = np.vstack([rng.uniform(-4, 4, (60, 2)), rng.uniform((28, 8), (36, 16), (25, 2))]) + corner
    spots = map_litter([photo(patches)], ["x"], UNCHECKED).hot_spots
    assert [spot["objects"] for spot in spots] == [60, 25]
    assert (spots[0]["lon"], spots[0]["lat"]) * DEGREE == pytest.approx(corner, abs=1)


def test_reaches_limit_the_counts_the_area_and_the_list():
    areas = {"upper": box(-100, -10, 0, 10), "lower": box(0, -10, 20, 10), "elsewhere": box(500, 0, 510, 10)}
    survey = map_litter([photo([(-5, 0), (-9, 3), (10, 0), (10, 20)])], ["x"], UNCHECKED, areas)
    summary = survey.summary()
    assert (summary["total"], summary["hectares"], len(survey.objects)) == pytest.approx((3, 0.12, 3), rel=1e-4)
    rows = [(row["total"], row["hectares"]) for row in summary["reaches"]]
    np.testing.assert_allclose(rows, [(2, 0.08), (1, 0.04), (0, 0)], rtol=1e-4)
    outputs.write_counts(survey, Path("counts.csv"))
    assert [(row["reach"], row["objects"]) for row in read_rows("counts.csv")] == [
        ("", "3.0"),
        ("upper", "2.0"),
        ("lower", "1.0"),
    ]
    with pytest.raises(UserError, match="No photo shows any"):
        map_litter([photo([])], ["x"], UNCHECKED, {"": areas["elsewhere"]})


@pytest.mark.parametrize(("name", "crs"), [("a.geojson", 4326), ("a.kml", 4326), ("a.gpkg", 32634), ("a.shp", 3857)])
def test_areas_in_any_format_and_projection(name, crs):
    shapes = np.array(
        [shapely.box(20, 10, 20.001, 10.001), shapely.box(20.002, 10, 20.003, 10.002), shapely.Point(20, 10)]
    )
    shapes = shapes[:2] if name == "a.shp" else shapes
    projected = shapely.transform(shapes, Transformer.from_crs(4326, crs, always_xy=True).transform, interleaved=False)
    names = [np.array(["Weir", "Café", "start"][: len(shapes)], object)]
    pyogrio.raw.write(
        name,
        shapely.to_wkb(projected),
        names,
        ["Name"],
        crs=f"EPSG:{crs}",
        geometry_type="Unknown",
        driver="KML" if name == "a.kml" else None,
    )
    found = read_areas(Path(name))
    assert list(found) == ["Weir", "Café"]
    assert all(shapely.hausdorff_distance(a, b) < 1e-7 for a, b in zip(found.values(), shapes, strict=False))


@pytest.mark.parametrize(
    ("geometry", "words"),
    [
        ({"type": "LineString", "coordinates": [[0, 0], [1, 1]]}, "no polygon"),
        ({"type": "Polygon", "coordinates": [[[5e5, 0], [6e5, 0], [6e5, 9], [5e5, 0]]]}, "not degrees"),
        ("nonsense", "cannot be read"),
    ],
)
def test_bad_areas_are_explained(geometry, words):
    Path("a.geojson").write_text(json.dumps(geometry))
    with pytest.raises(UserError, match=words):
        read_areas(Path("a.geojson"))


def test_visits_are_compared_over_their_common_area():
    rng = np.random.default_rng(0)
    before = photo([*rng.uniform((1, -29), (39, 29), (100, 2)), (-20, 0)])
    after = photo(rng.uniform((1, -29), (39, 29), (40, 2)), camera=(40, 0), day=8)
    summary = map_litter([before, after], ["x"], UNCHECKED).summary()
    assert [(row["date"], row["total"]) for row in summary["visits"]] == [("2026-06-01", 101), ("2026-06-08", 40)]
    (change,) = summary["changes"]
    assert (change["hectares"], change["change"]) == pytest.approx((0.24, -250), rel=1e-3)
    assert change["change_interval"] == pytest.approx(-250 + np.array([-1, 1]) * 1.96 * 140**0.5 / 0.24, abs=8)
    assert sum(spot["objects"] for spot in summary["hot_spots"]) <= 41


def test_sizes_and_a_least_size():
    photos = [photo([(0, 0), (9, 0), (0, 9), (9, 9)], side=[0.04, 0.15, 0.16, 0.8])]
    assert list(map_litter(photos, ["x"], UNCHECKED).summary()["sizes"].values()) == [1, 2, 0, 1]
    larger = map_litter(photos, ["x"], replace(UNCHECKED, min_size=0.1))
    assert (larger.count().total, larger.sightings.objects.tolist()) == (3, [-1, 0, 1, 2])


def test_the_grid_opens_in_a_gis_and_adds_up_to_the_survey():
    survey = map_litter(Flight(lines=2, photos_per_line=4).fly()[0], "abc", UNCHECKED)
    outputs.write_density(survey, Path("grid.geojson"))
    about, _, cells, (objects, hectares, densities) = pyogrio.raw.read("grid.geojson")
    assert about["crs"] == "EPSG:4326" and shapely.is_valid(shapely.from_wkb(cells)).all()
    assert (objects.sum(), hectares.sum()) == pytest.approx((survey.count().total, survey.hectares), rel=1e-3)
    np.testing.assert_allclose(densities[hectares > 0.005], (objects / hectares)[hectares > 0.005], rtol=1e-3)
