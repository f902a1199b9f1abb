"""What drones record, and where that puts a pixel."""

from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from mmfloat.geo import ground
from mmfloat.geo.pose import pose_or_problem
from mmfloat.geo.tags import read_tags
from tests.helpers import read_rows

LOOKING_DOWN = {"RelativeAltitude": 60, "GimbalYawDegree": 30, "GimbalPitchDegree": -90, "GimbalRollDegree": 0}
# A Phantom 4 RTK's: the focal lengths, the centre's offset, k1, k2, p1, p2 and k3.
DEWARP = [3657.02, 3650.62, -4.03, 23.1, -0.267098, 0.111977, 0.000924881, 0.0000882056, -0.0331614]
CALIBRATED = {"CalibratedFocalLength": 3666.67, "CalibratedOpticalCenterX": 2736, "CalibratedOpticalCenterY": 1824}


def tagged(path="a.jpg", make="DJI", size=(800, 600), details=None, gps=None, elements="", orientation=1, **tags):
    exif = Image.Exif()
    exif[0x010F], exif[0x0112] = make, orientation
    exif[0x8769] = {0x9003: "2026:05:31 10:00:00", 0xA405: 24} | (details or {})
    exif[0x8825] = {1: "N", 2: (10, 0, 0), 3: "E", 4: (20, 0, 0)} if gps is None else gps
    attributes = " ".join(f'd:{name}="{value}"' for name, value in tags.items())
    spaces = 'xmlns:rdf="r" xmlns:d="http://www.dji.com/drone-dji/1.0/" xmlns:GPano="http://ns.google.com/photos/1.0/panorama/"'
    xmp = f"<rdf:RDF {spaces}><rdf:Description {attributes}>{elements}</rdf:Description></rdf:RDF>"
    Path(path).parent.mkdir(exist_ok=True)
    Image.new("L", size).save(path, exif=exif, xmp=xmp.encode())
    return read_tags(path)


def survey(cli, *options, boxes="a.jpg,390,440,410,460"):
    Path("found.csv").write_text(f"image,x1,y1,x2,y2\n{boxes}")
    return cli("survey", "d", "--detections", "found.csv", "--out", "out", "--overwrite", "--json", *options).json


@pytest.mark.parametrize("spelling", ["GpsLongitude", "GpsLongtitude"])
def test_a_position_in_xmp_alone_and_an_unused_panorama_namespace(spelling):
    recorded = tagged(gps={}, GpsLatitude="-10.5", **{spelling: "+20.25"}, **LOOKING_DOWN).recorded
    assert (recorded["lat"], recorded["lon"], recorded["focal_px"]) == pytest.approx((-10.5, 20.25, 554.7), abs=0.05)


def test_a_void_fix_is_placed_and_marked(cli):
    tagged("d/a.jpg", gps={1: "N", 2: (10, 0, 0), 3: "E", 4: (20, 0, 0), 9: "V"}, **LOOKING_DOWN)
    summary = survey(cli)
    assert summary["placed_photos"] == 1 and "doubtful" in summary["notes"][-1]
    assert [(row["lat"], row["fix"]) for row in read_rows("out/photos.csv")] == [("10.0", "doubtful")]


def test_zero_gimbal_tags_ask_for_the_pitch_and_then_take_the_flights_yaw(cli):
    tagged("d/a.jpg", GimbalYawDegree=0, GimbalPitchDegree=0, GimbalRollDegree=0, FlightYawDegree=180)
    assert "give --height and --pitch" in survey(cli)["left_out"]["a.jpg"]
    assert not survey(cli, "--pitch", -90, "--height", 30)["left_out"]
    (row,) = read_rows("out/sightings.csv")
    assert (float(row["lat"]) - 10) * 110_600 == pytest.approx(150 * 30 / 554.7, abs=0.02) and row["lon"] == "20.0"


def test_what_a_photo_records_is_kept_beside_the_options(cli):
    tagged("d/a.jpg", **LOOKING_DOWN)
    survey(cli, "--pitch", -45, "--height", 30)
    assert [(row["pitch"], row["height"]) for row in read_rows("out/photos.csv")] == [("-90.0", "60.0")]


@pytest.mark.parametrize(
    ("options", "focal"),
    [
        ({"details": {0xA404: 2}}, 1109.4),
        ({"details": {0xA404: 2}, "make": "Autel Robotics"}, None),
        ({"size": (530, 500)}, None),
        ({"size": (600, 450), **CALIBRATED}, None),
        ({"size": (600, 400), **CALIBRATED}, 402.05),
    ],
)
def test_zoom_and_crops(options, focal):
    assert tagged(**options, **LOOKING_DOWN).recorded.get("focal_px") == pytest.approx(focal, abs=0.05)


@pytest.mark.parametrize("orientation", [1, 6])
@pytest.mark.parametrize("shrink", [1, 4])
def test_points_come_back_through_a_real_lens(shrink, orientation):
    dewarp = {"DewarpData": " 2018-09-07;" + ",".join(map(str, DEWARP)), "DewarpFlag": 0, **CALIBRATED, **LOOKING_DOWN}
    tags = tagged(size=(5472 // shrink, 3648 // shrink), orientation=orientation, **dewarp | {"GimbalYawDegree": 0})
    east_north = np.stack(np.meshgrid(np.linspace(-58, 58, 7), np.linspace(-38, 38, 5)), -1).reshape(-1, 2)
    matrix = np.array([[DEWARP[0], 0, 2736 + DEWARP[2]], [0, DEWARP[1], 1824 + DEWARP[3]], [0, 0, 1]])
    in_camera = np.column_stack([east_north * (1, -1), np.full(len(east_north), 60)])
    pixels = cv2.projectPoints(in_camera, np.zeros(3), np.zeros(3), matrix, np.array(DEWARP[4:]))[0][:, 0]
    pixels = (pixels if orientation == 1 else np.column_stack([3648 - pixels[:, 1], pixels[:, 0]])) / shrink
    pose = pose_or_problem(tags.recorded, 0, tags.lens)
    np.testing.assert_allclose(ground.on_water(pose, tags.size_wh, pixels)[0], east_north, atol=0.02)
    np.testing.assert_allclose(ground.pixels_of(pose, tags.size_wh, east_north), pixels, atol=0.01)
    assert tagged(size=(1368, 912), **dewarp | {"DewarpFlag": 1}).lens is None


def test_rtk_accuracy_narrows_the_error(cli):
    radii = []
    for rtk in ({}, {"RtkFlag": 50, "RtkStdLon": 0.012, "RtkStdLat": 0.04}):
        assert tagged("d/a.jpg", **LOOKING_DOWN | {"RelativeAltitude": 10}, **rtk).gps_error == (0.08 if rtk else None)
        survey(cli)
        radii += [float(row["error_m"]) for row in read_rows("out/sightings.csv")]
    assert radii[0] > 4.8 and radii[1] < 1


SKYDIO = """<d:CameraOrientationNED><d:Roll>0</d:Roll><d:Pitch>-60</d:Pitch><d:Yaw>90</d:Yaw></d:CameraOrientationNED>
<d:CameraPositionNED><d:Z>-146</d:Z></d:CameraPositionNED>
<d:CameraPositionFLU><rdf:Description d:Z="40"/></d:CameraPositionFLU>"""


@pytest.mark.parametrize(
    ("make", "tags"),
    [
        ("Autel Robotics", {"Yaw": 90, "Pitch": 30, "Roll": 0, "AboveGroundAltitude": 40}),
        ("Autel Robotics", {"GimbalYawDegree": 90, "GimbalPitchDegree": -60, "RelativeAltitude": 40}),
        (
            "Parrot",
            {
                "CameraYawDegree": 90,
                "CameraPitchDegree": -60,
                "CameraRollDegree": 0,
                "AboveGroundAltitude": "2621440/65536",
            },
        ),
        ("Skydio", {"elements": SKYDIO}),
        ("Hasselblad", {"GimbalYawDegree": 90, "GimbalPitchDegree": -60, "RelativeAltitude": 40}),
    ],
)
def test_each_maker_says_the_same_view_in_its_own_way(make, tags):
    pose = pose_or_problem(tagged(make=make, **tags).recorded, 0)
    # East, and 30 degrees from straight down. A pixel to the right is to the south.
    expected = [[40 / 3**0.5, 0], [40 / 3**0.5, -100 / 554.7 * 80 / 3**0.5]]
    np.testing.assert_allclose(
        ground.on_water(pose, (800, 600), np.array([[400, 300], [500, 300]]))[0], expected, atol=0.01
    )


def test_an_aircrafts_roll_tilts_a_camera_that_looks_down():
    pose = pose_or_problem(tagged(make="Autel", Yaw=0, Pitch=0, Roll=45, AboveGroundAltitude=40).recorded, 0)
    np.testing.assert_allclose(ground.on_water(pose, (800, 600), np.array([[400, 300]]))[0], [[-40, 0]], atol=1e-6)


def test_real_cameras_tags(real_data):
    found = {path.stem: read_tags(str(path)) for path in (real_data / "cameras").glob("*.jpg")}
    assert all((tags.recorded["lat"], tags.recorded["lon"]) == (10, 20) for tags in found.values())
    assert found["dji_mini_3_pro"].recorded["focal_px"] == pytest.approx(24 * 1.31 / 43.267 * 5040, rel=1e-4)
    assert found["dji_mini_3_pro"].recorded["pitch"] == 0 and found["dji_mini_3_pro"].is_fix_doubtful
    assert found["dji_phantom_4_rtk"].lens.radial[0] == -0.267098 and found["dji_mavic_pro"].recorded["height"] == 98.9
    assert found["skydio_x2"].recorded["height"] == pytest.approx(18.81, abs=0.01)
    assert not any("focal_px" in found[name].recorded for name in ("skydio_x2", "parrot_disco"))


def test_times_in_other_zones_are_put_in_order(cli):
    for name, time, zone in (("a", "23:50", "+02:00"), ("b", "21:55", "+00:00"), ("c", "23:58", "+02:00")):
        tagged(f"d/{name}.jpg", details={0x9003: f"2026:05:31 {time}:00", 0x9011: zone}, **LOOKING_DOWN)
    Path("poses.csv").write_text("image,time\nc.jpg,2026-05-31T22:01:00Z")
    assert [visit["date"] for visit in survey(cli, "--poses", "poses.csv")["visits"]] == ["2026-05-31"]
    assert [row["time"][8:] for row in read_rows("out/photos.csv")] == [
        "31 23:50:00+02:00",
        "31 23:55:00+02:00",
        "01 00:01:00+02:00",
    ]


def test_a_stray_fix_is_left_out(cli):
    for number, name in enumerate("abcd"):
        gps = {1: "N", 2: (10 + (name == "b"), 0, number / 10), 3: "E", 4: (20, 0, 0)}
        tagged(f"d/{name}.jpg", details={0x9003: f"2026:05:31 10:00:0{2 * number}"}, gps=gps, **LOOKING_DOWN)
    assert list(survey(cli)["left_out"]) == ["b.jpg"]
