"""`mmfloat count` on footage whose every crossing is known."""

import math
import os
import signal
from datetime import datetime, timedelta
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

from benchmarks import clips
from mmfloat.datasets.formats.reading import read_data
from mmfloat.datasets.scenes import write_clip as generated_clip
from mmfloat.media.video import read_video
from mmfloat.transport import run, run_count
from tests.browsing import HOSTILE, LAPTOP, PHONE, open_page
from tests.helpers import read_rows
from tests.transport.filming import FIVE, LINE, SIZE, drifter, filmed, write_clip, write_table


def test_each_crossing_has_its_time_place_size_picture_and_track(cli):
    summary = cli(*filmed(FIVE), *LINE, "--line-metres", 9, "--video", "--json").json
    assert (summary["objects"], summary["total"], summary["seconds"]) == ({"litter": 5}, 5, 20)
    assert (summary["per_hour"], summary["per_hour_per_metre"]) == pytest.approx((900, 100))
    assert not summary["notes"]
    rows = read_rows("out/crossings.csv")
    for name, wanted in {
        "seconds": [3, 6.1, 9.2, 12.3, 15.4],
        "place_m": [1, 2.625, 4.25, 5.875, 7.5],
        "size_m": [0.5] * 5,
        "speed_m_s": [2] * 5,
    }.items():
        assert [float(row[name]) for row in rows] == pytest.approx(wanted, abs=0.01), name
    for row in rows:
        middle = np.array(Image.open(f"out/objects/{row['id']}.jpg"))
        assert ((middle[..., 0] > 200) & (middle[..., 1] < 60)).sum() > 50
    tracks = np.loadtxt("out/tracks/clip.mp4.txt", delimiter=",")
    assert tracks[0].tolist() == [1, int(rows[0]["id"]), 71, 33, 20, 16, 0.8, -1, -1, -1]
    assert len(tracks) == len(read_rows("found.csv"))
    drawn = list(read_video("", "out/videos/clip.mp4.mp4", 1))
    assert len(drawn) == 100 and drawn[50].pixels[300, 320, 0] > 180


def test_what_dives_counts_once_and_rocks_eddies_and_masked_banks_not_at_all(cli):
    diver, rock, stamp = (
        drifter(10, 200, hidden=(9.2, 10.9)),
        lambda now: (320 + 3 * math.sin(now * 9), 135),
        lambda _: (30, 9),
    )

    def eddy(now):
        return 320 + 35 * math.cos(now * math.pi / 2.5), 265 + 25 * math.sin(now * math.pi / 2.5)

    arguments = filmed([*FIVE, diver, rock, stamp, eddy, drifter(8, 345)])
    summary = cli(*arguments, *LINE, "--region", "0,0", "640,330", "--json").json
    assert (summary["downstream"], summary["upstream"]) == (6, 0)


def test_downstream_is_the_way_that_most_go_unless_it_is_given(cli):
    early = [drifter(3 + 2 * number, 30 + 50 * number, -80) for number in range(6)]
    late = [drifter(40 + 2 * number, 20 + 35 * number) for number in range(9)]
    arguments = filmed(early + late, seconds=62)
    summary = cli(*arguments, "--json").json
    assert (summary["total"], summary["downstream"], summary["upstream"]) == (3, 9, 6)
    assert [row["direction"] for row in read_rows("out/crossings.csv")] == ["upstream"] * 6 + ["downstream"] * 9
    assert cli(*arguments, "--downstream", "left", "--overwrite", "--json").json["total"] == -3


def test_rates_use_the_time_observed_in_dated_clips_with_pauses(cli):
    paused = np.concatenate([np.arange(0, 20, 0.2), np.arange(100, 110, 0.2)])
    frames = write_clip("clips/b_20260501_120000.mp4", FIVE, paused)
    frames |= write_clip("clips/a_20260501_130000.mp4", FIVE, np.arange(0, 20, 0.2))
    Path("clips/c_20260501_140000.mp4").write_bytes(b"broken")
    table = write_table("found.csv", FIVE, frames)
    summary = cli("count", "clips", "--detections", table, "--out", "out", "--json", status=1).json
    assert (summary["total"], summary["seconds"], list(summary["left_out"])) == (10, 50, ["c_20260501_140000.mp4"])
    times = [row["time"] for row in read_rows("out/crossings.csv")]
    assert (times[0], times[5]) == ("2026-05-01T12:00:03.000", "2026-05-01T13:00:03.000")


def test_a_damaged_stretch_is_left_out_and_named(cli):
    arguments = filmed(FIVE, seconds=100, rate=10)
    with av.open("clip.mp4") as container:
        packet = [(x.pos, x.size) for x in container.demux() if x.size][300]
    with open("clip.mp4", "r+b") as file:
        file.seek(packet[0])
        file.write(b"\xff" * packet[1])
    summary = cli(*arguments, *LINE, "--json", status=1).json
    assert summary["seconds"] == pytest.approx(80, abs=0.3) and "30.0 s to 50.0 s" in summary["left_out"]["clip.mp4"]


def test_a_table_may_skip_frames_be_shuffled_and_come_from_a_spreadsheet(cli):
    frames = write_clip("clip.mp4", [], np.arange(0, 20, 0.04))
    write_table("found.csv", FIVE, dict(list(frames.items())[::25]))
    head, *rows = Path("found.csv").read_text().replace("clip.mp4", "CLIP.MP4").splitlines()
    rows = [row.replace(",", ";").replace(".", ",").replace(",MP4", ".MP4") for row in rows]
    Path("found.csv").write_text("\n".join(["May", head.upper().replace(",", ";"), "", *rows[::2], *rows[1::2]]))
    summary = cli("count", "clip.mp4", "--detections", "found.csv", *LINE, "--json").json
    assert (summary["total"], summary["seconds"], summary["frames_searched"]) == (5, 20, 20)


def test_frames_that_were_never_searched_are_not_observed(cli):
    arguments = filmed(FIVE, seconds=40)
    rows = "".join(f"clip.mp4#{number},640,360,{number / 5},1,0,\n" for number in range(100))
    Path("images.csv").write_text("image,width,height,seconds,tiles,detections,problem\n" + rows)
    summary = cli(*arguments, "--json", status=1).json
    assert (summary["total"], summary["seconds"]) == (5, 20) and "not searched" in summary["left_out"]["clip.mp4"]
    assert cli("count", "--detections", "found.csv", "--json").json["per_hour"] == pytest.approx(900)


def stills(objects, times):
    Path("stills").mkdir()
    names = [f"{datetime(2026, 5, 1) + timedelta(seconds=now):%Y%m%d_%H%M%S}_{n:03}.png" for n, now in enumerate(times)]
    for name in names:
        Image.new("L", SIZE).save(f"stills/{name}")
    table = write_table("found.csv", objects, dict(zip(names, times, strict=True)))
    return "count", "stills", "--detections", table, *LINE, "--out", "out", "--json"


@pytest.mark.parametrize(("interval", "speed"), [(0.5, 80), (1, 80), (5, 10)])
def test_stills_that_are_near_enough_are_tracked(cli, interval, speed):
    objects = [drifter(240 / speed * (1 + 1.1 * number), 40 + 55 * number, speed) for number in range(6)]
    summary = cli(*stills(objects, np.arange(0, 2000 / speed, interval).tolist())).json
    assert (summary["total"], summary["method"], summary["seconds"]) == (6, "tracking", 2000 / speed)


@pytest.mark.parametrize("interval", [10, 600])
def test_stills_that_are_far_apart_give_density_times_speed(cli, interval):
    rng = np.random.default_rng(0)
    objects = [lambda now: tuple(rng.uniform(0.05, 0.95, 2) * SIZE)] * 2 + [lambda now: (5, 5)]
    arguments = stills(objects, [interval * number for number in range(30)])
    assert "give --speed" in cli(*arguments, status=1).err
    summary = cli(*arguments, "--speed", 0.5, "--line-metres", 9).json
    # Two objects in 16 m of river, at 1,800 m an hour. The third is a rock.
    assert summary["method"] == "density" and summary["per_hour"] == pytest.approx(225)
    assert "density" in summary["notes"][0] and summary["per_hour_interval"][0] < 180


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--line", 900, 0, 900, 360), "outside the frame"),
        (("--line", 0, 180, 640, 190), "along the flow"),
        (("--line", 0.5, 0, 0.5, 1), "no length"),
        (("--line-metres", -1), "above 0"),
        (("--region", 0, 0, 100), "two opposite corners"),
        ((*LINE, "--region", 0, 0, 100, 100), "outside the region"),
        ((*LINE, "--downstream", "up"), "along the line"),
        (("--control-points", "found.csv"), "x, y, east, north"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_nothing_in_the_way(cli, options, words):
    arguments = filmed(FIVE)
    assert words in cli(*arguments, *options, status=1).err
    cli(*arguments)
    before = Path("out/crossings.csv").read_bytes()
    assert "--overwrite" in cli(*arguments, status=1).err
    cli(*arguments, *options, "--overwrite", status=1)
    assert Path("out/crossings.csv").read_bytes() == before


def test_an_interruption_keeps_the_crossings_so_far_with_their_report(cli, monkeypatch):
    arguments, watch = filmed([*FIVE, drifter(50, 99)], seconds=60), run.watch

    def interrupted(*given):
        for event in watch(*given):
            if getattr(event, "name", "") == "clip.mp4#120":
                os.kill(os.getpid(), signal.SIGINT)
            yield event

    monkeypatch.setattr(run, "watch", interrupted)
    assert "crossings so far" in cli(*arguments, status=130).err
    page = Path("out/report.html").read_text()
    assert len(read_rows("out/crossings.csv")) == 5 and "interrupted" in page and ">24 s<" in page


def test_the_detectors_own_table_gives_the_same_count_again(cli):
    passing = generated_clip(Path("clip.mp4"), seconds=12)
    first = cli("count", "clip.mp4", "--out", "out", "--json").json
    assert passing / 2 < first["total"] <= passing and first["frames_searched"] == 60 and not first["camera_moved_at"]
    crossings = read_rows("out/crossings.csv")
    again = cli("count", "clip.mp4", "--detections", "out/detections.csv", "--out", "out", "--overwrite", "--json").json
    assert (again["total"], again["seconds"]) == (first["total"], 12) and len(read_rows("out/crossings.csv")) == len(
        crossings
    )


def test_real_clips_without_litter_count_none_and_scrolled_frames_their_labels(real_data):
    for name in ("pisco", "geul"):
        summary = run_count(real_data / "video" / f"{name}.mp4", name).summary()
        assert summary["total"] == 0 and not summary["camera_moved_at"]
    frames = read_data(real_data / "jakarta").splits["val"][2::8]
    truth = clips.scrolled(Path("up.mp4"), frames, (1280, 720), 16, 1)
    summary = run_count("up.mp4", "up").summary()
    assert summary["total"] == pytest.approx(truth, rel=0.2) and summary["camera_moved_at"]


@pytest.mark.parametrize("screen", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_the_report_shows_the_rate_the_line_the_gaps_and_each_object_offline(cli, browser, screen):
    frames = write_clip("clip.mp4", FIVE, np.concatenate([np.arange(0, 20, 0.2), np.arange(60, 70, 0.2)]))
    cli(
        "count",
        "clip.mp4",
        "--detections",
        write_table("found.csv", FIVE, frames, HOSTILE),
        "--line-metres",
        6,
        "--out",
        "out",
    )
    assert read_rows("out/crossings.csv")[0]["class"] == "'" + HOSTILE
    page, events = open_page(browser, "out/report.html", **screen)
    assert (page.inner_text("#rate"), page.inner_text("#rate-per-metre")) == ("600", "100")
    assert page.locator("#line").count() == 1 and page.locator(".flow").count() > 20
    assert page.locator("#downstream .bar").count() == 3 and "grey was not recorded" in page.inner_text("#downstream")
    assert page.locator("#profile .bar").count() == 20 and "detector's misses" in page.inner_text("body")
    assert page.evaluate("[...document.querySelectorAll('#objects img')].map(x => x.naturalWidth)") == [128] * 5
    assert HOSTILE in page.text_content("#object-1") and not events
    assert page.evaluate("document.documentElement.scrollWidth") <= screen["viewport"]["width"]


@pytest.mark.parametrize("interval", [0.3, 0.7, 1.5])
def test_stills_whose_times_are_rounded_to_seconds_are_evened_out(cli, interval):
    objects = [drifter(6 + 2.3 * number, 30 + 97 * number % 300, 60) for number in range(20)]
    summary = cli(*stills(objects, np.arange(0.4, 60, interval).tolist())).json
    assert summary["total"] == 20 and summary["speed_px_s"] == pytest.approx(60, rel=0.01)


def test_a_copy_of_a_clip_is_pointed_out(cli):
    frames = write_clip("in/20260501_120000.mp4", FIVE, np.arange(0, 20, 0.2))
    Path("in/20260501_120000 (1).mp4").write_bytes(Path("in/20260501_120000.mp4").read_bytes())
    assert "copies" in cli("count", "in", "--detections", write_table("found.csv", FIVE, frames)).out


def test_a_frame_with_more_detections_than_can_be_followed_is_pointed_out(cli):
    glare = [lambda now, x=x: (x % 600 + 20, x // 600 * 9 + 300) if now == 8 else None for x in range(0, 3000, 7)]
    summary = cli(*filmed([*FIVE, *glare]), *LINE, "--json").json
    assert summary["total"] == 5 and "over 400 detections" in " ".join(summary["notes"])
