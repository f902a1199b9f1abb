"""Time and peak memory of whole commands, on generated inputs of a usual size and of ten times that."""

import argparse
import json
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import MMFLOAT, print_table, watched
from mmfloat.datasets.formats import coco
from mmfloat.datasets.labels import LabelledImage
from mmfloat.datasets.scenes import generate_scene
from mmfloat.media.video_writing import VideoWriter

SIZE = (640, 360)
RNG = np.random.default_rng(0)


def scene() -> Image.Image:
    return generate_scene(RNG, SIZE, (12, 40))[0]


def write_split(folder: Path, split: str, images: int, boxes: int, classes: int) -> None:
    """One picture under every name, with random boxes."""
    (folder / split).mkdir()
    names, entries = [f"{split}/{number}.jpg" for number in range(images)], []
    scene().save(folder / names[0])
    for name in names:
        if name != names[0]:
            os.link(folder / names[0], folder / name)
        corners, labels = RNG.random((boxes, 2)) * np.subtract(SIZE, 16), RNG.integers(classes, size=boxes)
        entries.append(LabelledImage(name, *SIZE, np.hstack([corners, corners + 16]), labels, np.zeros(boxes, bool)))
    coco.write_file(folder / f"{split}.json", [f"class {label}" for label in range(classes)], entries, names)


def training(folder: Path, images: int, boxes: int, classes: int) -> list:
    write_split(folder, "train", images, boxes, classes)
    write_split(folder, "val", 10, boxes, classes)
    length = "--epochs", 1, "--cfg-options", "train_dataloader.sampler.crops_per_epoch=3200"
    return ["train", "--data", folder, "--work-dir", folder / "work_dirs", "--img-size", SIZE[0], *length]


def photo(folder: Path, megapixels: int) -> list:
    side = round(megapixels**0.5 * 1000)
    repeated = np.tile(np.asarray(scene()), (side // SIZE[1] + 1, side // SIZE[0] + 1, 1))
    Image.fromarray(repeated[:side, :side]).save(folder / "a.jpg")
    return ["detect", folder / "a.jpg", "--out", folder / "out"]


def video(folder: Path, frames: int) -> list:
    writer, pixels = VideoWriter(folder / "a.mp4", SIZE), np.asarray(scene())
    for number in range(frames):
        writer.write(np.roll(pixels, number, axis=1), number / 25)
    writer.close()
    return ["detect", folder / "a.mp4", "--out", folder / "out"]


def predictions(folder: Path, count: int) -> list:
    write_split(folder, "val", count // 100, 10, 5)
    truth = json.loads((folder / "val.json").read_bytes())["annotations"] * 10
    boxes = [each["bbox"] for each in truth] + RNG.normal(0, 2, (count, 4))
    rows = [
        {"image_id": each["image_id"], "category_id": each["category_id"], "bbox": box, "score": score}
        for each, box, score in zip(
            truth,
            boxes.tolist(),
            RNG.random(count).tolist(),
            strict=True,
        )
    ]
    (folder / "found.json").write_text(json.dumps(rows))
    return ["eval", "--data", folder / "val.json", "--predictions", folder / "found.json"]


# Each with its larger size.
CASES: dict[str, tuple[Callable[[Path, int], list], int]] = {
    "`train`, 100 steps: images": (lambda folder, count: training(folder, count, 10, 5), 20_000),
    "`train`, 100 steps: boxes in an image": (lambda folder, count: training(folder, 50, count, 5), 1000),
    "`train`, 100 steps: classes": (lambda folder, count: training(folder, 50, 20, count), 50),
    "`detect`: megapixels": (photo, 100),
    "`detect`: frames of video": (video, 3000),
    "`eval --predictions`: predictions": (predictions, 1_000_000),
}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    rows = []
    for name, (prepare, larger) in CASES.items():
        row = [name]
        for size in (larger // 10, larger):
            with tempfile.TemporaryDirectory() as folder:
                command = (*MMFLOAT, *prepare(Path(folder), size))
                seconds, peak, _ = watched(*command)
            row += [f"{size:,}", f"{seconds:.1f} s, {peak:.2f} GB"]
        rows.append(row)
    print_table(["Command and what grows", "Usual", "Time, memory", "Ten times", "Its time, memory"], rows)


if __name__ == "__main__":
    main()
