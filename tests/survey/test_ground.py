import math
from datetime import datetime

import numpy as np
import pytest

from benchmarks.flights import Flight
from mmfloat.geo import ground
from mmfloat.geo.pose import Pose
from mmfloat.survey.headings import judge
from mmfloat.survey.mapping import map_litter
from mmfloat.survey.photo import DOUBTFUL, Photo
from mmfloat.survey.results import Settings
from tests.helpers import detected

SIZE = (4000, 3000)
UNCHECKED = Settings(check_headings=False)


def pose(**changes):
    return Pose(**{"lat": 0.5, "lon": 10, "height": 40, "yaw": 0, "pitch": -90, "roll": 0, "focal_px": 2000} | changes)


@pytest.mark.parametrize(
    ("changes", "pixel", "east_north"),
    [
        ({}, (2000, 1500), (0, 0)),
        ({}, (3000, 1000), (20, 10)),  # 2 cm a pixel, and the top of the frame is north
        ({"yaw": 90}, (3000, 1000), (10, -20)),
        ({"yaw": 180, "roll": 180}, (3000, 1000), (20, 10)),  # how some gimbals record straight down
        ({"pitch": -45}, (2000, 1500), (0, 40)),
        ({"pitch": -45}, (3000, 1500), (20 * math.sqrt(2), 40)),
        ({"pitch": -45}, (2000, 500), (0, 120)),  # tan(45 + atan(0.5)) = 3
        ({"pitch": -30, "yaw": -90}, (2000, 1500), (-40 * math.sqrt(3), 0)),
        ({"pitch": 0}, (2000, 2500), (0, 80)),
        ({"pitch": 0, "roll": 90}, (3000, 1500), (0, 80)),  # the right side is down
        ({"pitch": 0}, (2000, 1500), (np.nan, np.nan)),
        ({"pitch": -10}, (2000, 0), (np.nan, np.nan)),
    ],
)
def test_hand_worked_projections(changes, pixel, east_north):
    np.testing.assert_allclose(ground.on_water(pose(**changes), SIZE, np.array([pixel]))[0], [east_north], atol=1e-9)


@pytest.mark.parametrize(
    ("lat", "lon", "expected"),
    [
        # At 45 degrees a degree is 78,847 m of longitude and 111,132 m of latitude; at 0, 111,319 and 110,574.
        (45, -90, (-90 + 20 / 78_847, 45 + 10 / 111_132)),
        (-45, 170, (170 + 20 / 78_847, -45 + 10 / 111_132)),
        (0, 179.9999, (-180.0001 + 20 / 111_319, 10 / 110_574)),
    ],
)
def test_latitude_and_longitude_in_each_hemisphere(lat, lon, expected):
    photo = Photo("a", None, SIZE, pose=pose(lat=lat, lon=lon), detections=detected([[2975, 990, 3025, 1010]], [0.9]))
    survey = map_litter([photo], ["x"], UNCHECKED)
    (litter,) = survey.objects
    assert (litter.lon, litter.lat) == pytest.approx(expected, abs=2e-8)
    assert (litter.size_m, survey.hectares) == pytest.approx((1, 0.8 * 0.6), rel=1e-4)


def test_overlaps_count_once_in_the_area_even_across_the_antimeridian():
    photos = [Photo("a", None, SIZE, pose=pose(lat=0, lon=lon)) for lon in (180 - 20 / 111_319, -180 + 20 / 111_319)]
    assert map_litter(photos, [], UNCHECKED).hectares == pytest.approx(1.2 * 0.6, rel=1e-4)


def test_the_sky_gets_no_position_and_no_area():
    boxes = detected([[0, 0, 9, 9], [1990, 2490, 2010, 2510]], [0.9, 0.9])
    photos = [
        Photo(name, None, SIZE, pose=pose(pitch=pitch), detections=boxes) for name, pitch in (("level", 0), ("up", 60))
    ]
    survey = map_litter(photos, ["x"], UNCHECKED)
    assert survey.sightings.objects.tolist() == [-1, 0, -1, -1]
    assert list(survey.summary()["left_out"]) == ["up"]
    # A quarter circle out to three heights, less the triangle under the frame.
    assert survey.hectares == pytest.approx((math.pi / 4 * 120**2 - 53.3**2) / 1e4, rel=0.02)


def test_distant_objects_are_placed_but_stay_out_of_the_density():
    boxes = detected([[1990, 1990, 2010, 2010], [1990, 2490, 2010, 2510]], [0.9, 0.9])  # 160 and 80 m away
    survey = map_litter([Photo("a", None, SIZE, pose=pose(pitch=0), detections=boxes)], ["x"], UNCHECKED)
    assert len(survey.objects) == 2 and survey.per_hectare() == 1 / survey.hectares


def test_a_second_visit_does_not_double_the_density():
    boxes = detected([[10, 10, 30, 30], [900, 900, 930, 930]], [0.9, 0.9])
    photos = [Photo("a", None, SIZE, datetime(2026, 6, day), pose=pose(), detections=boxes) for day in (1, 8)]
    survey = map_litter(photos, ["x"], UNCHECKED)
    assert survey.per_hectare() == pytest.approx(2 / 0.48, rel=1e-4) and "2 visits" in survey.notes[0]


@pytest.mark.parametrize(
    "flight",
    [
        Flight(),
        Flight(objects_per_photo=3, lines=10, current=(0, 0.4)),
        Flight(objects_per_photo=100, lines=4, photos_per_line=8),
        Flight(current=(0.5, 0), recall=0.8),
        Flight(yaw_error=3, height_error=1, classes=1),
        Flight(lat_lon=(-60, 179.9995), current=(-0.2, -0.1)),
    ],
)
@pytest.mark.parametrize("seed", [11, 12])
def test_simulated_flights_count_objects_within_five_percent(flight, seed):
    photos, truth = flight.fly(seed)
    survey, truth = map_litter(photos, "abc", UNCHECKED), np.concatenate(truth)
    assert len(survey.objects) == pytest.approx(len(set(truth)), rel=0.05)
    # Splits and false merges must not merely cancel.
    assert np.mean([len(set(truth[litter.rows])) == 1 for litter in survey.objects]) > 0.9
    assert all(len(set(survey.sightings.photos[litter.rows])) == len(litter.rows) for litter in survey.objects)


def test_the_error_radius_holds_the_true_position():
    exact = Flight(gps_error=0, yaw_error=0, height_error=0)
    true, measured = (map_litter(each.fly(1)[0], "abc", UNCHECKED).sightings for each in (exact, Flight()))
    metres = np.hypot(*(true.lon_lat - measured.lon_lat).T) * 111_000
    assert np.mean(metres <= measured.errors) > 0.93 and np.mean(metres <= measured.errors / 2) < 0.8


@pytest.mark.parametrize(
    ("turn", "seen", "moved", "verdict"),
    [
        (0, (0, 20), (1, 21), (0, 0)),
        (90, (0, 20), (0, 20), (0, -90)),
        (90, (-20, 0), (0, 20), (90, 0)),
        (0, (0, -20), (0, 20), (180, 180)),
        (180, (0, 3), (0, 3), DOUBTFUL),  # too short a move to tell which
        (0, (0, 0), (0, 20), None),  # a timestamp in the corner of both
    ],
)
def test_which_photos_heading_is_blamed(turn, seen, moved, verdict):
    cos, sin = math.cos(math.radians(turn)), math.sin(math.radians(turn))
    found = judge(np.array([[cos, -sin, seen[0]], [sin, cos, seen[1]]]), np.array(moved), 2)
    assert found == (pytest.approx(verdict) if isinstance(verdict, tuple) else verdict)
