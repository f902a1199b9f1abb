import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance

from mmfloat.datasets.audit import duplicates
from mmfloat.datasets.audit.splitting import resplit
from mmfloat.datasets.audit.training_splits import with_recorded_splits, with_training_splits
from mmfloat.datasets.formats.reading import read_data
from mmfloat.errors import UserError
from mmfloat.media.images import resized
from tests.datasets.samples import picture, write

ROW = "0 0.5 0.5 0.2 0.2"


def add(name, seed=None, row=ROW, **options):
    write(f"d/{name}.txt", row)
    return picture(f"d/{name}.jpg", seed=seed, **options)


def homes(data):
    return {Path(image.path).stem: split for split, images in data.splits.items() for image in images}


def test_splits_are_seeded_and_near_their_shares():
    for number in range(40):
        add(number)
    data = read_data("d")
    first, again, other = (resplit(data, {"val": 0.2, "test": 0.1}, seed, None) for seed in (0, 0, 1))
    assert [len(images) for images in first.splits.values()] == [28, 8, 4]
    assert homes(first) == homes(again) != homes(other)


def test_look_alikes_and_named_groups_stay_on_one_side():
    for number in range(12):
        add(f"day{number // 2}_{number}", seed=number)
        add(f"day{number // 2}_{number}_small", seed=number, size=(140, 70), quality=50)
    data = read_data("d")
    for seed in range(5):
        split = homes(resplit(data, {"val": 0.3}, seed, None))
        assert all(split[name] == split[name.removesuffix("_small")] for name in split) and "val" in split.values()
        by_day = homes(resplit(data, {"val": 0.3}, seed, r"day\d"))
        assert len({(name[:4], home) for name, home in by_day.items()}) == 6
    for pattern, words in (("flight", "matches nothing"), ("(", "regular expression"), ("folder", "too few")):
        with pytest.raises(UserError, match=words):
            resplit(data, {"val": 0.3}, 0, pattern)


def test_validation_gets_objects_and_training_keeps_every_class():
    for number in range(12):
        add(number, row={0: "1 0.5 0.5 0.2 0.2", 1: ROW, 2: ROW}.get(number, ""))
    for seed in range(10):
        data = resplit(read_data("d"), {"val": 0.4}, seed, None)
        assert [data.object_counts(images) for images in data.splits.values()] == [
            {"class_0": 1, "class_1": 1},
            {"class_0": 1, "class_1": 0},
        ]


def test_a_test_split_stays_unseen_unless_a_config_asks():
    for number in range(10):
        add(f"train/{number}")
    add("test/t")
    data = read_data("d")
    made, held_out = with_training_splits(data)
    assert [len(made.splits[name]) for name in ("train", "val", "test")] == [8, 2, 1]
    assert homes(with_recorded_splits(data, [held_out])) == homes(made)
    assert with_training_splits(data, validate_on_test=True)[0].splits["val"] is data.splits["test"]


def test_copies_of_validation_images_are_dropped_from_training():
    add("train/a"), add("train/b"), add("val/c")
    shutil.copyfile("d/train/b.jpg", "d/val/c.jpg")
    data, _ = with_training_splits(read_data("d"))
    assert homes(data) == {"a": "train", "c": "val"} and data.problems[0].kind == "in_validation"


def test_edited_copies_are_found_and_other_frames_are_not(scenes):
    originals = sorted(map(str, scenes.glob("train/*.jpg")))
    with Image.open(originals[0]) as image:
        image.resize((256, 192)).save("large.png")
        ImageEnhance.Brightness(image).enhance(1.15).save("bright.jpg", quality=70)
        for way in Image.Transpose:
            image.transpose(way).save(f"{way.name}.jpg")
    for number in range(2):
        Image.new("RGB", (64, 64), (60 * number, 9, 9)).save(f"flat{number}.png")
    paths = [
        "large.png",
        "bright.jpg",
        *(f"{way.name}.jpg" for way in Image.Transpose),
        *originals,
        "flat0.png",
        "flat1.png",
    ]
    groups = duplicates.near_duplicate_groups(paths, duplicates.signatures(paths)[0])
    assert len(set(groups[:10])) == 1 and len(set(groups)) == len(originals) + 2


def test_the_blocked_search_finds_what_comparing_all_pairs_finds(monkeypatch):
    monkeypatch.setattr(duplicates, "BLOCK", 64)
    rng = np.random.default_rng(0)
    table = rng.standard_normal((1000, 1024))
    table[900:] = table[:100] + 0.15 * rng.standard_normal((100, 1024))
    monkeypatch.setattr(duplicates, "_grey", lambda path, side: np.zeros((side, side)))
    groups = duplicates.near_duplicate_groups([""] * 1000, table / np.linalg.norm(table, axis=1, keepdims=True))
    assert (groups[900:] == groups[:100]).all() and len(set(groups)) == 900


@pytest.mark.parametrize("change", ["removed", "moved"])
def test_changed_data_is_not_scored_with_its_training_images_unasked(change):
    for number in range(10):
        add(number)
    _, held_out = with_training_splits(read_data("d"))
    Path("d/sub").mkdir()
    for path in Path("d").glob(f"{Path(held_out['val'][0]).stem}.*"):
        path.unlink() if change == "removed" else path.rename(Path("d/sub", path.name))
    data = read_data("d")
    with pytest.raises(UserError, match="--split all"):
        with_recorded_splits(data, [held_out])
    assert with_recorded_splits(data, [held_out], "all") is data
    assert with_recorded_splits(data, [{"val": ["another_river.jpg"]}]) is data


def test_a_fixed_cameras_frames_are_no_duplicates_but_a_copy_of_one_is(cli):
    rng, bank = np.random.default_rng(0), Image.open(picture("bank.png", (640, 360)))
    for number in range(30):
        frame, (x, y) = bank.copy(), rng.integers(0, (620, 340)).tolist()
        frame.paste("white", (x, y, x + 14, y + 10))
        frame.save(write(f"d/{number}.txt", "0 .5 .5 .1 .1").with_suffix(".jpg"))
    assert "0 warnings" in cli("data", "check", "d").out
    assert [len(images) for images in with_training_splits(read_data("d"))[0].splits.values()] == [24, 6]
    frame.resize((480, 270)).save(write("d/copy.txt", "0 .5 .5 .1 .1").with_suffix(".jpg"), quality=60)
    assert "0 errors, 1 warnings" in cli("data", "check", "d").out


def test_roboflows_names_keep_photos_together_but_make_no_duplicates(cli):
    for number in range(20):
        add(f"DJI_{number // 2}_JPG.rf.{number:032}")
    assert "0 warnings" in cli("data", "check", "d").out
    sides = {
        (name.partition(".rf")[0], split) for name, split in homes(with_training_splits(read_data("d"))[0]).items()
    }
    assert len(sides) == 10


def test_a_split_that_is_far_from_its_share_says_why(cli):
    for number in range(20):
        add(f"{'ab'[number % 2]}/{number}")
    said = cli("data", "split", "d", "--out", "o", "--group-by", "folder").out
    assert "50% of the images instead of 20%" in said and "2 groups, and the largest has 10" in said
    assert "instead of" not in cli("data", "split", "d", "--out", "p").out


def test_real_frames_are_known_again_when_stretched_brightened_and_mirrored(real_data):
    paths = [image.path for image in read_data(real_data / "jakarta").splits["val"][::6]]
    for number, path in enumerate(list(paths)):
        mirrored = Image.open(path).transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        Image.fromarray(resized(np.array(mirrored), (640, 640))).save(f"{number}a.jpg", quality=85)
        ImageEnhance.Brightness(mirrored).enhance(1.2).save(f"{number}b.jpg")
        paths += [f"{number}a.jpg", f"{number}b.jpg"]
    groups = duplicates.near_duplicate_groups(paths, duplicates.signatures(paths)[0])
    # Brightening whitens a part of one frame.
    assert len(set(groups[:11])) == 11 and (groups[11:] == groups[:11].repeat(2)).sum() >= 21
