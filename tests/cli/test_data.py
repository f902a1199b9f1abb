import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from mmfloat.datasets.formats.reading import read_data
from mmfloat.datasets.formats.writing import write_data
from mmfloat.datasets.labels import ANY_CLASS, LabelledData
from tests.datasets import samples
from tests.datasets.samples import EXPECTED, contents, picture, voc_xml, write
from tests.helpers import QUICK, labelled, random_boxes

FORMATS = ("coco", "yolo", "voc")


def snapshot(root):
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in Path(root).rglob("*") if path.is_file()}


def test_check_counts_and_draws_without_touching_the_data(cli):
    samples.voc(Path("d"))
    before = snapshot("d")
    report = cli("data", "check", "d", "--json").json
    assert (report["images"], report["boxes"], report["classes"]) == (3, 3, {"bottle": 1, "plastic bag": 2})
    assert report["splits"]["train"]["empty_images"] == 1 and report["splits"]["val"]["classes"]["bottle"] == 0
    # The median box is 40 px of 200.
    assert report["box_sizes"]["percentiles"]["50"] == pytest.approx(1024 * 40 / 200)
    assert Path(report["picture"]).exists() and snapshot("d") == before


def test_check_lists_every_problem_and_fails_only_on_errors(cli):
    samples.yolo(Path("d"))
    shutil.copyfile("d/images/monday/a.jpg", "d/images/friday/c.jpg")
    write("d/labels/monday/b.txt", "0 0.5 0.5 0 0.1\n")
    problems = cli("data", "check", "d", "--json").json["problems"]
    assert {problem["kind"] for problem in problems} == {"empty_box", "duplicate_across_splits"}

    write("d/labels/monday/b.txt", "5 0.5 0.5 0.1 0.1\n" * 30)
    os.truncate("d/images/monday/a.jpg", 1500)
    text = cli("data", "check", "d", "--out", "out", status=1).out
    assert "31 errors" in text and "truncated" in text
    assert "b.txt:30: the class id 5" in Path("out/problems.log").read_text()


def test_check_advises_a_larger_input_for_tiny_boxes(cli):
    picture("d/a.jpg", size=(2000, 1000)), write("d/a.xml", voc_xml([("x", (0, 0, 10, 10))], (2000, 1000)))
    assert "Use --img-size 1600" in cli("data", "check", "d", "--img-size", 640).out


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("layout", [samples.voc, samples.csv_per_split])
def test_convert(cli, layout, format):
    layout(Path("d"))
    cli("data", "convert", "d", "--to", format, "--out", "out")
    data = read_data("out")
    assert (data.format, contents(data), data.problems) == (format, EXPECTED, [])
    assert "not empty" in cli("data", "convert", "d", "--to", format, "--out", "out", status=1).err
    assert "inside" in cli("data", "convert", "d", "--to", format, "--out", "d/new", status=1).err


@pytest.mark.parametrize("seed", range(6))
def test_round_trips_through_every_format_keep_everything(seed, tmp_path):
    rng = np.random.default_rng(seed)
    classes = tuple(rng.permutation(["no", "plastic bag", "塑料", "a<b>&c", "1", "x: #y", "é"]).tolist())
    splits = {}
    for split in [["all"], ["train", "val"], ["train", "val", "test"]][seed % 3]:
        for name in ("one/same.jpg", "two/same.png", f"{split} é.v2.JPG"):
            size, count = tuple(rng.integers(20, 900, 2).tolist()), rng.integers(0, 6) + name.startswith("one")
            labels = rng.integers(ANY_CLASS, len(classes) - 1, count)
            ignored = (labels == ANY_CLASS) | (rng.random(count) < 0.2)
            boxes = random_boxes(rng, count, 1, 0.01, 0.9) * (size * 2)
            path = picture(tmp_path / "source" / split / name, size)
            splits.setdefault(split, []).append(labelled(boxes, labels, ignored.tolist(), path, size))
    original = data = LabelledData(tmp_path / "source", "coco", classes, splits)

    def essence(data):
        return {
            (split, Path(image.path).read_bytes(), image.width, image.height): sorted(
                np.column_stack([image.ignored, image.labels, image.boxes]).tolist()
            )
            for split, images in data.splits.items()
            for image in images
        }

    for format in rng.permutation(FORMATS):
        write_data(data, format, tmp_path / format)
        data = read_data(tmp_path / format)
        assert data.classes == classes and essence(data).keys() == essence(original).keys()
        for key, rows in essence(original).items():
            np.testing.assert_allclose(essence(data)[key], rows, atol=1e-5)


def test_split_writes_a_copy_with_new_splits(cli, scenes):
    options = ("--val", 0.25, "--test", 0.1, "--to", "yolo", "--rename", "carton=box", "--classes", "box", "bottle")
    cli("data", "split", scenes, "--out", "out", *options)
    data = read_data("out")
    assert ({name: len(images) for name, images in data.splits.items()}, data.classes) == (
        {"train": 11, "val": 4, "test": 2},
        ("box", "bottle"),
    )


def test_training_makes_and_records_a_split_that_scoring_reuses(cli, scenes):
    data = ("--data", scenes / "train.json", "--rename", "drink can=plastic cup")
    printed = cli("train", *data, "--work-dir", "run", *QUICK).out
    record, logged = (json.loads(Path("run", name).read_text()) for name in ("split.json", "metrics.json"))
    assert (len(record["train"]), len(record["val"])) == (10, 2) and not set(record["train"]) & set(record["val"])
    assert "train: 10 images" in printed and len(logged["last"]["per_class"]) == 4
    for command in (("test", "mmfloat_n"), ("eval", "--backend", "torch", "--model")):
        metrics = cli(*command, "run/last.safetensors", *data, "--json").json
        assert all(metrics[key] == pytest.approx(logged["last"][key], abs=1e-4) for key in ("images", "objects", "mAP"))


def test_false_alarms_are_reported_per_image_without_objects(cli):
    samples.yolo(Path("d"))
    found = [("a", 0, [10, 20, 40, 40], 0.9), ("a", 1, [100, 10, 80, 80], 0.9)]
    found += [("b", 0, [0, 0, 9, 9], 0.95), ("b.jpg", 0, [50, 50, 9, 9], 0.0001), ("a", 0, [0, 0, 9, 9], 0.0002)]
    keys = ("image_id", "category_id", "bbox", "score")
    write("found.json", json.dumps([dict(zip(keys, row, strict=True)) for row in found]))
    options = ("eval", "--data", "d", "--split", "train", "--predictions", "found.json")
    metrics = cli(*options, "--json").json
    assert (metrics["empty_images"], metrics["false_alarms_per_empty_image"], metrics["miss_rate_floor"]) == (1, 1, 0)
    write("found.json", json.dumps([dict(zip(keys, found[1], strict=True))]))
    assert "could mean several things" in cli(*options, status=1).err


def test_a_split_of_negatives_is_scored_at_the_models_threshold(cli, trained):
    picture("d/a.jpg"), write("d/a.xml", voc_xml([]))
    metrics = cli("eval", "--data", "d", "--model", trained / "last.safetensors", "--json").json
    assert metrics["mAP"] is None and metrics["false_alarms_per_empty_image"] is not None
    assert metrics["score_threshold"] == json.loads((trained / "metrics.json").read_text())["last"]["score_threshold"]


@pytest.mark.parametrize(
    ("config", "folders", "counts"),
    [
        ("yolow_flow", {"FloW_IMG/training": 6, "FloW_IMG/test": 4}, {"train": 6, "val": 4, "test": 4}),
        ("yolov8_hsh_iwhr", {"VOC": 20}, {"train": 16, "val": 2, "test": 2}),
    ],
)
def test_data_set_configs_split_as_their_papers_do(config, folders, counts):
    from mmfloat.engine.config.loading import load_config
    from mmfloat.engine.run_data import data_for_training

    for folder, count in folders.items():
        for number in range(count):
            picture(f"d/{folder}/images/{number}.jpg")
            write(f"d/{folder}/annotations/{number}.xml", voc_xml([("bottle", (1, 1, 9, 9))]))
    data, _ = data_for_training(load_config(config, {"data.root": "d"}))
    assert {name: len(images) for name, images in data.splits.items()} == counts


@pytest.mark.parametrize(("path", "images", "classes"), [("jakarta_csv", 12, 1), ("seadronessee/sample.json", 34, 5)])
def test_real_data_checks_converts_and_trains_as_it_is(cli, real_data, path, images, classes):
    report = cli("data", "check", real_data / path, "--json").json
    assert (report["images"], len(report["classes"])) == (images, classes)
    assert path != "jakarta_csv" or report["boxes"] == 195
    for format in FORMATS:
        cli("data", "convert", real_data / path, "--to", format, "--out", format)
        assert contents(read_data(format)) == contents(read_data(real_data / path))
    cli("train", "--data", real_data / path, "--work-dir", "run", "--no-tile", *QUICK)
    assert Path("run/last.safetensors").exists()
