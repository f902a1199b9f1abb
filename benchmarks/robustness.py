"""Scores under disturbances. They are written apart from training's own, though glare and blur are of the same kind."""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from benchmarks.harness import print_table
from mmfloat import Detector
from mmfloat.datasets.formats.reading import read_data
from mmfloat.evaluation.scoring import evaluate
from mmfloat.media.frames import Frame
from mmfloat.media.images import read_image
from mmfloat.ops.placement import round_up
from mmfloat.ops.scales import Scales


def glare(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A sun spot a third of the frame wide, with glints around it."""
    height, width = pixels.shape[:2]
    y, x = np.ogrid[:height, :width]
    glow = np.exp(-((x - rng.uniform(0, width)) ** 2 + (y - rng.uniform(0, height)) ** 2) / (width / 6) ** 2)
    glints = cv2.GaussianBlur((rng.random(glow.shape) < 0.004 * glow**0.5).astype(np.float32), (0, 0), 1.2) * 12
    return (pixels + (255 - pixels) * (0.7 * glow + glints).clip(0, 1)[..., None]).astype(np.uint8)


def motion_blur(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Over 11 px, in any direction."""
    line = np.zeros((11, 11), np.float32)
    line[5] = 1
    kernel = cv2.warpAffine(line, cv2.getRotationMatrix2D((5, 5), rng.uniform(0, 180), 1), (11, 11))
    return cv2.filter2D(pixels, -1, kernel / kernel.sum())


def water_colour(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Muddy, green or blue."""
    casts = ((1.1, 0.9, 0.6), (0.7, 1.0, 0.7), (0.6, 0.85, 1.1))
    return (pixels * np.array(casts[rng.integers(3)])).clip(0, 255).astype(np.uint8)


def jpeg_loss(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.asarray(cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 20])[1], cv2.IMREAD_COLOR))


def unchanged(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return pixels


# Each with the scale at which the network sees the objects.
DISTURBANCES: dict[str, tuple[Callable[[np.ndarray, np.random.Generator], np.ndarray], float]] = {
    "None": (unchanged, 1),
    "Glare": (glare, 1),
    "Motion blur": (motion_blur, 1),
    "Water colour": (water_colour, 1),
    "JPEG quality 20": (jpeg_loss, 1),
    "Half scale": (unchanged, 0.5),
    "Double scale": (unchanged, 2),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path)
    parser.add_argument("--data", required=True)
    args = parser.parse_args()
    data = read_data(args.data)
    images = data.split("val")
    detectors = [Detector(model) for model in args.models]
    rows = []
    for name, (disturb, scale) in DISTURBANCES.items():
        rng, row = np.random.default_rng(0), [name]
        disturbed = [disturb(read_image(image.path), rng) for image in images]
        for detector in detectors:
            pipeline = replace(detector.scoring, scales=Scales(round_up(detector.info.img_scale * scale)))
            found = [frame.detections for frame in pipeline.run(Frame("", pixels=pixels) for pixels in disturbed)]
            # A user cannot choose a new threshold for each condition, so misses are counted at the model's own.
            kept = [each[each.scores > (detector.info.score_threshold or 0)] for each in found]
            everything, confident = (evaluate(images, data.classes, each).metrics for each in (found, kept))
            row += [f"{everything['mAP']:.3f}", f"{confident['miss_rate_floor']:.3f}"]
        rows.append(row)
    print_table(
        ["Disturbance", *(f"{model.stem}: {figure}" for model in args.models for figure in ("mAP50-95", "miss rate"))],
        rows,
    )


if __name__ == "__main__":
    main()
