"""Find litter in photos, folders and videos, and write detections.csv."""

import argparse
import os
import sys
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from mmfloat.cli.common import Result, add_detector_options, add_json, add_model, open_detector, positive, unused_folder
from mmfloat.files import sole_writer

IF_INTERRUPTED = "The rows written so far are kept; images.csv lists the images that they cover."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="a photo, a video, a folder or a glob")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder in work_dirs")
    parser.add_argument("--pictures", action="store_true", help="also write annotated pictures and videos")
    parser.add_argument("--labels", choices=("coco", "yolo", "voc"), help="also write a data set, to correct")
    parser.add_argument("--every", type=positive, default=1, metavar="N", help="search every Nth frame of a video")
    parser.add_argument("--overwrite", action="store_true", help="replace the tables and pictures in DIR")
    add_model(parser)
    add_detector_options(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> Result:
    with ExitStack() as held:
        return _detect(args, held)


def _detect(args: argparse.Namespace, held: ExitStack) -> Result:
    from tqdm import tqdm

    from mmfloat.inference import outputs
    from mmfloat.media.sources import find_sources, frames_of

    started, sources = time.perf_counter(), find_sources(args.sources)
    detector = open_detector(args)
    out = args.out or unused_folder(Path("work_dirs", "detect"))
    held.enter_context(sole_writer(out))
    outputs.prepare_folder(out, sources, args.pictures, bool(args.labels), args.overwrite)
    frames = outputs.with_tables(detector.pipeline.run(frames_of(sources, args.every)), out, detector.classes)
    if args.pictures:
        frames = outputs.with_pictures(frames, out, detector.classes)
    if args.labels:
        root = Path(os.path.normpath(sources[0].path[: -len(sources[0].name)]))
        frames = outputs.with_labels(frames, out, detector.classes, args.labels, root)

    labels: Counter[int] = Counter()
    searched, tiled, tiles, skipped = 0, 0, 0, {}
    total = None if any(source.is_video for source in sources) else len(sources)
    for frame in tqdm(frames, total=total, unit="image", leave=False, disable=None):
        if frame.error:
            skipped[frame.name] = frame.error
            tqdm.write(f"mmfloat: skipped {frame.name}: {frame.error}", sys.stderr)
            continue
        searched += 1
        if frame.tiles > 1:
            tiled, tiles = tiled + 1, tiles + frame.tiles
        labels.update(frame.detections.labels.tolist())

    counts = {name: labels[label] for label, name in enumerate(detector.classes)}
    scale, img_scale = detector.pipeline.tiling.scale, detector.info.img_scale
    tiling = f"None was tiled; the network's input is {img_scale} px."
    if tiled:
        tiling = f"Tiled: {tiled:,}, into {tiles:,} tiles of up to {img_scale} px at scale {scale:g}."
    elif not detector.info.tile_scale:
        tiling += " This model was trained on whole frames, so it tiles only with --tile."
    lines = [
        f"Images searched: {searched:,}, in {time.perf_counter() - started:.1f} s on {detector.describe()}.",
        tiling,
        f"Detections with a score above {detector.score_threshold:.3g}:",
        *(f"  {name}: {count:,}" for name, count in counts.items()),
        *([f"Files that could not be read: {len(skipped):,}; {outputs.IMAGES} names them."] if skipped else []),
        f"Results: {out}",
        *([f"Once you have corrected the labels: mmfloat train --data {out / outputs.LABELS}"] if args.labels else []),
    ]
    summary = {"images": searched, "tiled": tiled, "counts": counts, "skipped": skipped, "out": str(out)}
    summary |= {"score_threshold": detector.score_threshold, "backend": detector.describe()}
    return Result("\n".join(lines), summary, int(bool(skipped)))
