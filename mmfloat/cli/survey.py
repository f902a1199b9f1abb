"""Turn a flight's photos into counts of objects, a map and waypoints."""

import argparse
from collections import Counter
from pathlib import Path

from mmfloat.cli.common import Result, add_detector_options, add_json, add_model, open_detector, unused_folder
from mmfloat.errors import UserError

_SETTINGS = {
    "water_level": ("METRES", "above the take-off point, so -3 from a bank 3 m high (default: 0)"),
    "gps_error": ("METRES", "a photo's standard error along each axis (default: 2)"),
    "max_drift": ("M/S", "the fastest current to allow for (default: 1)"),
    "max_gap_minutes": ("M", "photos further apart in time are never merged (default: 15)"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("photos", nargs="+", metavar="PHOTOS", help="folders, photos or globs")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder in work_dirs")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--detections", type=Path, metavar="CSV", help="use these instead of running a model")
    add_model(source)
    add_detector_options(parser)
    parser.add_argument("--poses", type=Path, metavar="CSV", help="image,lat,lon,height,yaw,pitch,roll,focal_35mm,time")
    for name, (unit, words) in _SETTINGS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=float, metavar=unit, help=words)
    parser.add_argument("--no-heading-check", action="store_true", help="trust the recorded headings, to save time")
    parser.add_argument("--base-map", action="store_true", help="show OpenStreetMap, which tells it the location")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier survey in DIR")
    add_json(parser)


def run(args: argparse.Namespace) -> Result:
    from mmfloat.survey.run import REPORT, run_survey

    if args.detections and (args.score_threshold, args.tile, args.tile_scale) != (None, None, None):
        raise UserError("--detections are used as they are. Give the threshold and tiling to 'mmfloat detect'.")
    out = args.out or unused_folder(Path("work_dirs", "survey"))
    survey = run_survey(
        args.photos,
        out,
        detector=None if args.detections else open_detector(args),
        detections=args.detections,
        poses=args.poses,
        base_map=args.base_map,
        overwrite=args.overwrite,
        check_headings=not args.no_heading_check,
        **{name: getattr(args, name) for name in _SETTINGS if getattr(args, name) is not None},
    )
    summary = survey.summary()
    placed = f"Photos placed: {summary['placed_photos']:,} of {summary['photos']:,}."
    lines = [placed if survey.footprints else "No photo could be placed, so the counts are per photo and over time."]
    lines += [f"  {count:,}: {why}" for why, count in Counter(summary["left_out"].values()).most_common(5)]
    if survey.footprints:
        lines.append(f"Headings: {', '.join(f'{count:,} {state}' for state, count in summary['headings'].items())}.")
        lines.append(f"Objects on {survey.hectares:,.2f} ha: {len(survey.objects):,}")
        lines += [f"  {name}: {count:,}" for name, count in summary["objects"].items()]
    if unplaced := sum(summary["unplaced_sightings"].values()):
        lines.append(f"Detections without a position: {unplaced:,}")
    lines += survey.notes
    unread = any(photo.path and not photo.searched for photo in survey.photos)
    return Result("\n".join([*lines, f"Report: {out / REPORT}"]), summary, int(unread))
