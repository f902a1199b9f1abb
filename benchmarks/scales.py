"""Whether a model's counts and scores hold when the same frames come at other widths, or side by side in a mosaic."""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import print_table
from mmfloat import Detector
from mmfloat.datasets.formats.reading import read_data
from mmfloat.datasets.labels import LabelledImage
from mmfloat.evaluation.scoring import evaluate
from mmfloat.media.sources import find_sources
from mmfloat.ops.placement import fitted_size

WIDTHS = (640, 960, 1280, 1920, 2560, 2561, 3840, 5312)
# A frame's width, and how many frames lie along each side.
MOSAICS = ((1024, 2), (1024, 4), (1280, 2), (1280, 3), (1920, 2))
FIXED_SCALES = (0.45, 0.55, 0.65, 0.8, 0.9, 1.0, 1.2)


def write_mosaics(frames: list[LabelledImage], width: int, across: int, folder: Path) -> list[LabelledImage]:
    size_wh, mosaics = np.array(fitted_size(frames[0].width, frames[0].height, width)), []
    for start in range(0, len(frames) - across**2 + 1, across**2):
        picture, parts = Image.new("RGB", (size_wh * across).tolist()), []
        for cell, frame in enumerate(frames[start : start + across**2]):
            corner = size_wh * divmod(cell, across)
            picture.paste(Image.open(frame.path).resize(size_wh.tolist(), Image.Resampling.BICUBIC), corner.tolist())
            parts.append(frame.object_boxes * width / frame.width + np.tile(corner, 2))
        picture.save(path := str(folder / f"{start}.jpg"), quality=92)
        labels = np.zeros(len(boxes := np.vstack(parts)), int)
        mosaics.append(LabelledImage(path, *picture.size, boxes, labels, labels > 0))
    return mosaics


def choose(model: Path | None, folder: Path) -> tuple[float, float]:
    """The scale and the seconds that choosing it took, with a new detector."""
    pipeline, sources, started = Detector(model).pipeline, find_sources([folder]), time.perf_counter()
    chooser, frames = next(pipeline.by_source(sources))
    frame = chooser(next(frames))
    assert frame.scale and frame.size_wh
    return frame.scale.long_side / max(frame.size_wh), time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="Jakarta, or other frames of one size and one class")
    parser.add_argument("--model", type=Path, help="default: the shipped one")
    args = parser.parse_args()
    frames, detector, rows = read_data(args.data).split("val"), Detector(args.model), []
    for width in WIDTHS:
        with tempfile.TemporaryDirectory() as folder:
            write_mosaics(frames, width, 1, Path(folder))
            scale, seconds = choose(args.model, Path(folder))
            rows.append(
                [width, f"{scale:.2f}", f"{seconds:.2f}", sum(len(x.detections) for x in detector.stream(folder))]
            )
    print_table(["Width", "Scale", "Seconds to choose", "Count"], rows)

    def score(mosaics: list[LabelledImage], fixed: float | None) -> float:
        pipeline = replace(detector.scoring, scales=detector.info.scales(tile_scale=fixed))
        return evaluate(mosaics, ["litter"], [x.detections for x in pipeline.on_labelled(mosaics)]).metrics["mAP"]

    rows = []
    for width, across in MOSAICS:
        with tempfile.TemporaryDirectory() as folder:
            mosaics = write_mosaics(frames, width, across, Path(folder))
            best, fixed = max((score(mosaics, each), each) for each in FIXED_SCALES)
            figures = (*choose(args.model, Path(folder)), fixed), (score(mosaics, None), best)
            rows.append(
                [
                    f"{across}x{across} of {width} px",
                    *(f"{x:.2f}" for x in figures[0]),
                    *(f"{x:.3f}" for x in figures[1]),
                ]
            )
    print_table(["Mosaics", "Scale", "Seconds to choose", "Best fixed scale", "mAP50-95", "At the best"], rows)


if __name__ == "__main__":
    main()
