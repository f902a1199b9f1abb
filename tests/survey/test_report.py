"""The report in a browser: on a phone, on a laptop, without scripts and on paper."""

import base64
import io
import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from benchmarks.flights import Flight, write_tables
from mmfloat.cli import main
from tests.browsing import HOSTILE, LAPTOP, PHONE, open_page
from tests.helpers import read_rows


def picture_at(url):
    return np.array(Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGB"))


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Of a flight over the antimeridian. The red of each photo is 20 times its number, and one is broken."""
    folder = tmp_path_factory.mktemp("survey")
    photos, _ = Flight(
        lines=2, photos_per_line=4, size_wh=(800, 450), objects_per_photo=40, lat_lon=(5, 179.9999)
    ).fly()
    (folder / "d").mkdir()
    for number, photo in enumerate(photos):
        object.__setattr__(photo, "name", f"<b>{photo.name}")
        Image.new("RGB", photo.size_wh, (20 * number, 128, 128)).save(folder / "d" / photo.name)
    (folder / "d" / "broken.jpg").write_bytes(os.urandom(500))
    assert (
        main(["survey", str(folder / "d"), *write_tables(photos, folder, [HOSTILE, "b", "c"]), "--out", str(folder)])
        == 1
    )
    return folder / "report.html"


def test_the_headline_names_what_was_left_out_and_names_stay_text(browser, report):
    page, events = open_page(browser, report, **PHONE)
    assert f"'{HOSTILE}" in {row["class"] for row in read_rows(report.with_name("sightings.csv"))}
    assert page.inner_text("#object-count") == f"{float(read_rows(report.with_name('counts.csv'))[0]['objects']):.0f}"
    assert "broken.jpg" in page.inner_text(".figures") and str(report.parent) not in report.read_text()
    assert HOSTILE in page.inner_text("#classes") and "8 unverified" in page.inner_text("#headings")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth && map.getZoom() > 16") and not events


def test_the_flights_own_photos_lie_under_the_map(browser, report):
    imagery = picture_at(open_page(browser, report)[0].get_attribute("#imagery", "href"))
    height, width = imagery.shape[:2]
    # The first line runs north along the west side, and the second comes back.
    corners = [
        imagery[int(y * height), int(x * width), 0] / 20
        for x, y in ((0.15, 0.85), (0.15, 0.15), (0.85, 0.15), (0.85, 0.85))
    ]
    assert np.round(corners).tolist() == [0, 3, 4, 7]


def test_a_tap_opens_the_nearest_object_with_its_own_photos_picture(browser, report):
    page, events = open_page(browser, report, **PHONE)
    page.locator("#map").scroll_into_view_if_needed()
    for index in range(0, 60, 5):
        page.evaluate("showAll()")
        page.locator(".popup").wait_for(state="detached")  # it fades
        point = page.evaluate("index => map.latLngToContainerPoint(objects[index].at)", index)
        page.tap("#map", position={"x": point["x"], "y": point["y"]})
        popup = page.locator(".popup").last
        assert popup.inner_text().startswith(f"{page.evaluate('index => objects[index].id', index)}: ")
        crop = picture_at(popup.locator("img").get_attribute("src"))
        assert f"<b>{round(np.median(crop[..., 0]) / 20):05}.jpg" in popup.inner_text()
        assert crop.shape[0] > 150 and (crop[..., 2] < 70).any()  # its yellow box
        page.wait_for_timeout(320)  # or two taps would be a double one
    assert not events


def test_the_map_lets_the_page_scroll_and_has_a_way_back(browser, report):
    page, _ = open_page(browser, report, **LAPTOP)
    zoom = page.evaluate("map.getZoom()")
    page.hover("#map"), page.mouse.wheel(0, 200), page.wait_for_function("() => scrollY > 100")
    assert page.evaluate("map.getZoom()") == zoom
    (
        page.click("[data-spot='0']"),
        page.evaluate("map.setZoom(23, {animate: false}) && 0"),
        page.click("text=Whole survey"),
    )
    assert page.evaluate("map.getZoom()") == zoom

    phone, _ = open_page(browser, report, **PHONE)
    phone.locator("#map").scroll_into_view_if_needed()
    area, before = phone.locator("#map").bounding_box(), phone.evaluate("[scrollY, map.getCenter().lat]")
    finger, x, y = phone.context.new_cdp_session(phone), 200, area["y"] + area["height"] / 2
    for step, kind in enumerate(["touchStart", *["touchMove"] * 8]):
        finger.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": x, "y": y - 20 * step}]})
    finger.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    phone.wait_for_function("start => scrollY > start + 50", arg=before[0])
    assert phone.evaluate("map.getCenter().lat") == before[1]


@pytest.mark.parametrize("scripts", [True, False])
def test_objects_and_hot_spots_by_keyboard_and_without_scripts(browser, report, scripts):
    page, _ = open_page(browser, report, java_script_enabled=scripts)
    assert page.is_visible("#still-map") != scripts and page.get_attribute("#hot-spots a", "href").startswith(
        ("geo:5.0", "geo:4.9")
    )
    page.focus("summary:has-text('Objects')"), page.keyboard.press("Enter"), page.keyboard.press("Tab")
    assert page.get_attribute(":focus", "href").startswith("geo:") and page.is_visible("#objects img >> nth=0")
    if scripts:
        page.keyboard.press("Tab"), page.keyboard.press("Enter")
        assert page.text_content(".popup b") == page.text_content("#objects b >> nth=0")


def test_paper_has_the_whole_map_its_colours_and_the_closed_lists(browser, report):
    page, _ = open_page(browser, report, viewport={"width": 700, "height": 1000})
    page.emulate_media(media="print")
    area = page.locator("#still-map").bounding_box()
    assert not page.is_visible("#map") and area["x"] + area["width"] <= 700 and 200 < area["height"] < 600
    assert page.evaluate("getComputedStyle(document.querySelector('#classes i')).printColorAdjust") == "exact"
    assert page.pdf().count(b"/DCTDecode") >= page.locator("#objects img").count() / 2 > 20


def test_bridge_cameras_stay_apart_on_a_true_time_axis(cli, browser):
    Path("d").mkdir()
    times = [(day, hour) for day in (4, 5, 9) for hour in (8, 9, 10)]
    names = {
        (camera, *time): f"cam{camera} 2018-05-{time[0]:02} {time[1]:02}-00-00.jpg"
        for camera in (1, 2)
        for time in times
    }
    for name in names.values():
        Image.new("RGB", (64, 64)).save(f"d/{name}")
    Path("found.csv").write_text(
        "image,x1,y1,x2,y2\n" + "".join(f"{names[1, day, 9]},1,1,9,9\n" * 3 for day in (4, 5, 9))
    )
    assert cli("survey", "d", "--detections", "found.csv", "--out", "out", "--json").json["left_out"] == {}
    page, events = open_page(browser, "out/report.html", **PHONE)
    assert page.locator(".camera h2").all_inner_texts() == ["cam1", "cam2"] and "left out" not in page.inner_text(
        "body"
    )
    over_time, by_hour = (page.locator(".chart").nth(number).locator(".bar") for number in (0, 1))
    assert [int(float(bar.get_attribute("x"))) for bar in over_time.all()] == [0, 1, 2, 24, 25, 26, 120, 121, 122]
    assert [float(bar.get_attribute("height")) for bar in by_hour.all()] == [1, 98, 1]
    assert not events and not page.query_selector("#map")
