"""How soon the review page opens and answers, with many detections. Needs Playwright and Chromium.

python -m benchmarks.review --photo PHOTO [--detections 100000] [--photos 2000]
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.harness import MMFLOAT, print_table
from mmfloat.inference.outputs import table_writers
from mmfloat.media.frames import Frame
from mmfloat.media.images import read_header
from mmfloat.ops.detections import Detections

LOADED = "() => document.images.length && [...document.images].every(image => image.naturalWidth)"
# From the click until the card shows the decision, which it does once that is on disk.
DECIDE = """async (button) => {
  const started = performance.now();
  button.click();
  while (document.body.ariaBusy === "true") await new Promise(resolve => setTimeout(resolve));
  return performance.now() - started;
}"""


def write_results(folder: Path, photo: Path, photos: int, detections: int) -> None:
    rng, size_wh, each = np.random.default_rng(0), read_header(str(photo)).upright_wh, detections // photos
    shutil.copyfile(photo, folder / "0.jpg")
    with table_writers(folder, ["litter"]) as add:
        for number in range(photos):
            if number:
                os.link(folder / "0.jpg", folder / f"{number}.jpg")
            corners = rng.random((each, 2)) * np.subtract(size_wh, 30)
            found = Detections(np.hstack([corners, corners + 30]), rng.uniform(0.3, 1, each), np.zeros(each, int))
            add(Frame(f"{number}.jpg", size_wh=size_wh, detections=found))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photo", type=Path, required=True, help="a JPEG file, of which all photos are copies")
    parser.add_argument("--photos", type=int, default=2000)
    parser.add_argument("--detections", type=int, default=100_000)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        write_results(Path(folder), args.photo, args.photos, args.detections)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, times = browser.new_page(viewport={"width": 1280, "height": 720}), [time.perf_counter()]
        command = [*MMFLOAT, "review", folder, "--photos", folder, "--no-browser", "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
            try:
                assert server.stdout
                address = server.stdout.readline().strip()
                times.append(time.perf_counter())
                page.goto(address)
                page.wait_for_function(LOADED, polling=10)
                times.append(time.perf_counter())
                answers = []
                for screen in range(6):
                    answers += [button.evaluate(DECIDE) for button in page.locator(".reject").all()[:-1]]
                    page.locator("#accept-rest").evaluate(DECIDE)
                    # A pause lets the server begin on the checked tables, which later decisions then meet.
                    time.sleep(6.1 * (screen == 2))
            finally:
                server.kill()
    rows = zip(("The command starts", "The page opens, with all its pictures"), 1e3 * np.diff(times), strict=True)
    more = ("A decision, median", np.median(answers)), ("A decision, 95th percentile", np.quantile(answers, 0.95))
    print_table(
        ["", "ms"],
        ([name, f"{ms:.0f}"] for name, ms in (*rows, *more, (f"The slowest of {len(answers)}", max(answers)))),
    )


if __name__ == "__main__":
    main()
