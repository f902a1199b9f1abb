"""Videos with a known count, made from real pictures."""

import itertools
from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np
from PIL import Image

from mmfloat.datasets.labels import LabelledImage
from mmfloat.media.images import read_image
from mmfloat.media.video import read_video
from mmfloat.ops.boxes import centres

RATE = 25


def encode(path: Path, frames: Iterable[np.ndarray]) -> None:
    """H.264 with B-frames, as cameras and editors write it."""
    with av.open(path, "w") as container:
        stream = container.add_stream("libx264", RATE, options={"preset": "veryfast", "crf": "21"})
        for number, pixels in enumerate(frames):
            if not number:
                stream.height, stream.width = pixels.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")))
        container.mux(stream.encode())


def scrolled(path: Path, images: list[LabelledImage], size_wh: tuple[int, int], step: int, axis: int) -> int:
    """Frames joined end to end move `step` pixels a frame, to the left (axis 0) or up. Returns the labels that pass."""
    strip, side = np.concatenate([read_image(image.path, size_wh) for image in images], 1 - axis), size_wh[axis]
    starts = range(0, side * (len(images) - 1), step)
    encode(path, (strip[start : start + side] if axis else strip[:, start : start + side] for start in starts))
    places = np.concatenate(
        [number + centres(x.boxes)[:, axis] / (x.width, x.height)[axis] for number, x in enumerate(images)]
    )
    return int(((places > 0.5) & (places < len(images) - 0.5)).sum())


def drifting(path: Path, water: Path, cutouts: Path, lanes: np.ndarray, seconds: int, seed: int) -> int:
    """Cut-outs drift over a clip that plays back and forth, one a second. Returns how many pass half way.

    `lanes` is (2, 2, 2): for each bank, where an object appears and where it leaves.
    """
    rng, files = np.random.default_rng(seed), sorted(cutouts.glob("*/*.png"))
    backs = [Image.fromarray(frame.pixels) for frame in read_video("", str(water), 1) if frame.pixels is not None]
    count, sprites = seconds + 20, []
    for index in rng.choice(len(files), count, replace=False):
        sprite = Image.open(files[index]).convert("RGBA").rotate(rng.uniform(0, 360), Image.Resampling.BILINEAR, True)
        sprite = sprite.crop(sprite.getbbox())
        scale = rng.uniform(35, 70) / max(sprite.size)
        sprites.append(sprite.resize((max(round(sprite.width * scale), 2), max(round(sprite.height * scale), 2))))
    across, passes = rng.uniform(0.05, 0.95, count), rng.uniform(-10, seconds + 10, count)
    ways, paces = lanes[0] + across[:, None, None] * (lanes[1] - lanes[0]), 0.14 - 0.3 * (across - 0.5) ** 2

    def frame(number: int, back: Image.Image) -> np.ndarray:
        picture, shares = back.copy(), 0.5 + (number / RATE - passes) * paces
        for at in np.flatnonzero(np.abs(shares - 0.5) < 0.5):
            x, y = ways[at, 0] + shares[at] * (ways[at, 1] - ways[at, 0]) - np.divide(sprites[at].size, 2)
            picture.paste(sprites[at], (round(x), round(y)), sprites[at])
        return np.asarray(picture)

    encode(path, map(frame, range(seconds * RATE), itertools.cycle(backs + backs[-2:0:-1])))
    return int(((passes > 0) & (passes < seconds)).sum())


def repeated(path: Path, source: Path, times: int) -> None:
    """One video that plays `source` so many times, without encoding it again."""
    with av.open(path, "w") as target:
        stream, offset = None, 0
        for _ in range(times):
            with av.open(source) as container:
                stream = stream or target.add_stream_from_template(container.streams.video[0])
                for packet in container.demux():
                    if packet.pts is not None and packet.dts is not None:
                        packet.pts, packet.dts, packet.stream = packet.pts + offset, packet.dts + offset, stream
                        target.mux(packet)
                offset += container.streams.video[0].duration or 0
