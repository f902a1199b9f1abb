import colorsys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from mmfloat.datasets.sampling.adaptive import AdaptiveCropSampler
from mmfloat.datasets.sampling.canvas_batches import CanvasBatches
from mmfloat.datasets.sampling.crops import CropSampler
from mmfloat.datasets.sampling.frames import FrameCache
from mmfloat.datasets.sampling.mosaic import MosaicSampler
from mmfloat.datasets.transforms.colour import CanvasHSV, scale_hsv
from mmfloat.datasets.transforms.geometry import CanvasFlip, CanvasMixUp, CanvasTranspose
from mmfloat.files import cache_folder
from tests.helpers import CPU, labelled, plan_of

COLOURS = [(255, 0, 0), (0, 255, 0), (0, 0, 255)]


@pytest.fixture
def frames(tmp_path):
    """Black frames of three shapes, with one rectangle in each class's colour."""
    images = []
    for number, (width, height) in enumerate([(256, 144), (130, 256), (512, 512)]):
        boxes = (np.array([[1, 1, 3, 3], [5, 2, 8, 4], [3, 6, 6, 9]]) * ([width, height] * 2) / 10).round().astype(int)
        pixels = np.zeros((height, width, 3), np.uint8)
        for (x1, y1, x2, y2), colour in zip(boxes, COLOURS, strict=True):
            pixels[y1:y2, x1:x2] = colour
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
        images.append(labelled(boxes, [0, 1, 2], path=tmp_path / f"{number}.png", size=(width, height)))
    cache = FrameCache(images, 256, budget=10**9)
    cache.fill(2)
    return cache


def make(kind, frames, **settings):
    return kind(**{"frames": frames, "img_scale": 256, "seed": 0, "max_epochs": 300} | settings)


def draw(sampler, count, transforms, epoch=0):
    """One batch: its canvases and its targets."""
    dataset = SimpleNamespace(metainfo={"classes": ("red", "green", "blue")})
    batches = CanvasBatches(
        dataset=dataset, sampler=sampler, transforms=transforms, batch_size=count, seed=0, device=CPU
    )
    batches.epoch = epoch
    batch = next(iter(batches))
    return batch["inputs"].numpy(), batch["data_samples"]


@pytest.mark.parametrize(
    ("kind", "epoch", "settings"),
    [
        (MosaicSampler, 0, {}),
        (MosaicSampler, 299, {}),
        (CropSampler, 0, {"crop_size": 96}),
        (CropSampler, 0, {"crop_size": 96, "grid": 2}),
        (CropSampler, 0, {"crop_size": 192, "scale_range": (0.6, 1.6)}),
        (AdaptiveCropSampler, 0, {"crop_size": 48, "context": 1, "scale_range": (0.6, 1.6)}),
    ],
)
def test_boxes_cover_exactly_their_objects_pixels(frames, kind, epoch, settings):
    sampler = make(kind, frames, min_visible=0, **settings)
    canvases, targets = draw(sampler, 40, [CanvasFlip(0.5, 0.5), CanvasTranspose()], epoch)
    y, x = np.mgrid[: sampler.canvas_size, : sampler.canvas_size] + 0.5
    assert targets.valid.sum() > 30
    for canvas, all_boxes, labels, real in zip(canvases, targets.boxes, targets.labels, targets.valid, strict=True):
        for label in range(3):
            painted, boxes = canvas[label] > 128, all_boxes[real & (labels == label)].numpy()

            def covered(margin, boxes=boxes):
                x1, y1, x2, y2 = (boxes + np.array([-margin, -margin, margin, margin])).T[..., None, None]
                return ((x > x1) & (x < x2) & (y > y1) & (y < y2)).any(0)

            assert painted[covered(-1.1)].all() and not painted[~covered(1.1)].any()


def test_hsv_gains_equal_colorsys():
    rng = np.random.default_rng(0)
    rgb = rng.integers(0, 256, (4, 3, 1, 200)).astype(np.float32)
    rgb[..., :5] = np.array([[0, 0, 0], [114, 114, 114], [255, 0, 0], [0, 255, 255], [9, 9, 200]]).T[None, :, None]
    gains = 1 + rng.uniform(-1, 1, (4, 3)) * [0.1, 0.7, 0.4]
    actual = scale_hsv(torch.tensor(rgb), torch.tensor(gains, dtype=torch.float32))
    for image, (h_gain, s_gain, v_gain) in enumerate(gains):
        for pixel in range(200):
            h, s, v = colorsys.rgb_to_hsv(*rgb[image, :, 0, pixel].astype(float) / 255)
            expected = colorsys.hsv_to_rgb(h * h_gain % 1, min(s * s_gain, 1), min(v * v_gain, 1))
            np.testing.assert_allclose(actual[image, :, 0, pixel] / 255, expected, atol=1e-4)


@pytest.mark.parametrize(("max_epochs", "first_plain"), [(300, 290), (40, 30), (4, 2), (1, 1)])
def test_mosaic_ends_with_the_run(frames, max_epochs, first_plain):
    sampler = make(MosaicSampler, frames, max_epochs=max_epochs)
    counts = [len(sampler.windows(epoch, 0, np.random.default_rng(0))) for epoch in range(max_epochs)]
    assert counts == [4] * first_plain + [1] * (max_epochs - first_plain)


def test_each_frame_leads_once_an_epoch(frames):
    sampler = make(MosaicSampler, frames)
    orders = [tuple(plan_of(sampler, epoch, number).windows[0][0] for number in range(3)) for epoch in range(290, 300)]
    assert {tuple(sorted(order)) for order in orders} == {(0, 1, 2)}
    assert len(set(orders)) > 1


def one_box_frames(box, **fields):
    return FrameCache([replace(labelled([box], size=(256, 256)), **fields)], 256, budget=0)


def test_the_two_pixel_filter_is_a_switch():
    frames = one_box_frames([100, 100, 101.5, 101.5])
    counts = [len(plan_of(make(CropSampler, frames, object_share=1, min_box_size=size), 0, 0).boxes) for size in (2, 0)]
    assert counts == [0, 1]


def test_crops_hold_an_object_as_often_as_asked():
    frames = FrameCache([labelled([[500, 300, 520, 320]], size=(2048, 2048))], 2048, budget=0)
    plans = [plan_of(make(CropSampler, frames, img_scale=2048), 0, number) for number in range(400)]
    assert np.mean([len(plan.boxes) for plan in plans]) == pytest.approx(0.75, abs=0.06)
    assert np.ptp(np.concatenate([plan.boxes for plan in plans])[:, 0]) > 150


def test_crops_grow_to_hold_large_objects():
    sizes = [make(CropSampler, one_box_frames([0, 0, side, side])).canvas_size for side in (20, 140, 250)]
    assert sizes == [192, 224, 256]


def test_ignore_regions_travel_with_the_window():
    Image.new("RGB", (256, 256)).save("image.jpg")
    frames = one_box_frames([10, 20, 50, 60], ignored=np.array([True]))
    targets = draw(make(CropSampler, frames, crop_size=256), 1, [CanvasFlip(1, 0), CanvasTranspose(1)])[1]
    assert not targets.valid.any() and targets.ignore_regions[0, 0].tolist() == [20, 206, 60, 246]


def test_mixup_blends_two_canvases_and_keeps_the_boxes_of_both(frames):
    sampler = make(CropSampler, frames, crop_size=128, object_share=1)
    (plain, alone), (mixed, both) = (draw(sampler, 8, steps) for steps in ([], [CanvasMixUp(prob=1)]))
    assert (both.valid.sum(1) > alone.valid.sum(1)).all()
    torch.testing.assert_close(both.boxes[:, :1], alone.boxes[:, :1])
    assert np.median(mixed[plain == 255]) == pytest.approx(127, abs=20)


@pytest.mark.parametrize(("settings", "share"), [({"prob": 0}, 0), ({"plain_epochs": 300}, 0), ({"prob": 0.5}, 0.5)])
def test_mosaic_can_be_turned_off_or_down(frames, settings, share):
    sampler, rng = make(MosaicSampler, frames, **settings), np.random.default_rng(0)
    assert np.mean([len(sampler.windows(0, 0, rng)) == 4 for _ in range(400)]) == pytest.approx(
        share, abs=0.07 * bool(share)
    )


@pytest.mark.parametrize("place", ["in a mapped file", "in memory (1 of 3) and decoded as needed"])
def test_frames_beyond_the_memory_budget_give_the_same_samples(frames, monkeypatch, place):
    monkeypatch.setattr("mmfloat.datasets.sampling.frames.DISK_SHARE", 0.5 * ("mapped" in place))
    small = FrameCache(frames.images, 256, budget=256 * 144 * 3)
    assert small.fill(2) == place and not list((cache_folder() / "frames").iterdir())
    assert small.move_to(CPU) == ("mapped" in place)
    np.testing.assert_array_equal(*(draw(make(MosaicSampler, cache), 4, [CanvasHSV()])[0] for cache in (frames, small)))
