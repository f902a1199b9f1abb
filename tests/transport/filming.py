"""Hand-made footage: each object is a function from seconds to its middle, or to None while it is unseen."""

import csv
from contextlib import closing
from pathlib import Path

import numpy as np

from mmfloat.media.video_writing import VideoWriter

SIZE, LINE = (640, 360), ("--line", 320, 0, 320, 360)


def drifter(passes, y, speed=80, hidden=(0, 0)):
    return lambda now: None if hidden[0] < now < hidden[1] else (320 + (now - passes) * speed, y)


def boxes_at(objects, now):
    middles = [xy for each in objects if (xy := each(now)) and 0 < xy[0] < SIZE[0] and 0 < xy[1] < SIZE[1]]
    return [(x - 10, y - 8, x + 10, y + 8) for x, y in middles]


def write_table(path, objects, frames, name="litter"):
    """`frames` maps names to seconds."""
    with open(path, "w", newline="", encoding="utf-8") as file:
        rows = ([image, name, 0.8, *box] for image, now in frames.items() for box in boxes_at(objects, now))
        csv.writer(file).writerows([["image", "class", "score", "x1", "y1", "x2", "y2"], *rows])
    return path


def write_clip(path, objects, times):
    """Returns the frames' names and seconds."""
    Path(path).parent.mkdir(exist_ok=True, parents=True)
    with closing(VideoWriter(Path(path), SIZE)) as video:
        for now in times:
            pixels = np.full((*SIZE[::-1], 3), 60, np.uint8)
            for x1, y1, x2, y2 in np.clip(boxes_at(objects, now), 0, None).astype(int):
                pixels[y1:y2, x1:x2] = 255, 0, 0
            video.write(pixels, now)
    return {f"{Path(path).name}#{number}": now for number, now in enumerate(times)}


def filmed(objects, seconds=20, rate=5, name="litter"):
    """The arguments of a count."""
    frames = write_clip("clip.mp4", objects, np.arange(seconds * rate) / rate)
    return "count", "clip.mp4", "--detections", write_table("found.csv", objects, frames, name), "--out", "out"


FIVE = [drifter(3 + 3.1 * number, 40 + 65 * number) for number in range(5)]
