"""Turn a flight's photos or an orthomosaic into counts of objects, a map and waypoints."""

import argparse
from collections import Counter
from pathlib import Path
from typing import Any

from mmfloat.cli.common import Result, add_detections_or_model, add_json, detector_unless_given, unused_folder

MAX_ROWS = 20
_SETTINGS = {
    "water_level": ("METRES", "above the take-off point, so -3 from a bank 3 m high (default: 0)"),
    "height": ("METRES", "above the take-off point, for photos that record none"),
    "pitch": ("DEGREES", "for photos that record none: -90 looks straight down"),
    "min_size": ("METRES", "count only objects whose long side is at least this"),
    "gps_error": ("METRES", "a photo's standard error along each axis, unless it has RTK (default: 2)"),
    "max_drift": ("M/S", "the fastest current to allow for (default: 2)"),
    "max_gap_minutes": ("M", "photos further apart in time are never merged (default: 15)"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("photos", nargs="+", metavar="PHOTOS", help="folders, photos, GeoTIFF files or globs")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder in work_dirs")
    add_detections_or_model(parser)
    parser.add_argument(
        "--area", type=Path, metavar="FILE", help="the water or its reaches: GeoJSON, KML, GeoPackage or Shapefile"
    )
    parser.add_argument("--poses", type=Path, metavar="CSV", help="image,lat,lon,height,yaw,pitch,roll,focal_35mm,time")
    for name, (unit, words) in _SETTINGS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=float, metavar=unit, help=words)
    parser.add_argument("--no-heading-check", action="store_true", help="trust the recorded headings, to save time")
    parser.add_argument("--base-map", action="store_true", help="show OpenStreetMap, which tells it the location")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier survey in DIR")
    add_json(parser)


def _count_lines(summary: dict[str, Any]) -> list[str]:
    from mmfloat.reports.pages import rounded

    def told(row: dict[str, Any]) -> str:
        if not row["hectares"]:
            return "no photo shows it"
        total, low, high, density = map(rounded, (row["total"], *row["total_interval"], row["objects_per_hectare"]))
        return f"{total} (95 %: {low} to {high}) on {rounded(row['hectares'], 3)} ha, or {density} a hectare"

    visits = summary["visits"] if summary["visits"][1:] else []
    return [
        f"Objects: {told(summary)}",
        *(f"  {name}: {rounded(total)}" for name, total in summary["objects"].items()),
        *(
            f"{row.get('name') or row.get('date') or 'No date'}: {told(row)}"
            for row in [*summary["reaches"], *visits][:MAX_ROWS]
        ),
    ]


def run(args: argparse.Namespace) -> Result:
    from mmfloat.survey.run import REPORT, run_survey

    out = args.out or unused_folder(Path("work_dirs", "survey"))
    survey = run_survey(
        args.photos,
        out,
        detector=detector_unless_given(args),
        detections=args.detections,
        poses=args.poses,
        area=args.area,
        base_map=args.base_map,
        overwrite=args.overwrite,
        check_headings=not args.no_heading_check,
        **{name: getattr(args, name) for name in _SETTINGS if getattr(args, name) is not None},
    )
    summary = survey.summary()
    placed = f"Images placed: {summary['placed_photos']:,} of {summary['photos']:,}."
    lines = [placed if survey.footprints else "No photo could be placed, so the counts are per photo and over time."]
    lines += [
        f"  {count:,}: {why}" for why, count in Counter(x.problem for x in survey.photos if x.problem).most_common(5)
    ]
    if summary["headings"]:
        lines.append(f"Headings: {', '.join(f'{count:,} {state}' for state, count in summary['headings'].items())}.")
    if summary["hectares"]:
        lines += _count_lines(summary)
    if unplaced := sum(summary["unplaced_sightings"].values()):
        lines.append(f"Detections without a position: {unplaced:,}")
    lines += survey.notes
    unread = any(photo.path and not photo.searched for photo in survey.photos)
    return Result("\n".join([*lines, f"Report: {out / REPORT}"]), summary, int(unread))
