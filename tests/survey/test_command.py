import json
from pathlib import Path

import numpy as np
import pytest
from lxml import etree
from PIL import Image
from pyproj import Geod

from mmfloat.geo.ground import on_water
from mmfloat.geo.pose import pose_or_problem
from mmfloat.survey.photo import read_photo
from tests.helpers import read_rows
from tests.media.test_video import clip

HOSTILE = "=<img src=x onerror=alert(1)></script>&"
XMP = """<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:d="http://www.dji.com/drone-dji/1.0/" d:GimbalYawDegree="+90.0" d:GimbalPitchDegree="-90">
{}</rdf:Description></rdf:RDF></x:xmpmeta>"""
BOXES = "image,class,score,x1,y1,x2,y2\n"


def drone_photo(
    path, gps=("S", (6, 30, 36), "W", (70, 15, 0)), height="<d:RelativeAltitude>+40</d:RelativeAltitude>", orientation=1
):
    exif = Image.Exif()
    exif[0x8769] = {0x9003: "2026:05:31 14:05:09", 0xA405: 24}
    exif[0x0112] = orientation
    if gps:
        exif[0x8825] = dict(enumerate(gps, 1))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (400, 300), "teal").save(path, exif=exif, xmp=XMP.format(height).encode())


def test_tags_are_read_from_exif_and_from_xmp_in_either_form():
    drone_photo("a.jpg")
    photo = read_photo("a.jpg", "a.jpg")
    expected = {
        "lat": -6.51,
        "lon": -70.25,
        "height": 40,
        "yaw": 90,
        "pitch": -90,
        "roll": 0,
        "focal_px": 24 / 43.267 * 500,
    }
    assert photo.recorded == pytest.approx(expected, rel=1e-4) and str(photo.time) == "2026-05-31 14:05:09"


@pytest.mark.parametrize(("orientation", "upright_xy"), [(6, (250, 300)), (3, (100, 250)), (8, (50, 100))])
def test_turning_a_photo_in_a_viewer_moves_no_object(orientation, upright_xy):
    drone_photo("a.jpg"), drone_photo("b.jpg", orientation=orientation)
    photos = [read_photo(name, name) for name in ("a.jpg", "b.jpg")]
    places = [
        on_water(pose_or_problem(photo.recorded, 0), photo.size_wh, np.array([xy]))[0]
        for photo, xy in zip(photos, ((300, 50), upright_xy), strict=True)
    ]
    np.testing.assert_allclose(*places)


def test_panoramas_and_cropped_photos_have_no_pinhole():
    drone_photo(
        "round.jpg",
        height='<p:ProjectionType xmlns:p="http://ns.google.com/photos/1.0/panorama/">equirectangular</p:ProjectionType>',
    )
    exif = Image.Exif()
    exif[0x8769] = {0xA405: 24, 0xA002: 4000, 0xA003: 3000}
    for name, size in (("cropped.jpg", (200, 300)), ("resized.jpg", (400, 300))):
        Image.new("RGB", size).save(name, exif=exif)
    names = ("round.jpg", "cropped.jpg", "resized.jpg")
    assert ["focal_px" in read_photo(name, name).recorded for name in names] == [False, False, True]


def test_another_flights_namesake_takes_no_detections(cli):
    drone_photo("day1/a.jpg")
    Path("found.csv").write_text(BOXES + "day1/a.jpg,can,0.9,1,1,9,9\nday2/a.jpg,can,0.9,100,100,109,109\n")
    summary = cli("survey", "day1", "--detections", "found.csv", "--json").json
    assert summary["objects"] == summary["unplaced_sightings"] == {"can": 1}


def test_no_position_is_invented_and_no_detection_lost(cli):
    drone_photo("d/good.jpg"), drone_photo("d/no_gps.jpg", gps=None), drone_photo("d/no_height.jpg", height="")
    drone_photo("d/zero.jpg", gps=("N", (0, 0, 0), "E", (0, 0, 0)))
    names = ("good", "no_gps", "no_height", "zero", "absent")
    Path("found.csv").write_text(BOXES + "".join(f"{name}.jpg,can,0.9,190,140,210,160\n" for name in names))
    summary = cli("survey", "d", "--detections", "found.csv", "--out", "out", "--json", "--water-level", -10).json
    rows = {row["image"]: row for row in read_rows("out/sightings.csv")}
    assert rows.pop("good.jpg")["lat"] == "-6.51"
    assert all(row["lat"] == row["object_id"] == "" and row["unplaced_because"] for row in rows.values())
    assert (summary["objects"], summary["unplaced_sightings"], len(summary["left_out"])) == ({"can": 1}, {"can": 4}, 4)
    (feature,) = json.loads(Path("out/objects.geojson").read_text())["features"]
    assert feature["geometry"]["coordinates"] == [-70.25, -6.51]
    assert feature["properties"]["size_m"] == pytest.approx(20 * 50 / 277.35, abs=0.01)
    assert etree.parse("out/waypoints.gpx").getroot()[0].attrib == {"lat": "-6.5100000", "lon": "-70.2500000"}


def test_photos_that_detection_never_reached_cover_no_area(cli):
    drone_photo("d/a.jpg")
    cli("detect", "d", "--out", "found")
    drone_photo("d/b.jpg")
    summary = cli("survey", "d", "--detections", "found/detections.csv", "--json", status=1).json
    assert summary["placed_photos"] == 1 and "not searched" in summary["left_out"]["b.jpg"]


@pytest.mark.parametrize(
    "text",
    [
        "image,lat,lon,height,yaw,pitch,fov,time\na.jpg,1.5,2.25,30,0,-90,90,2026-05-31 14:05:09\n",
        "\ufeffFlight 3\r\n\r\nFile;Latitude;Longitude;Height (m);Heading;Pitch;HFOV;Time\r\nA.JPG;1,5;2,25;30;0;-90;90;31.05.2026 14:05:09\r\n;;;;;;;\r\n",  # noqa: E501
        "Photo\tLAT\tLNG\theight\tyaw\tpitch\tfocal_px\ttime\nC:\\card\\a.jpg\t1.5\t2.25\t30\t0\t-90\t200\t5/31/2026 2:05:09 PM\n",  # noqa: E501
    ],
)
def test_poses_as_users_save_them(cli, text):
    drone_photo("d/a.jpg", gps=None)
    Path("poses.csv").write_bytes(text.encode()), Path("found.csv").write_text(BOXES)
    cli("survey", "d", "--detections", "found.csv", "--poses", "poses.csv", "--out", "out")
    (row,) = read_rows("out/photos.csv")
    assert [float(row[key]) for key in ("lat", "lon", "height", "yaw", "focal_px")] == [1.5, 2.25, 30, 0, 200]
    assert row["time"] == "2026-05-31 14:05:09"
    cli("survey", "d", "--detections", "found.csv", "--poses", "out/photos.csv", "--out", "again")
    assert read_rows("again/photos.csv")[0] == row


@pytest.mark.parametrize(
    ("option", "text", "words"),
    [
        ("--poses", "image,time\none/a.jpg,03/04/2026 10:00\n", "day or the month"),
        ("--poses", "image,lat,lon\none/a.jpg,120,5\n", "bad.csv:2: lat"),
        ("--poses", "image,lat\na.jpg,1\n", "could be one/a.jpg or two/a.jpg"),
        ("--poses", "image,lat\nz.jpg,1\n", "none of the photos"),
        ("--detections", BOXES + "one/a.jpg,can,high,1,1,5,5\n", "score must be a number"),
        ("--detections", BOXES + "one/a.jpg,can,0.5,1,1,900,5\n", "400x300"),
        ("--poses", "image,time\none/a.jpg,14:05:09\n", "not a time such as"),
        ("--poses", "image,yaw,Height (ft)\none/a.jpg,0,100\n", "height in doubt"),
        ("--poses", "image,width,height\none/a.jpg,400,300\n", "height in doubt"),
        ("--poses", "image,fov,focal_px\none/a.jpg,80,300\n", "only one of"),
        ("--detections", BOXES + "one/a.jpg,can,0.5,.1,.1,.2,.2\n", "in pixels"),
        ("--detections", BOXES + "one/a.jpg,can,0.5,1,1,5,5\nTotal,,0.5,1,1,5,5\n", "bad.csv:3"),
        ("--detections", "a,b\n1,2\n", "names its columns"),
    ],
)
def test_bad_tables_are_explained(cli, option, text, words):
    drone_photo("d/one/a.jpg"), drone_photo("d/two/a.jpg")
    Path("bad.csv").write_text(text)
    assert words in cli("survey", "d", option, "bad.csv", status=1).err


def test_real_tie_points_meet_and_the_wrong_heading_is_corrected(cli, real_data):
    ties = read_rows(real_data / "dji/tie_points.csv")
    points = [(tie[f"image_{side}"], int(tie[f"x_{side}"]), int(tie[f"y_{side}"])) for tie in ties for side in "ab"]
    Path("ties.csv").write_text(
        BOXES + "".join(f"{name},tie,1,{x - 5},{y - 5},{x + 5},{y + 5}\n" for name, x, y in points)
    )
    summary = cli("survey", real_data / "dji", "--detections", "ties.csv", "--out", "out", "--json").json
    rows = {(row["image"], float(row["x1"]) + 5, float(row["y1"]) + 5): row for row in read_rows("out/sightings.csv")}
    assert summary["listed_objects"] == 24 and summary["headings"] == {"verified": 3, "corrected": 1}
    for first, second in zip(points[::2], points[1::2], strict=True):
        a, b = rows[first], rows[second]
        metres = Geod(ellps="WGS84").inv(*(float(row[key]) for row in (a, b) for key in ("lon", "lat")))[2]
        assert a["object_id"] == b["object_id"] and metres < (2 if "0022" in first[0] else 5)
        assert (a["heading"] == "corrected") == ("0029" in first[0])


def test_boxes_from_resized_copies_land_where_they_belong(cli):
    drone_photo("d/a.jpg")
    Path("found").mkdir()
    Path("found/detections.csv").write_text(BOXES + "a.jpg,can,0.9,95,70,105,80\n")
    Path("found/images.csv").write_text("image,width,height,tiles,problem\na.jpg,200,150,1,\n")
    cli("survey", "d", "--detections", "found/detections.csv", "--out", "out")
    assert [(row["x1"], row["lat"], row["lon"]) for row in read_rows("out/sightings.csv")] == [
        ("190.0", "-6.51", "-70.25")
    ]
    Path("found/images.csv").write_text("image,width,height,tiles,problem\na.jpg,200,200,1,\n")
    assert "searched at 200x200" in cli("survey", "d", "--detections", "found/detections.csv", status=1).err


def test_a_video_is_refused_or_named_and_the_model_reaches_the_report(cli):
    drone_photo("d/a.jpg"), clip("d/v.mp4", frames=2)
    assert "is video" in cli("survey", "d/v.mp4", status=1).err
    cli("detect", "d", "--out", "found", "--score-threshold", 0.02)
    summary = cli("survey", "d", "--detections", "found/detections.csv", "--out", "out", "--json", status=1).json
    assert list(summary["left_out"]) == ["v.mp4"] and "not searched" in summary["left_out"]["v.mp4"]
    page = Path("out/report.html").read_text()
    assert "mmfloat_n.safetensors, at scores above 0.02" in page and "The shipped model" in page
