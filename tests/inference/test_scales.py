"""Choosing a scale: the rules by themselves, and with the shipped model on real frames."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mmfloat import Detector
from mmfloat.datasets.formats.reading import read_data
from mmfloat.datasets.labels import LabelledData
from mmfloat.engine.scaling import AUTO, long_sides_by_labels
from mmfloat.geo.tags import ground_resolution
from mmfloat.inference.model_info import read_info
from mmfloat.ops.scales import NOTHING_SEEN, SIZE_POWER, Scale, Scales, Seen
from tests.helpers import detected, labelled, read_rows

SCALES = Scales(1024, finest=1.0, object_px=20, object_metres=0.2)
NOTHING = Seen(0, math.nan)


def objects_that_suit(best_side):
    """A network that finds nothing at under a third of the best scale, or at over four times it."""
    return lambda side: Seen(5, 20 * (side / best_side) ** SIZE_POWER) if 1 / 3 < side / best_side < 4 else NOTHING


@pytest.mark.parametrize(
    ("width", "best", "chosen"),
    [
        (2560, 1100, 1024),
        (2561, 1100, 1024),
        (5312, 900, 1024),
        (4096, 4300, 4096),
        (4096, 2000, 2000),
        (8000, 1000, 1024),
        (256, 230, 256),
        (640, 1000, 1024),
        (4000, 300, 1024),
    ],
)
def test_the_scale_follows_the_objects_and_not_the_width(width, best, chosen):
    assert SCALES.by_trial((width, width // 2), objects_that_suit(best)).long_side == chosen


def test_a_close_up_is_not_searched_for_its_pebbles():
    assert SCALES.by_trial((4000, 3000), lambda side: Seen(5, 200 if side == 1024 else 20)).long_side == 1024


@pytest.mark.parametrize(("width", "chosen"), [(200, 400), (640, 1024), (1920, 1024), (4000, 2000)])
def test_with_nothing_to_go_by_an_image_is_at_most_halved_or_doubled(width, chosen):
    assert SCALES.by_trial((width, 100), lambda side: NOTHING) == (chosen, NOTHING_SEEN)


@pytest.mark.parametrize(("centimetres", "chosen"), [(2, 4000), (0.5, 2000), (0.1, 1024)])
def test_ground_resolution_gives_the_scale(centimetres, chosen):
    assert SCALES.on_ground((4000, 3000), centimetres / 100).long_side == chosen


def test_objects_count_by_how_sure_they_are():
    found = detected([[0, 0, 10, 10], [0, 0, 80, 80], [0, 0, 500, 500]], [1.0, 0.6, 0.1])
    assert Seen.of(found, 0.2) == pytest.approx((1.5, 20))


@pytest.mark.parametrize(
    ("width", "object_px", "tile_scale", "side"),
    [
        (3840, 75, AUTO, 1024),
        (4096, 20, AUTO, 4096),
        (6000, 64, AUTO, 3000),
        (256, 30, AUTO, 256),
        (640, 30, AUTO, 1024),
        (4096, 20, None, 1024),
        (3840, 75, 0.5, 1920),
    ],
)
def test_training_takes_its_scale_from_the_labels(width, object_px, tile_scale, side):
    size = (width, width // 2)
    splits = {
        "train": [labelled([[0, 0, object_px, object_px]], size=size)],
        "val": [labelled([], path="b.jpg", size=size)],
    }
    assert set(long_sides_by_labels(LabelledData(Path(), "", ("a",), splits), 1024, tile_scale).values()) == {side}


@pytest.fixture(scope="module")
def frames(real_data):
    return read_data(real_data / "jakarta").splits["val"]


def test_one_scene_gives_one_count_at_any_width(cli, frames):
    Path("p").mkdir()
    for width in (640, 1280, 2560, 2561, 3840):
        Image.open(frames[12].path).resize((width, width * 9 // 16), Image.Resampling.LANCZOS).save(
            f"p/{width}.jpg", quality=95
        )
    assert "by the size of what was found" in cli("detect", "p", "--out", "o").out
    counts = [int(row["detections"]) for row in read_rows("o/images.csv")]
    assert 25 < min(counts) <= max(counts) < 1.25 * min(counts)


def mosaic(frames, columns, rows):
    picture, boxes = Image.new("RGB", (1024 * columns, 576 * rows)), []
    for number, frame in enumerate(frames[: columns * rows]):
        corner = number % columns * 1024, number // columns * 576
        picture.paste(Image.open(frame.path).resize((1024, 576)), corner)
        boxes += (frame.boxes * 0.8 + corner * 2).tolist()
    return picture, boxes


def test_each_source_gets_its_own_scale_and_arrays_keep_theirs(cli, frames):
    wide, _ = mosaic(frames[::6], 3, 3)
    wide.save("wide.jpg"), Image.open(frames[12].path).resize(wide.size).save("near.jpg")
    assert [each["scale"] for each in cli("detect", "wide.jpg", "near.jpg", "--json").json["scales"]] == pytest.approx(
        [1, 1 / 3], rel=0.15
    )
    detector, pixels = Detector(), np.array(Image.open("near.jpg"))
    assert not len(detector(np.zeros_like(pixels))) and len(detector(pixels)) == pytest.approx(
        len(detector("near.jpg")), abs=2
    )


def test_a_drones_tags_give_its_resolution(cli, real_data):
    photos = sorted(map(str, (real_data / "dji").glob("*.JPG")))
    assert ground_resolution(photos) == pytest.approx(0.018, abs=0.002)
    assert "at scale 1, in 15 tiles, for 1.7 cm a pixel" in cli("detect", photos[0]).out


def test_training_validation_and_detection_agree_on_a_crowded_large_image(cli, frames):
    picture, boxes = mosaic(frames, 4, 4)
    for split, quality in (("train", 90), ("val", 92)):
        Path("d", split).mkdir(parents=True)
        picture.save(f"d/{split}/m.jpg", quality=quality)
        Path("d", f"{split}.csv").write_text(
            "image,class,x1,y1,x2,y2\n" + "".join("m.jpg,plastic,{},{},{},{}\n".format(*box) for box in boxes)
        )
    options = "train_dataloader.sampler.crops_per_epoch=32", "optim_wrapper.optimizer.lr=0.00001"
    assert (
        "at scale 1, in tiles"
        in cli("train", "--data", "d", "--epochs", 1, "--work-dir", "w", "--cfg-options", *options).out
    )
    logged = json.loads(Path("w/metrics.json").read_text())["last"]
    assert (
        len(boxes) > 400
        and logged["mAP50"] > 0.65
        and 0.1 < read_info(Path("w/last.safetensors")).score_threshold < 0.5
    )
    scored = cli("eval", "--data", "d", "--model", "w/last.safetensors", "--backend", "torch", "--json").json
    assert scored["mAP"] == pytest.approx(logged["mAP"], abs=1e-3)
    found = cli("detect", "d/val", "--model", "w/last.safetensors", "--backend", "torch", "--json").json["counts"][
        "plastic"
    ]
    assert found == pytest.approx(len(boxes), rel=0.2) and found == pytest.approx(
        scored["at_threshold"]["detections"], abs=2
    )


def test_litter_that_the_trials_did_not_see_is_counted_at_its_own_scale(cli, frames):
    for width in (1280, 3840):
        Path(str(width)).mkdir()
        for number in range(8):
            picture = Image.open(frames[12].path) if number in (2, 6) else Image.new("RGB", (16, 9), "grey")
            picture.resize((width, width * 9 // 16)).save(f"{width}/{number}.jpg", quality=95)
    small, large = (cli("detect", width, "--json").json["counts"]["plastic"] for width in (1280, 3840))
    assert large == pytest.approx(small, rel=0.15)


@pytest.mark.parametrize(
    ("size", "side"), [((1920, 1080), 960), ((3840, 2160), 960), ((2704, 1520), 1024), ((1280, 720), 1024)]
)
def test_fast_takes_a_size_that_a_file_decodes_at_if_that_is_near(size, side):
    assert Detector("fast").pipeline.scales.quickest(size, Scale(1024, "")).long_side == side
    assert Detector().pipeline.scales.quickest(size, Scale(1024, "")).long_side == 1024


def test_the_trial_goes_on_for_a_model_whose_finds_hardly_grow_with_the_scale():
    scales = Scales(1024, finest=1.0, object_px=22.8)
    assert scales.by_trial((1920, 1080), lambda side: Seen(20, 22.8 * (side / 1024) ** 0.19)).long_side == 1024
