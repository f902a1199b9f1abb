"""`mmfloat survey` on a large simulated flight: its time, its count, and its page in a browser."""

import argparse
import json
import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.flights import Flight, write_tables
from benchmarks.harness import MMFLOAT, print_table, timed
from mmfloat.datasets.scenes import generate_scene


def page_seconds(page: Path) -> tuple[float, float]:
    """To open it, and to zoom to a hot spot."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        ).new_page()
        started = time.perf_counter()
        tab.goto(page.as_uri())
        before, opened = tab.inner_text("#map-note"), time.perf_counter()
        tab.click("[data-spot='0']")
        tab.locator("#map-note").filter(has_not_text=before).wait_for()
        return opened - started, time.perf_counter() - opened


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, nargs="+", default=[500, 5000])
    rows = []
    for count in parser.parse_args().photos:
        photos, truth = Flight(lines=count // 50, photos_per_line=50, current=(0.02, 0.05), objects_per_photo=21).fly()
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            # One full-size photo under every name, since only the cost of decoding matters here.
            scene = generate_scene(np.random.default_rng(0), (1000, 562), (4, 12))[0]
            grain = np.random.default_rng(0).integers(-6, 7, (2250, 4000, 1))
            Image.fromarray((np.asarray(scene.resize((4000, 2250))) + grain).clip(0, 255).astype(np.uint8)).save(
                folder / "water.jpg", quality=90
            )
            (folder / "photos").mkdir()
            for photo in photos:
                os.link(folder / "water.jpg", folder / "photos" / photo.name)
            tables = write_tables(photos, folder)
            seconds, text = timed(
                *MMFLOAT, "survey", folder / "photos", *tables, "--no-heading-check", "--out", folder / "out", "--json"
            )
            summary, page = json.loads(text), folder / "out" / "report.html"
            counts = (
                sum(summary["sightings"].values()),
                round(summary["total"]),
                summary["listed_objects"],
                len(set(np.concatenate(truth))),
            )
            figures = seconds, page.stat().st_size / 1e6, *page_seconds(page)
            rows.append([len(photos), *counts, *(f"{figure:.1f}" for figure in figures)])
    print_table(
        [
            "Photos",
            "Sightings",
            "Count",
            "Listed",
            "Ever in view",
            "Command, s",
            "Page, MB",
            "Opening, s",
            "Zooming, s",
        ],
        rows,
    )


if __name__ == "__main__":
    main()
