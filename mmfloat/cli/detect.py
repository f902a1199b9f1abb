"""Find litter in photos, folders and videos, and write detections.csv."""

import argparse
import sys
import time
from collections import Counter
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from mmfloat.cli.common import (
    WRITTEN_FORMATS,
    Result,
    add_detector_options,
    add_json,
    add_model,
    open_detector,
    positive,
    unused_folder,
)
from mmfloat.files import sole_writer, write_json

IF_INTERRUPTED = (
    "The rows written so far are kept; images.csv lists the images that they cover. "
    "With --overwrite they are in the folder 'unfinished', and the earlier results are as they were."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="a photo, a GeoTIFF, a video, a folder or a glob")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder in work_dirs")
    parser.add_argument("--pictures", action="store_true", help="also write annotated pictures and videos")
    parser.add_argument("--labels", choices=WRITTEN_FORMATS, help="also write a data set, to correct")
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
    from mmfloat.inference.summary import ScaleTally
    from mmfloat.media.frames import Frame
    from mmfloat.media.kinds import Kind
    from mmfloat.media.sources import find_sources, folder_of_names

    started, sources = time.perf_counter(), find_sources(args.sources)
    detector = open_detector(args)
    out = args.out or unused_folder(Path("work_dirs", "detect"))
    held.enter_context(sole_writer(out))
    replaces = outputs.check_folder(out, sources, args.pictures, bool(args.labels), args.overwrite)
    folder = outputs.start_beside(out) if replaces else out

    write_json(folder / outputs.DETECTOR, detector.record())
    strangers = [Frame(each.name, error=each.problem) for each in sources if each.kind is Kind.UNKNOWN]
    write_json(
        folder / outputs.SOURCES, outputs.sources_record("detect", args.sources, sources, detector, every=args.every)
    )
    frames = outputs.with_tables(chain(detector.search(sources, args.every), strangers), folder, detector.classes)
    if args.pictures:
        frames = outputs.with_pictures(frames, folder, detector.classes)
    if args.labels:
        root = Path(folder_of_names(sources[0].path, sources[0].name))
        frames = outputs.with_labels(frames, folder, detector.classes, args.labels, root)

    labels: Counter[int] = Counter()
    problems: dict[str, list[str]] = {}
    tally, copies = ScaleTally(), [each.name for each in sources if each.kind is Kind.COPY]
    total = None if any(each.kind is Kind.VIDEO for each in sources) else len(sources) - len(copies)
    for frame in tqdm(frames, total=total, unit="image", leave=False, disable=None):
        labels.update(tally.add(frame).detections.labels.tolist())
        if frame.error:
            problems.setdefault(frame.name, []).append(frame.error)
            tqdm.write(f"mmfloat: skipped {frame.name}: {frame.error}", sys.stderr)
    scales = tally.records()
    searched = sum(each["images"] for each in scales)
    if replaces and searched:
        outputs.take_over(folder := out)

    counts = {name: labels[label] for label, name in enumerate(detector.classes)}
    lines = [f"Images searched: {searched:,}, in {time.perf_counter() - started:.1f} s on {detector.describe()}."]
    lines += [f"  {line}" for line in tally.lines()] + tally.notes
    lines.append(f"Detections with a score above {detector.score_threshold:.3g}:")
    lines += [f"  {name}: {count:,}" for name, count in counts.items()]
    if problems:
        lines.append(
            f"Files that could not be read, wholly or in part: {len(problems):,}; {outputs.IMAGES} names them."
        )
    if copies:
        lines.append(f"Cameras' raw copies and previews that were skipped: {len(copies):,}, such as {copies[0]}.")
    lines.append(f"Results: {folder}")
    if args.labels:
        lines.append(f"Once you have corrected the labels: mmfloat train --data {folder / outputs.LABELS}")
    summary = {
        "images": searched,
        "tiled": sum(each["images"] for each in scales if each["tiles"] > 1),
        "counts": counts,
        "skipped": {name: "; ".join(causes) for name, causes in problems.items()},
        "out": str(folder),
        "score_threshold": detector.score_threshold,
        "backend": detector.describe(),
        "scales": scales,
        "copies": copies,
        "notes": tally.notes,
    }
    return Result("\n".join(lines), summary, int(len(problems) > len(strangers)))
