"""Training on several sets, on photos without litter, on loose boxes and on pasted cut-outs."""

import json
import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from mmfloat.datasets.labels import Source
from mmfloat.datasets.sampling.adaptive import AdaptiveCropSampler
from mmfloat.datasets.sampling.crops import CropSampler
from mmfloat.datasets.sampling.frames import FrameCache
from mmfloat.datasets.sampling.mosaic import MosaicSampler
from mmfloat.datasets.scenes import write_scenes
from mmfloat.datasets.transforms.base import Draw, Sample
from mmfloat.datasets.transforms.decoys import CanvasTwigs
from mmfloat.datasets.transforms.optics import CanvasRipples
from mmfloat.datasets.transforms.pasting import PasteCutouts
from mmfloat.engine.config.loading import load_config, load_model_settings
from mmfloat.engine.run_data import data_for_training
from mmfloat.errors import UserError
from mmfloat.models.build import build_detector
from mmfloat.ops.boxes import intersection, sides
from tests.helpers import QUICK, edit_json, labelled, plan_of, targets_of


@pytest.fixture
def sets(cli, own_scenes):
    """Beside `scenes`: `other`, as YOLO without splits and with a class of its own, and `clean`."""
    write_scenes(Path("coco"), {"all": 10}, size_wh=(128, 96), object_px=(18, 36), seed=5)
    edit_json("coco/all.json", lambda document: document["categories"][0].update(name="tyre"))
    edit_json("coco/all.json", lambda document: document["categories"][1].update(name="CARTON"))
    cli("data", "convert", "coco", "--to", "yolo", "--out", "other")
    Path("clean").mkdir()
    for number in range(5):
        noise = np.random.default_rng(number).integers(256, size=(12, 16, 3), dtype=np.uint8)
        Image.fromarray(noise).resize((128, 96)).save(f"clean/{number}.jpg")


def cut_out(path, colour=(255, 0, 0)):
    pixels = np.zeros((60, 80, 4), np.uint8)
    pixels[10:50, 5:75] = *colour, 255
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)


def test_a_mixture_trains_and_each_set_is_scored_on_what_it_held_out(cli, sets):
    cut_out("cutouts/tyre/a.png")
    options = ("--data", "scenes", "other", "--negatives", "clean", "--paste", "cutouts", "--work-dir", "run", *QUICK)
    assert "train of clean: 4 images (4 without objects)" in cli("train", *options).out
    last = json.loads(Path("run/metrics.json").read_text())["last"]
    assert list(last["per_class"]) == ["bottle", "carton", "plastic bag", "drink can", "plastic cup", "tyre"]
    assert {name: each["images"] for name, each in last["per_source"].items()} == {"scenes": 5, "other": 2, "clean": 1}
    assert last["images"] == 8 and last["objects"] == sum(each["objects"] for each in last["per_source"].values())
    assert "already finished" in cli("train", *options, "--resume").out
    assert "other images" in cli("train", *options, "data.weight=2", "--resume", status=1).err


def test_eval_on_one_set_of_a_mixture_leaves_out_what_the_model_learnt_from(cli, sets):
    cli("train", "--data", "scenes", "other", "mmfloat_n", "--rename", "*=litter", "--work-dir", "run", *QUICK)
    logged = json.loads(Path("run/metrics.json").read_text())["last"]["per_source"]["other"]
    alone = cli("eval", "--data", "other", "--rename", "*=any name", "--model", "run/last.safetensors", "--json").json
    assert (alone["images"], alone["objects"]) == (2, logged["objects"])
    assert alone["mAP50"] == pytest.approx(logged["mAP50"], abs=1e-3)


def data_of(**settings):
    return data_for_training(load_config("mmfloat_n", {"data": {"root": "scenes", **settings}}))[0]


def test_each_set_has_its_own_class_mapping_and_scales(sets):
    other = {"root": "other", "rename": {"tyre": "bottle", "*": "ignored"}, "scale": [0.5, 2], "val_share": 0}
    data = data_of(others=[other])
    theirs = [image for image in data.split("train") if image.source.name == "other"]
    assert len(data.classes) == 5 and len(theirs) == 20
    assert {label for image in theirs for label in image.object_labels.tolist()} == {data.classes.index("bottle")}
    assert set(FrameCache(theirs, 128, budget=0).sizes_wh) == {(64, 48), (256, 192)}


def test_an_image_that_one_set_validates_on_is_not_learnt_from_another(sets):
    shutil.copy("scenes/val/generated_val_0000.jpg", "clean/copy.jpg")
    data = data_of(negatives=[{"root": "clean", "val_share": 0}])
    assert not [image for image in data.split("train") if "copy" in image.path]
    assert [problem.kind for problem in data.problems] == ["in_validation"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"others": [{"root": "other", "wieght": 2}]}, "Did you mean 'weight'"),
        ({"others": [{"root": "other", "weight": 0}]}, "weight above 0"),
        ({"others": ["other"], "rename": {"tire": "x"}}, "Did you mean 'tyre'"),
        ({"negatives": "nowhere"}, "no file or folder"),
    ],
)
def test_mistakes_in_a_mixture_are_named(sets, settings, words):
    with pytest.raises(UserError, match=words):
        data_of(**settings)


@pytest.mark.parametrize("kind", [AdaptiveCropSampler, CropSampler, MosaicSampler])
def test_sets_get_their_weights_share_whatever_their_sizes(kind):
    def images(count, boxes, name, weight):
        return [replace(labelled([[500, 500, 520, 520]] * boxes), source=Source(name, weight))] * count

    frames = FrameCache(images(90, 9, "large", 1) + images(4, 1, "small", 2) + images(6, 0, "clean", 1), 1000, 0)
    sampler, rng = kind(frames=frames, img_scale=1000, seed=0, max_epochs=99), np.random.default_rng(0)
    drawn = Counter(frames.images[i].source.name for n in range(1000) for i, _ in sampler.windows(0, n, rng)[:4])
    shares = {name: count / drawn.total() for name, count in drawn.items()}
    assert shares == pytest.approx({"large": 0.25, "small": 0.5, "clean": 0.25}, abs=0.04)


def test_a_loose_box_teaches_where_its_object_is_and_not_its_size():
    frames = FrameCache([replace(labelled([[500, 500, 560, 560]]), source=Source(loose_boxes=True))], 1000, 0)
    assert plan_of(CropSampler(frames=frames, img_scale=1000, seed=0, max_epochs=1, object_share=1), 0, 0).loose.all()

    torch.manual_seed(0)
    model = build_detector(load_model_settings("mmfloat_n"))
    model.start_run(128, 1)
    outputs = []
    model.bbox_head.register_forward_hook(
        lambda *call: [each.retain_grad() or outputs.append(each) for each in call[2]] and None
    )
    targets = targets_of([[[32, 32, 96, 96]]])
    losses = model.loss(torch.rand(1, 3, 128, 128), replace(targets, loose=targets.valid))
    sum(losses.values()).backward()
    logits, codes = outputs
    raised = (logits.grad[0, :256, 0] < 0).view(16, 16).nonzero()  # at stride 8
    assert len(raised) and (raised - 7.5).abs().max() <= 2
    assert not codes.grad.any() and losses["loss_bbox"] == 0


def grey_sample(boxes=()):
    boxes = np.array(boxes, float).reshape(-1, 4)
    return Sample(torch.full((3, 256, 256), 100.0), boxes, np.zeros(len(boxes), np.int64), boxes[:, 0] < 0, boxes[:0])


def test_pasted_boxes_fit_their_cut_outs_and_leave_objects_in_view():
    cut_out("cutouts/Red/a.png"), cut_out("cutouts/blue/b.png", (0, 0, 255))
    paste, labels = PasteCutouts("cutouts", count=3, decoys=0, sides=(12, 30, 120), covered=0), []
    for seed in range(30):
        draw = Draw(np.random.default_rng(seed), ("can", "red", "blue"), None)
        sample = paste(grey_sample([[100, 100, 160, 160]]), draw)
        colourful = (sample.canvas.amax(0) - sample.canvas.amin(0)).numpy()
        assert not intersection(sample.boxes[1:], sample.boxes[0]).any() and len(sample.loose) == len(sample.boxes)
        for x1, y1, x2, y2 in sample.boxes[1:].astype(int):
            inside = colourful[y1:y2, x1:x2] > 0.25 * colourful[y1:y2, x1:x2].max()
            assert inside.mean() > 0.4 and all(
                edge.any() for edge in (inside[:2], inside[-2:], inside[:, :2], inside[:, -2:])
            )
        labels += sample.labels[1:].tolist()
        assert sides(sample.boxes[1:]).max(initial=0) < 150
    assert set(labels) == {1, 2} and len(labels) == pytest.approx(90, rel=0.25)


def test_decoys_and_twigs_change_pixels_and_no_labels_and_ripples_spare_objects():
    cut_out("cutouts/a.png")
    draw = Draw(np.random.default_rng(0), ("litter",), None)
    for transform in (PasteCutouts("cutouts", count=0, decoys=5), CanvasTwigs(prob=1)):
        sample = transform(grey_sample([[0, 0, 9, 9]]), draw)
        assert (sample.canvas != 100).float().mean() > 0.01 and len(sample.boxes) == 1
    stripes = replace(
        grey_sample([[100, 100, 160, 160]]), canvas=torch.arange(256.0).remainder(8).expand(3, 256, 256) * 30
    )
    rippled = CanvasRipples(prob=1)(replace(stripes, canvas=stripes.canvas.clone()), draw).canvas
    change = (rippled - stripes.canvas).abs()
    assert change[:, 100:160, 100:160].mean() < 8 < change[:, :60].mean()


def test_cut_outs_that_cannot_be_used_are_named(cli, scenes):
    cut_out("cutouts/tyre/a.png")
    options = ("train", "--data", scenes, "--paste", "cutouts", *QUICK)
    assert "'tyre', which is none of the classes" in cli(*options, status=1).err
    Image.new("RGB", (9, 9)).save("cutouts/photo.jpg")
    assert "photo.jpg is no cut-out" in cli(*options, status=1).err
