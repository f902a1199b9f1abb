"""A review through its web application, without a browser."""

import io
import json
import os
import shutil
import signal
import socket
from dataclasses import replace
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import pytest
from PIL import Image

from benchmarks.flights import Flight, write_tables
from mmfloat.datasets.formats.reading import read_data
from mmfloat.errors import UserError
from mmfloat.media.sources import find_sources
from mmfloat.review.journal import Journal
from tests.browsing import HOSTILE
from tests.helpers import ROOT, read_rows
from tests.review.reviewing import MISSED, ROCK, SEEN, detect_results, opened, served
from tests.survey.test_maps import geotiff
from tests.transport.filming import FIVE, LINE, drifter, filmed
from tests.transport.test_command import stills


def ids(web, kind="unchecked"):
    return [find["id"] for find in web.ask(f"finds/{kind}?count=200")["finds"]]


def mark_sample(web, boxes_of, count=None):
    state = web.ask("sample", draw=True)["state"]
    for number in range(count or state["drawn"]):
        state = web.mark("sample", number, boxes_of)["state"]
    return state


def test_tables_follow_the_decisions_and_the_raw_results_stay():
    web = opened(detect_results())
    raw = {path: path.read_bytes() for path in Path().glob("[fp]*/*.*")}
    assert ids(web) == [1, 3, 5, 7, 6, 4, 2, 0]
    web.ask("verdicts", finds=[1, 3, 5], accept=False)
    web.ask("verdicts", finds=[0], accept=True, name=HOSTILE)
    web.ask("undo", id=web.ask("verdicts", finds=[0, 2], accept=False)["id"])
    web = opened("found")
    assert (ids(web, "rejected"), ids(web, "accepted")) == ([1, 3, 5], [0])
    page, rows = web.client.get("/report").text, read_rows("found/checked/detections.csv")
    assert [row["class"] for row in rows] == ["'" + HOSTILE] + ["litter"] * 4
    assert '<b id="checked">4</b> of its 8' in page and HOSTILE not in page
    assert raw == {path: path.read_bytes() for path in raw}


def test_decisions_carry_over_to_another_models_boxes():
    web = opened(detect_results())
    web.ask("verdicts", finds=[1], accept=False)
    web.ask("verdicts", finds=[2], accept=True, name="bottle")
    web = opened(detect_results(shift=3))
    assert (ids(web, "rejected"), ids(web, "accepted")) == ([1], [2])
    web = opened(detect_results(shift=30))
    web.review.publish()
    kept = [row for row in read_rows("found/checked/detections.csv") if row["class"] == "bottle"]
    assert len(ids(web)) == 8 and [(row["image"], row["x1"]) for row in kept] == [("1.png", "40.0")]


def test_the_sample_finds_what_was_missed_and_outlives_its_model():
    web = opened(detect_results(30))
    state = mark_sample(web, lambda _: [SEEN, MISSED, [100, 200, 120, 220]], 12)
    assert state["raw"] == 60 and state["corrected"][1] <= 90 <= state["corrected"][2]
    assert opened(detect_results(30, shift=70)).ask("state")["corrected"] == state["corrected"]
    web = opened(detect_results(30))
    web.mark("sample", 13, lambda _: [])
    assert web.ask("state")["marked"] == 12
    assert mark_sample(web, lambda _: [SEEN, MISSED, [100, 200, 120, 220]])["corrected"] == pytest.approx([90] * 3)
    assert '<b id="corrected">90</b>' in web.client.get("/report").text
    assert len(read_rows("found/checked/detections.csv")) == 90
    assert opened(detect_results(29)).ask("state")["corrected"] is None


def test_only_finished_pictures_are_in_the_data_set_and_each_stays_in_its_split():
    web = opened(detect_results(8))
    web.ask("verdicts", finds=ids(web)[:8], accept=False)
    assert [mark["box"] for mark in web.ask("label/0")["marks"]] == [SEEN]
    mark_sample(web, lambda _: [SEEN], 2)
    done = [web.mark("label", number, lambda _: [SEEN, MISSED], finished=number < 6)["id"] for number in range(8)]
    data = read_data("found/reviewed")
    assert {name: len(images) for name, images in data.splits.items()} == {"train": 4, "val": 2} and not data.errors
    assert all(image.boxes.tolist() == [SEEN, MISSED] for image in data.images)
    for number in (0, 1, 5):
        web.ask("undo", id=done[number])
    assert len(read_data("found/reviewed").images) == len(list(Path("found/reviewed").rglob("*.png"))) == 3
    web.mark("label", 0, lambda _: [])
    assert list(read_data("found/reviewed").splits) == ["train"]


def test_a_stale_tab_cannot_overwrite_anothers_marks():
    web = opened(detect_results())
    web.mark("label", 0, lambda _: [MISSED])
    assert "another tab" in web.ask("label/0", 409, marks=[], finished=True, after=None)["error"]
    web.ask("verdicts?edition=old", 409, finds=[0], accept=False)
    assert [mark["box"] for mark in web.ask("label/0")["marks"]] == [MISSED] and not ids(web, "rejected")


@pytest.mark.parametrize(
    "mark",
    [
        None,
        {"box": SEEN, "class": " "},
        *({"box": x, "class": "a"} for x in ([1, 2, 3], [9, 2, 3, 4], [1, 2, "nan", 4])),
    ],
)
def test_malformed_marks_are_refused(mark):
    web = opened(detect_results())
    web.ask("label/0", 400, marks=[mark])
    assert not web.review.journal.entries


def test_only_its_own_page_is_answered_and_only_named_pictures_are_served():
    client = opened(detect_results()).client
    assert client.get("/crops/0.jpg").mimetype == "image/jpeg"
    assert client.get("/api/state", headers={"Host": "river.example"}).status_code == 400
    for headers in ({"Origin": "http://river.example"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        assert client.get("/crops/0.jpg", headers=headers).status_code == 403
        assert client.post("/api/verdicts", json={"finds": [0]}, headers=headers).status_code == 403
    assert client.post("/api/verdicts", data='{"finds": [0]}').status_code == 415
    assert {client.get(x).status_code for x in ("/crops/8.jpg", "/page/../app.py", "/photos/0.png")} == {404}
    Path("found/images.csv").write_text(Path("found/images.csv").read_text().replace("0.png", "../private.png"))
    with pytest.raises(UserError, match="outside"):
        opened("found")


def test_a_line_that_a_kill_cut_off_is_dropped_and_other_damage_is_named():
    path = Path("decisions.jsonl")
    Journal(path).add("undo", of=7)
    whole = path.read_bytes()
    for content in (whole + whole[:20], whole[:-1], whole.replace(b"\n", b"\r\n") + b"\n"):
        path.write_bytes(content)
        Journal(path).add("undo", of=8)
        assert [(entry["id"], entry["of"]) for entry in Journal(path).entries] == [(1, 7), (2, 8)]
    path.write_bytes(b"{" + whole + whole)
    with pytest.raises(UserError, match="jsonl:1"):
        Journal(path)


def test_decisions_of_format_1_open():
    detect_results(30)
    shutil.copytree(ROOT / "tests" / "fixtures" / "review_1", "found/review")
    Path("found/review/.mmfloat_results").touch()
    state = opened("found").ask("state")
    assert (state["rejected"], state["marked"], state["classes"]) == (1, 4, ["litter", "bottle"])
    assert state["corrected"][0] == pytest.approx(99.33, abs=0.01) and len(read_data("found/reviewed").images) == 2


def test_a_decision_survives_a_kill_and_troubles_are_named(cli):
    with served(detect_results()) as (address, process):
        assert address.startswith("http://127.0.0.1:")
        urlopen(Request(f"{address}api/verdicts", b'{"finds": [1]}', {"Content-Type": "application/json"})).close()
        assert "Another mmfloat command" in cli("review", "found", status=1).err
    Path("photos").rename("moved")
    assert "--photos" in cli("review", "found", status=1).err
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "taken" in cli("review", "found", "--port", taken.getsockname()[1], status=1).err
    with served("found", "--photos", "moved") as (address, process):
        assert json.load(urlopen(f"{address}api/state"))["rejected"] == 1
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 0 and len(read_rows("found/checked/detections.csv")) == 7


def test_a_read_only_folder_and_a_users_own_are_refused(cli, monkeypatch):
    Path(detect_results(), "reviewed").mkdir()
    Path("found/reviewed/mine.txt").touch()
    assert "did not write it" in cli("review", "found", status=1).err
    monkeypatch.setattr(Path, "mkdir", lambda *_, **__: os.mkdir("/proc/none"))
    assert "cannot be saved" in cli("review", "photos", status=1).err


def test_a_plain_folder_is_searched_and_its_labels_are_never_taken_for_photos(scenes):
    shutil.copytree(scenes / "val", "photos")
    web = opened("photos")
    web.mark("label", 0, lambda _: [[1, 2, 30, 40]])
    web.review.publish()
    assert len(read_data("photos/reviewed").images) == 1 and len(find_sources(["photos"])) == 5
    Path("photos").rename("moved")
    assert opened("moved").ask("label/0")["finished"]


def test_a_frame_of_a_video_is_the_one_that_was_searched(cli):
    filmed(FIVE, seconds=4)
    cli("detect", "clip.mp4", "--out", "found", "--every", 7)
    web = opened("found")
    for number in range(3):
        now = int(web.ask(f"label/{number}")["name"].partition("#")[2]) / 5
        pixels = np.array(Image.open(io.BytesIO(web.client.get(f"/pictures/label/{number}.jpg").data)))
        assert np.flatnonzero(pixels[40, :, 0] > 150).mean() == pytest.approx(FIVE[0](now)[0], abs=1)


def test_a_counts_crossings_are_checked_and_its_rate_corrected(cli):
    cli(*filmed([*FIVE, drifter(17, 330)]), *LINE, "--line-metres", 9)
    web = opened("out")
    assert Image.open(io.BytesIO(web.client.get("/crops/0.jpg").data)).size == (128, 128)
    web.ask("verdicts", finds=[5], accept=False)
    assert len(read_rows(web.review.publish() / "crossings.csv")) == 5
    missed = [
        {"box": [7.25, 0.47, 8.75, 0.53], "class": "bag"},
        {"box": [10, 0.1, 12, 0.2], "class": "bag", "upstream": True},
    ]
    state = mark_sample(web, lambda place: [*place["marks"], *missed, missed[0] | {"box": [0, 0, 2, 0.1]}])
    assert (state["places"], state["raw"], state["corrected"]) == (4, 6, [6, 6, 6])
    assert '<b id="corrected-rate">1,080</b>' in web.client.get("/report").text
    added = [row for row in read_rows("out/checked/crossings.csv") if row["class"] == "bag"]
    assert [(row["seconds"], row["y"], row["direction"]) for row in added[1:]] == [
        ("8.000", "180.000", "downstream"),
        ("11.000", "54.000", "upstream"),
    ]
    place = web.ask("label/0")
    now = int(place["name"].partition("#")[2]) / 5
    assert [mark["box"][0] + 10 for mark in place["marks"]] == pytest.approx(
        [x for each in FIVE if 0 < (x := each(now)[0]) < 640]
    )
    assert "--downstream right" in " ".join(web.review.results.command_again())


def test_a_count_by_density_weighs_marks_as_its_sightings(cli):
    rng = np.random.default_rng(0)
    cli(*stills([lambda now: tuple(rng.uniform(30, 300, 2))], [0, 600, 1200]), "--speed", 0.5, "--line-metres", 9)
    web = opened("out")
    state = mark_sample(web, lambda place: [*place["marks"], ROCK])
    assert state["raw"] == 3 * 300 / 16 and state["corrected"][0] == pytest.approx(2 * state["raw"])
    assert len(read_rows(web.review.publish() / "crossings.csv")) == 6


def flight_results(cli, *options):
    flight = Flight(3, 4, 6, size_wh=(800, 450), gps_error=0.3, current=(0, 0), recall=1, classes=1)
    photos = flight.fly()[0]
    Path("photos").mkdir()
    for photo in photos:
        Image.new("RGB", photo.size_wh, "teal").save(f"photos/{photo.name}")
    whole = cli("survey", "photos", *write_tables(photos, Path()), "--out", "whole", "--json", *options).json
    halved = [replace(photo, detections=photo.detections[::2]) for photo in photos]
    cli("survey", "photos", *write_tables(halved, Path()), "--out", "out", *options)
    return {photo.name: photo.detections.boxes.tolist() for photo in photos}, whole


def test_rejecting_a_surveys_object_takes_all_its_sightings_off_the_map(cli):
    flight_results(cli, "--water-level", -1)
    web, objects = opened("out"), json.loads(Path("out/objects.geojson").read_text())["features"]
    assert len(ids(web)) == len(objects)
    web.ask("verdicts", finds=ids(web)[-3:], accept=False)
    assert f'<b id="checked">3</b> of its {len(objects)}' in web.client.get("/report").text
    best = sorted((each["properties"] for each in objects), key=lambda each: each["score"])[-3:]
    assert len(read_rows("out/sightings.csv")) - len(read_rows("out/checked/sightings.csv")) == sum(
        x["sightings"] for x in best
    )
    assert len(json.loads(Path("out/checked/objects.geojson").read_text())["features"]) <= len(objects) - 3
    assert "--water-level -1" in " ".join(web.review.results.command_again())


def test_a_surveys_corrected_count_is_that_of_a_perfect_detector(cli):
    truth, whole = flight_results(cli)
    web = opened("out")
    state = mark_sample(web, lambda place: truth[place["name"]])
    assert state["raw"] < 0.7 * whole["total"] and state["corrected"][0] == pytest.approx(whole["total"], rel=0.02)
    assert (
        f'<b id="corrected-rate">{state["corrected"][0] / whole["hectares"]:.0f}</b>' in web.client.get("/report").text
    )


@pytest.mark.parametrize("command", ["detect", "survey"])
def test_a_map_is_sampled_where_it_has_data_and_labelled_in_parts(cli, command):
    pixels, valid = np.full((1000, 4000, 3), 90, np.uint8), np.arange(4000)[None].repeat(1000, 0) < 900
    geotiff(pixels=pixels, valid=valid)
    cli(command, "map.tif", "--out", "out")
    web = opened("out")
    state = mark_sample(web, lambda _: [MISSED])
    assert (state["places"], state["pictures"], state["corrected"][0]) == (4, 3, 1)
    left = web.ask("label/0")["area"][0]
    web.mark("label", 0, lambda _: [[left + 5, 5, left + 25, 25]])
    (image,) = read_data("out/reviewed").images
    assert (image.height, image.boxes.tolist()) == (1000, [[5, 5, 25, 25]])


def test_a_bare_table_is_reviewed_with_the_photos_that_it_names():
    detect_results()
    Path("found/images.csv").unlink(), Path("found/sources.json").unlink()
    with pytest.raises(UserError, match="--photos"):
        opened("found")
    assert opened("found", "photos").ask("state")["finds"] == 8
    Path("other").mkdir(), Path("photos/0.png").rename("other/x.png")
    with pytest.raises(UserError, match="names none"):
        opened("found", "other")


def test_on_another_line_verdicts_follow_their_objects_and_marked_stretches_lapse(cli):
    arguments = *filmed(FIVE), "--overwrite"
    cli(*arguments, *LINE)
    web = opened("out")
    web.ask("verdicts", finds=[0], accept=False)
    web.ask("verdicts", finds=[1, 2, 3, 4], accept=True)
    assert mark_sample(web, lambda place: place["marks"])["corrected"][0] == 4 and web.ask("state")["pictures"] >= 4
    cli(*arguments, *LINE, "--line-metres", 6)
    assert opened("out").ask("state")["corrected"][0] == 4
    cli(*arguments, "--line", 150, 200, 150, 0)
    web = opened("out")
    assert (ids(web, "rejected"), ids(web, "accepted"), web.ask("state")["corrected"]) == ([0], [1, 2], None)
    assert len(read_rows(web.review.publish() / "crossings.csv")) == 2
    assert mark_sample(web, lambda place: place["marks"])["corrected"][0] == 2
    Path("out/count.json").unlink()
    assert "--resume" in cli("review", "out", status=1).err


def test_accepting_the_rest_does_not_undo_another_tabs_rejections():
    web = opened(detect_results())
    web.ask("verdicts", finds=[1], accept=False)
    web.ask("verdicts", 409, finds=[1, 3], accept=True, shown_as="unchecked")
    assert (ids(web, "rejected"), ids(web, "accepted")) == ([1], [])
