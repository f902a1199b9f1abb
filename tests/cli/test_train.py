import json
import os
import runpy
import sys
from pathlib import Path

import pytest
from PIL import Image

from tests.helpers import QUICK, ROOT, edit_json


def read_metrics(folder):
    return json.loads(Path(folder, "metrics.json").read_text())


def test_a_run_learns_and_leaves_its_results(trained):
    metrics = read_metrics(trained)
    first, last = metrics["history"]
    assert last["loss_cls"] < first["loss_cls"] and metrics["last"]["mAP50"] > 0.05
    assert metrics["best"]["mAP"] == max(first["mAP"], last["mAP"])
    assert list(metrics["last"]["per_class"]) == ["bottle", "carton", "plastic bag", "drink can", "plastic cup"]
    for picture in ("pr_curves.png", "confusion_matrix.png", "training_curves.png", "predictions.jpg"):
        with Image.open(trained / picture) as image:
            assert min(image.size) > 400


@pytest.mark.parametrize(
    ("file", "logged"), [("best.safetensors", "best"), ("last.safetensors", "last"), ("checkpoint.pth", "last")]
)
def test_test_reproduces_the_logged_scores(cli, trained, scenes, file, logged):
    metrics = cli("test", "yolov8_hsh_crops", trained / file, "--data", scenes, "--json").json
    assert metrics.pop("at_threshold")["detections"] > 0
    assert {"epoch": read_metrics(trained)[logged]["epoch"], **metrics} == read_metrics(trained)[logged]


def test_eval_matches_classes_by_name(cli, trained, own_scenes):
    def renumber(document):
        for entries, key in ((document["categories"], "id"), (document["annotations"], "category_id")):
            for entry in entries:
                entry[key] = 9 - entry[key]

    for split in ("train", "val"):
        edit_json(own_scenes / f"{split}.json", renumber)
    metrics = cli("eval", "--data", own_scenes, "--model", trained / "last.safetensors", "--json").json
    for name, logged in read_metrics(trained)["last"]["per_class"].items():
        assert metrics["per_class"][name]["AP"] == pytest.approx(logged["AP"], abs=1e-3)


def test_other_classes_than_the_models_are_refused(cli, trained, own_scenes):
    for split in ("train", "val"):
        edit_json(own_scenes / f"{split}.json", lambda document: document["categories"][0].update(name="tyre"))
    for command in (
        ("eval", "--model", trained / "last.safetensors"),
        ("test", "yolov8_hsh_crops", trained / "last.safetensors"),
        ("train", "--resume", trained / "checkpoint.pth"),
    ):
        error = cli(*command, "--data", own_scenes, status=1).err
        assert "tyre" in error and "bottle" in error


def test_weights_of_another_network_are_refused(cli, trained, scenes):
    assert (
        "another network" in cli("test", "yolov8n_iwhr", trained / "last.safetensors", "--data", scenes, status=1).err
    )


def test_the_bare_paper_config_trains_on_data_floater(cli, scenes, monkeypatch):
    config = ROOT / "configs/yolov8_hsh_floater.py"
    error = cli("train", config, status=1).err
    assert "--data" in error and "mmfloat demo --scenes-only data/floater" in error
    assert not Path("work_dirs").exists()

    Path("data").mkdir()
    Path("data/floater").symlink_to(scenes)
    monkeypatch.setattr(sys, "argv", ["train.py", str(config), "--epochs", "1", "--img-size", "64"])
    with pytest.raises(SystemExit, match="0"):
        runpy.run_path(str(ROOT / "tools/train.py"), run_name="__main__")
    assert read_metrics("work_dirs/yolov8_hsh_floater")["last"]["images"] == 5


def test_results_are_replaced_only_when_asked(cli, scenes):
    options = ("train", "--data", scenes, "--work-dir", "run", *QUICK)
    cli(*options)
    before = Path("run/last.safetensors").read_bytes()
    assert "--overwrite" in cli(*options, "--seed", 1, status=1).err
    assert "randomness.seed = 3407" in cli(*options, "--seed", 1, "--resume", status=1).err
    assert "no data" in cli(*options, "--overwrite", "--data", "nowhere", status=1).err
    assert "already finished" in cli(*options, "--resume").out
    assert Path("run/last.safetensors").read_bytes() == before
    cli(*options, "--seed", 1, "--overwrite")
    assert Path("run/last.safetensors").read_bytes() != before
    cli(*options, "--seed", 1, "--resume", "--epochs", 2)
    assert [row["epoch"] for row in read_metrics("run")["history"]] == [1, 2]


def truncate(path):
    os.truncate(path, path.stat().st_size * 2 // 3)


@pytest.mark.parametrize(
    ("file", "damage", "words"),
    [
        ("train/generated_train_0003.jpg", Path.unlink, "no image"),
        ("train/generated_train_0003.jpg", truncate, "truncated"),
        ("val/generated_val_0003.jpg", truncate, "truncated"),
        ("val/generated_val_0003.jpg", lambda path: path.write_text("text"), "cannot be read"),
        ("val.json", truncate, "not valid JSON"),
        ("train.json", lambda path: edit_json(path, lambda d: d["annotations"][0].update(image_id=99)), "no image"),
        (
            "train.json",
            lambda path: edit_json(path, lambda d: d["annotations"][0].update(category_id=9)),
            "category_id 9",
        ),
        ("train.json", lambda path: edit_json(path, lambda d: d["images"][0].update(width=500)), "500x96"),
    ],
)
def test_bad_data_stops_before_training_with_one_message(cli, own_scenes, file, damage, words):
    damage(own_scenes / file)
    error = cli("train", "--data", own_scenes, "--work-dir", "run", *QUICK, status=1).err
    assert Path(file).name in error and words in error and error.count("\n") == 1
    assert not Path("run/checkpoint.pth").exists()


def test_the_demo_says_that_its_scenes_are_generated(cli, monkeypatch):
    from functools import partial

    from mmfloat.cli import demo
    from mmfloat.datasets.scenes import write_clip

    monkeypatch.setattr(demo, "SCENES", {"train": 4, "val": 2})
    monkeypatch.setattr(demo, "CROPS_PER_EPOCH", 16)
    monkeypatch.setattr("mmfloat.datasets.scenes.write_clip", partial(write_clip, seconds=2, size_wh=(128, 96)))
    text = cli("demo", "--epochs", 1).out
    assert "scenes are generated" in text and "of the 2 objects that pass" in text
    assert Path("work_dirs/demo/predictions.jpg").exists() and Path("work_dirs/demo/count/report.html").exists()
    cli("demo", "--epochs", 1)
    assert read_metrics("work_dirs/demo_2") == read_metrics("work_dirs/demo")


def test_resuming_on_other_labels_or_by_another_protocol_is_refused(cli, own_scenes):
    options = ("train", "--data", own_scenes, "--work-dir", "run", *QUICK)
    cli(*options)
    assert "protocol" in cli(*options, "val_evaluator.protocol=paper", "--resume", status=1).err
    edit_json(own_scenes / "val.json", lambda document: document["annotations"].pop())
    assert "other images, labels or splits" in cli(*options, "--resume", status=1).err


def test_a_run_that_failed_in_its_first_epoch_does_not_block_the_next(cli, scenes, monkeypatch):
    options = ("train", "--data", scenes, "--work-dir", "run", *QUICK)
    with monkeypatch.context() as patch:
        patch.setattr("mmfloat.engine.runner.write_checkpoint", lambda *args: open("no/space", "w"))  # noqa: SIM115
        cli(*options, status=1)
    cli(*options, "--batch-size", 4)
    assert "already holds" in cli(*options, status=1).err
