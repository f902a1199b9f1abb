"""Generated water scenes with litter, for the demo and for tests. Scores on them are no evidence of accuracy."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from mmfloat.datasets.formats import coco
from mmfloat.datasets.labels import LabelledImage
from mmfloat.files import require_empty
from mmfloat.media.video_writing import VideoWriter
from mmfloat.ops.boxes import intersection

CLASSES = ("bottle", "carton", "plastic bag", "drink can", "plastic cup")
# Bottles and bags dominate, as in the HSH paper's data.
CLASS_SHARES = (0.28, 0.16, 0.24, 0.16, 0.16)
WATER_COLOURS = ((52, 92, 84), (104, 92, 62), (44, 78, 118), (78, 98, 60), (70, 82, 92))
EMPTY_SHARE = 0.08
SPRITE = 96


def _smooth_noise(rng: np.random.Generator, size_wh: tuple[int, int], cell_wh: tuple[int, int]) -> np.ndarray:
    coarse = rng.standard_normal((size_wh[1] // cell_wh[1] + 2, size_wh[0] // cell_wh[0] + 2), np.float32)
    return np.asarray(Image.fromarray(coarse).resize(size_wh, Image.Resampling.BICUBIC))


def _water(rng: np.random.Generator, size_wh: tuple[int, int]) -> Image.Image:
    y, x = np.ogrid[: size_wh[1], : size_wh[0]]
    swell, heading = _smooth_noise(rng, size_wh, (70, 50)), rng.uniform(0, np.pi)
    crests = np.sin((x * np.cos(heading) + y * np.sin(heading)) * rng.uniform(0.15, 0.4) + 3 * swell)
    ripples = _smooth_noise(rng, size_wh, (7, 3))
    light = 1 + 0.06 * swell + rng.uniform(0.03, 0.1) * crests + 0.05 * ripples
    colour = np.add(WATER_COLOURS[rng.integers(len(WATER_COLOURS))], rng.normal(0, 6, 3))

    sun_x, sun_y = rng.random(2) * size_wh
    glow = np.exp(-((x - sun_x) ** 2 + (y - sun_y) ** 2) / (0.2 * size_wh[0]) ** 2) * rng.uniform(0, 1)
    glare = glow * (40 + 260 * (ripples + 0.5 * crests - 1).clip(0, 1))
    return Image.fromarray((light[..., None] * colour + glare[..., None]).clip(0, 255).astype(np.uint8))


def _sprite(rng: np.random.Generator, name: str) -> Image.Image:
    sprite = Image.new("RGBA", (SPRITE, SPRITE))
    pen = ImageDraw.Draw(sprite)

    def one_of(*colours: tuple[int, int, int]) -> tuple[int, ...]:
        return tuple(np.add(colours[rng.integers(len(colours))], rng.integers(-12, 13, 3)).clip(0, 255).tolist())

    if name == "bottle":
        body = one_of((170, 215, 235), (110, 200, 140))
        pen.rounded_rectangle((2, 33, 66, 63), 9, fill=body)
        pen.polygon([(62, 33), (84, 42), (84, 54), (62, 63)], fill=body)
        pen.rectangle((83, 41, 94, 55), fill=one_of((30, 70, 200), (240, 240, 240)))
        pen.rectangle((24, 33, 44, 63), fill=one_of((40, 110, 210), (235, 235, 235)))
    elif name == "carton":
        pen.rectangle((12, 24, 84, 72), fill=one_of((200, 155, 95), (225, 190, 120)))
        pen.rectangle((12, 44, 84, 52), fill=one_of((135, 95, 50)))
    elif name == "plastic bag":
        angles, radii = np.linspace(0, 2 * np.pi, 11, endpoint=False), rng.uniform(24, 47, 11)
        outline = (48 + radii[:, None] * np.stack([np.cos(angles), np.sin(angles)], 1)).tolist()
        pen.polygon(outline, fill=one_of((230, 230, 235), (235, 175, 205), (22, 22, 28)))
        for first in range(3):
            pen.line([*outline[first], *outline[first + 5]], fill=one_of((150, 150, 160)), width=2)
    elif name == "drink can":
        pen.rounded_rectangle((18, 31, 78, 65), 6, fill=one_of((205, 205, 210)))
        pen.rectangle((25, 31, 71, 65), fill=one_of((210, 35, 35), (235, 110, 20)))
    else:
        pen.polygon([(18, 35), (72, 24), (72, 72), (18, 61)], fill=one_of((240, 225, 110), (240, 240, 215)))
        pen.ellipse((62, 24, 82, 72), fill=one_of((140, 140, 120)), outline=(250, 250, 250), width=3)
    return sprite


def _floating(
    rng: np.random.Generator, label: int, object_px: tuple[int, int], most_wh: tuple[int, int]
) -> Image.Image:
    sprite = _sprite(rng, CLASSES[label]).rotate(rng.uniform(0, 360), Image.Resampling.BILINEAR, expand=True)
    sprite = sprite.crop(sprite.getbbox())
    scale = np.exp(rng.uniform(*np.log(object_px))) / SPRITE
    width, height = np.clip(np.multiply(sprite.size, scale).round(), 2, most_wh).astype(int).tolist()
    return sprite.resize((width, height), Image.Resampling.BOX)


def generate_scene(
    rng: np.random.Generator,
    size_wh: tuple[int, int],
    object_px: tuple[int, int],
    shares: Sequence[float] = CLASS_SHARES,
) -> tuple[Image.Image, np.ndarray, np.ndarray]:
    """A picture, its boxes and their labels."""
    picture = _water(rng, size_wh)
    boxes, labels = np.zeros((0, 4)), []
    for _ in range(0 if rng.random() < EMPTY_SHARE else rng.integers(3, 10)):
        label = int(rng.choice(len(CLASSES), p=shares))
        sprite = _floating(rng, label, object_px, size_wh)
        width, height = sprite.size
        left, top = rng.integers(0, [size_wh[0] - width + 1, size_wh[1] - height + 1]).tolist()
        box = np.array([left, top, left + width, top + height], np.float64)
        if not intersection(boxes, box).any():
            picture.paste(sprite, (left, top), sprite)
            boxes = np.vstack([boxes, box])
            labels.append(label)
    return picture, boxes, np.array(labels, np.int64)


def write_scenes(
    folder: Path,
    counts: dict[str, int],
    size_wh: tuple[int, int] = (512, 320),
    object_px: tuple[int, int] = (18, 40),
    seed: int = 0,
    train_shares: Sequence[float] = CLASS_SHARES,
) -> None:
    """A COCO data set with `counts` images in each split."""
    require_empty(folder, "the generated scenes")
    rng = np.random.default_rng(seed)
    for split, count in counts.items():
        (folder / split).mkdir(parents=True)
        names = [f"{split}/generated_{split}_{number:04}.jpg" for number in range(count)]
        images = []
        for name in names:
            picture, boxes, labels = generate_scene(
                rng, size_wh, object_px, train_shares if split == "train" else CLASS_SHARES
            )
            picture.save(folder / name, quality=92)
            images.append(LabelledImage(str(folder / name), *size_wh, boxes, labels, np.zeros(len(labels), bool)))
        coco.write_file(folder / f"{split}.json", CLASSES, images, names)


def write_clip(path: Path, seconds: int = 20, size_wh: tuple[int, int] = (512, 320), seed: int = 0) -> int:
    """Litter that drifts to the right, at ten frames a second. Returns how many objects pass the middle."""
    rng, (width, height) = np.random.default_rng(seed), size_wh
    water, count = _water(rng, size_wh), seconds
    sprites = [_floating(rng, label, (24, 40), size_wh) for label in rng.choice(len(CLASSES), count, p=CLASS_SHARES)]
    lanes, passes = rng.uniform(0.1, 0.9, count), np.sort(rng.uniform(1, seconds - 1, count))
    speeds = width * (0.2 - 0.4 * (lanes - 0.5) ** 2)
    with closing(VideoWriter(path, size_wh)) as video:
        for now in np.arange(seconds * 10) / 10:
            picture = water.copy()
            for sprite, x, y in zip(sprites, width / 2 + (now - passes) * speeds, lanes * height, strict=True):
                picture.paste(sprite, (round(x - sprite.width / 2), round(y - sprite.height / 2)), sprite)
            video.write(np.asarray(picture), now)
    return count
