"""Find litter in photos, folders and videos, and write detections.csv."""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

from mmfloat.cli.common import (
    WRITTEN_FORMATS,
    Result,
    add_detector_options,
    add_json,
    add_model,
    add_resume,
    folder_to_write,
    open_detector,
    positive,
)
from mmfloat.files import sole_writer, write_json
from mmfloat.team import Team, joined_team

IF_INTERRUPTED = (
    "The rows written so far are kept; images.csv lists the images that they cover. "
    "With --overwrite they are in the folder 'unfinished', and the earlier results are as they were. "
    "The same command with --resume goes on from there."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="a photo, a GeoTIFF, a video, a folder or a glob")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder in work_dirs")
    parser.add_argument("--pictures", action="store_true", help="also write annotated pictures and videos")
    parser.add_argument("--labels", choices=WRITTEN_FORMATS, help="also write a data set, to correct")
    parser.add_argument("--every", type=positive, default=1, metavar="N", help="search every Nth frame of a video")
    parser.add_argument("--overwrite", action="store_true", help="replace the tables and pictures in DIR")
    add_resume(parser)
    add_model(parser)
    add_detector_options(parser)
    add_json(parser)


def run(args: argparse.Namespace) -> Result:
    with ExitStack() as held:
        return _detect(args, held.enter_context(joined_team()), held)


def _detect(args: argparse.Namespace, team: Team, held: ExitStack) -> Result:
    from tqdm import tqdm

    from mmfloat.inference import outputs
    from mmfloat.inference.portions import Portions
    from mmfloat.inference.progress import Progress
    from mmfloat.inference.summary import ScaleTally
    from mmfloat.media.frames import Frame
    from mmfloat.media.kinds import Kind
    from mmfloat.media.sources import find_sources, folder_of_names

    started, sources = time.perf_counter(), find_sources(args.sources)
    detector = open_detector(args, threads=args.threads or team.threads)
    out = team.from_leader(lambda: folder_to_write(args, "detect"))
    portions = Portions(detector.pipeline, sources, args.every)

    def make_plan() -> dict[str, Any]:
        if replaces := outputs.check_folder(out, sources, args.pictures, bool(args.labels), args.overwrite):
            outputs.start_beside(out)
        edges = portions.plan()
        return {"parts": len(edges) - 1, "edges": edges, "replaces": replaces, "runtime": detector.runtime}

    def begin() -> Progress:
        held.enter_context(sole_writer(out))
        asked = {"--every": args.every, "--pictures": args.pictures, "--labels": args.labels}
        job = {"command": "detect", "set of files": [each.name for each in sources], **detector.job(), **asked}
        return Progress.begin(out / outputs.DETECTIONS, job, args.resume, make_plan)

    progress = team.from_leader(begin)
    if progress.is_finished:
        return Result(*progress.plan["outcome"]) if team.leads else Result()
    edges, replaces = progress.plan["edges"], progress.plan["replaces"]
    folder = out / outputs.UNFINISHED if replaces else out
    if progress.plan["runtime"] != detector.runtime:
        portions = Portions((detector := detector.on(progress.plan["runtime"])).pipeline, sources, args.every)
    copies = [each.name for each in sources if each.kind is Kind.COPY]
    is_counted = team.size == 1 and not progress.is_resumed and all(each.kind is not Kind.VIDEO for each in sources)

    def then(frames: Iterator[Frame]) -> Iterator[Frame]:
        frames = outputs.with_pictures(frames, folder, detector.classes) if args.pictures else frames
        total = len(sources) - len(copies) if is_counted else None
        return iter(tqdm(frames, total=total, unit="image", leave=False, disable=None if team.leads else True))

    numbered = progress.in_order(
        team,
        lambda parts: portions.search(edges, parts, then),
        lambda number, record: portions.kept_frame(edges[number], record),
    )
    if not team.leads:
        return Result()
    write_json(folder / outputs.DETECTOR, detector.record())
    write_json(
        folder / outputs.SOURCES, outputs.sources_record("detect", args.sources, sources, detector, every=args.every)
    )
    strangers = [Frame(each.name, error=each.problem) for each in sources if each.kind is Kind.UNKNOWN]
    frames = outputs.with_tables(chain((frame for _, frame in numbered), strangers), folder, detector.classes)
    if args.labels:
        root = Path(folder_of_names(sources[0].path, sources[0].name))
        frames = outputs.with_labels(frames, folder, detector.classes, args.labels, root)

    labels: Counter[int] = Counter()
    problems: dict[str, list[str]] = {}
    tally = ScaleTally()
    for frame in frames:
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
    outcome = "\n".join(lines), summary, int(len(problems) > len(strangers))
    progress.finish(outcome)
    return Result(*outcome)
