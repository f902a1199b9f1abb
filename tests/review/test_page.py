"""Each of the four jobs in a browser, by keyboard and mouse on a laptop and by touch on a phone."""

import subprocess
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from playwright.sync_api import expect
from werkzeug.serving import make_server

from mmfloat.datasets.formats.reading import read_data
from mmfloat.review import teaching
from tests.browsing import HOSTILE, LAPTOP, PHONE
from tests.helpers import read_rows, slow
from tests.review.reviewing import MISSED, ROCK, SEEN, detect_results, opened
from tests.transport.filming import FIVE, LINE, drifter, filmed, write_clip


class User:
    def __init__(self, page, is_touch, web):
        self.page, self.is_touch, self.web = page, is_touch, web

    def wait(self):
        self.page.wait_for_selector("body[aria-busy=false]")

    def press(self, selector):
        (self.page.tap if self.is_touch else self.page.click)(selector)
        self.wait()

    def key_or_press(self, key, selector):
        self.press(selector) if self.is_touch else self.page.keyboard.press(key)
        self.wait()

    def go(self, job):
        self.press(f"nav a[href='#{job}']")
        self.page.wait_for_selector(f"nav a[href='#{job}'][aria-current]")
        self.wait()

    def on_screen(self, x, y):
        point = self.page.evaluate("([x, y]) => Konva.stages[0].getAbsoluteTransform().point({x, y})", [x, y])
        stage = self.page.locator("#stage").bounding_box()
        return stage["x"] + point["x"], stage["y"] + point["y"]

    def tap_at(self, x, y):
        (self.page.touchscreen.tap if self.is_touch else self.page.mouse.click)(x, y)
        self.wait()

    def tap(self, box):
        self.tap_at(*self.on_screen((box[0] + box[2]) / 2, (box[1] + box[3]) / 2))

    def touch(self, *ways):
        """Each way is a finger's first and last point on the screen."""
        session = self.page.context.new_cdp_session(self.page)
        for share, kind in (
            (0, "touchStart"),
            (0.5, "touchMove"),
            (0.8, "touchMove"),
            (1, "touchMove"),
            (1, "touchEnd"),
        ):
            points = [dict(zip("xy", np.add(a, share * np.subtract(b, a)).tolist(), strict=True)) for a, b in ways]
            session.send(
                "Input.dispatchTouchEvent", {"type": kind, "touchPoints": [] if kind == "touchEnd" else points}
            )

    def drag(self, start, end):
        start, end = self.on_screen(*start), self.on_screen(*end)
        if self.is_touch:
            self.touch((start, end))
        else:
            (
                self.page.mouse.move(*start),
                self.page.mouse.down(),
                self.page.mouse.move(*end, steps=4),
                self.page.mouse.up(),
            )
        self.wait()


@pytest.fixture(params=[LAPTOP, PHONE], ids=["laptop", "phone"])
def reviewing(browser, request):
    servers, events, context = [], [], browser.new_context(**request.param)

    def start(folder):
        web = opened(folder)
        servers.append(server := make_server("127.0.0.1", 0, web.client.application, threaded=True))
        threading.Thread(target=server.serve_forever).start()
        address, page = f"http://127.0.0.1:{server.port}/", context.new_page()
        page.set_default_timeout(20_000)
        page.on("pageerror", lambda error: events.append(str(error)))
        page.on("console", lambda message: events.append(message.text))
        page.on("request", lambda each: None if each.url.startswith(address) else events.append(each.url))
        page.goto(address)
        user = User(page, "has_touch" in request.param, web)
        user.wait()
        return user

    yield start
    assert all(page.evaluate("document.documentElement.scrollWidth <= innerWidth") for page in context.pages)
    context.close()
    for server in servers:
        server.shutdown()
    assert not events


def test_check(reviewing):
    user = reviewing(detect_results(20, HOSTILE))
    page, shown = user.page, user.page.locator("#cards li").count()
    assert 9 <= shown < 40 and page.locator("#cards select").first.input_value() == HOSTILE
    page.wait_for_function("() => [...document.images].every(image => image.naturalWidth)")
    user.key_or_press("x", "#cards li:nth-child(1) .reject")
    user.key_or_press("x", "#cards li:nth-child(2) .reject")
    user.key_or_press("z", "#undo-check")
    expect(page.locator("#cards .rejected")).to_have_count(1)
    page.once("dialog", lambda dialog: dialog.accept("bottle"))
    page.locator("#cards select").nth(2).select_option("")
    user.wait()
    user.key_or_press("Enter", "#accept-rest")
    page.reload()
    expect(page.locator("#figures")).to_contain_text(f"checked {shown} of 40")
    page.goto(page.url.partition("#")[0] + "report")
    assert page.inner_text("#checked") == str(shown) and HOSTILE in page.inner_text("#classes")
    rows = read_rows("found/checked/detections.csv")
    assert len(rows) == 39 and [row["image"] for row in rows if row["class"] == "bottle"] == ["2.png"]


def test_correct_the_count_of_photos(reviewing):
    user = reviewing(detect_results(3))
    user.go("sample")
    user.press("#draw")
    for number in range(6):
        if user.web.ask(f"sample/{number}")["area"][0]:
            user.tap(ROCK)
            user.key_or_press("Delete", "#delete")
            user.tap(MISSED)
        else:
            user.tap([100, 180, 120, 200])
        user.key_or_press("Enter", "#finish")
    expect(user.page.locator("#figures")).to_contain_text("corrected: 9 (95 %: 9 to 9)")
    user.page.goto(user.page.url.partition("#")[0] + "report")
    assert (user.page.inner_text("#corrected"), user.page.inner_text("#raw")) == ("9", "6")


def test_correct_the_count_of_a_video(reviewing, cli):
    arguments = filmed(FIVE[:3], seconds=10)
    write_clip("clip.mp4", [*FIVE[:3], drifter(2, 300), drifter(7, 300)], np.arange(50) / 5)
    cli(*arguments, *LINE)
    user = reviewing("out")
    user.go("sample")
    user.press("#draw")
    for number in range(2):
        place = user.web.ask(f"sample/{number}")
        user.page.fill("#time", str(int(np.abs(np.subtract(place["times"], place["area"][0] + 2)).argmin())))
        line = user.page.locator("#line").bounding_box()
        user.tap_at(line["x"] + 3, line["y"] + line["height"] * 300 / 360)
        user.key_or_press("Enter", "#finish")
    user.page.goto(user.page.url.partition("#")[0] + "report")
    assert (user.page.inner_text("#corrected-rate"), user.page.inner_text("#raw")) == ("1,800", "3")
    added = [
        (float(row["seconds"]), float(row["y"])) for row in read_rows("out/checked/crossings.csv") if not row["score"]
    ]
    assert np.allclose(added, [(2, 300), (7, 300)], rtol=0.02)


def test_label(reviewing):
    user = reviewing(detect_results())
    user.go("label")
    user.tap(ROCK)
    user.key_or_press("Delete", "#delete")
    user.drag(MISSED[:2], MISSED[2:])
    user.drag((50, 60), (90, 100))
    user.key_or_press("z", "#undo-marks")
    user.page.reload(), user.wait()
    before, (x, y) = user.page.evaluate("Konva.stages[0].scaleX()"), user.on_screen(200, 128)
    if user.is_touch:
        user.touch(((x - 40, y), (x - 50, y)), ((x + 40, y), (x + 50, y)))
    else:
        user.page.mouse.move(x, y), user.page.mouse.wheel(0, -50)
    user.page.wait_for_function(f"() => Konva.stages[0].scaleX() > {1.1 * before}")
    user.drag((50, 60), (80, 60))
    reach = 7 / user.page.evaluate("Konva.stages[0].scaleX()")
    user.drag((90 + reach, 70 + reach), (120 + reach, 90 + reach))
    assert not Path("found/reviewed").exists()
    user.key_or_press("Enter", "#finish")
    (image,) = read_data("found/reviewed").images
    assert np.allclose(image.boxes, [[70, 50, 120, 90], MISSED], atol=3)
    assert user.page.inner_text("#place-name").startswith("2 of 4")


@pytest.mark.parametrize("reviewing", [*slow(LAPTOP), PHONE], ids=["laptop", "phone"], indirect=True)
def test_teach(reviewing, monkeypatch):
    def by_steps(command, **options):
        """What a number of minutes teaches depends on the machine."""
        if "--minutes" in command:
            at = command.index("--minutes")
            briskly = "train_dataloader.sampler.crops_per_epoch=3200", "optim_wrapper.optimizer.lr=0.003"
            command = [*command[:at], "--epochs", "1", *command[at + 2 :], *briskly]
        return subprocess.Popen(command, **options)

    monkeypatch.setattr(teaching, "subprocess", SimpleNamespace(**vars(subprocess) | {"Popen": by_steps}))
    user = reviewing(detect_results(6))
    page, web = user.page, user.web
    user.go("teach")
    expect(page.locator("#start")).to_be_disabled()
    for number in range(5):
        web.mark("label", number, lambda _: [SEEN, MISSED])
    page.reload(), user.wait()
    page.fill("#minutes", "0.4")
    user.press("#start")
    expect(page.locator("#progress")).to_be_visible()
    assert page.inner_text("#command").startswith("mmfloat train --data ") and "--minutes 0.4" in page.inner_text(
        "#command"
    )
    expect(page.locator("#comparison")).to_be_visible(timeout=300_000)
    assert page.locator("#comparison td").all_inner_texts()[:7] == ["Old model", "1", "1", "1", "New model", "2", "0"]
    user.press("#apply")
    expect(page.locator("#teaching-state")).to_contain_text("now the new model's", timeout=120_000)
    again = opened("found")
    assert again.review.results.folder.name == "results_1" and len(read_rows("found/detections.csv")) == 12
    unlabelled = np.array([mark["box"] for mark in again.ask("label/5")["marks"]])
    assert np.abs(unlabelled - MISSED).max(1).min() < 5 and again.ask("label/0")["finished"]
