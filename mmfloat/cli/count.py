"""Count the litter that passes a fixed camera: items an hour, from video or stills."""

import argparse
from pathlib import Path
from typing import Any

from mmfloat.cli.common import (
    Result,
    add_detections_or_model,
    add_json,
    add_resume,
    detector_unless_given,
    folder_to_write,
)
from mmfloat.team import joined_team

IF_INTERRUPTED = (
    "The crossings so far are kept in crossings.csv. "
    "With --overwrite they are in the folder 'unfinished', and the earlier results are as they were. "
    "The same command with --resume goes on from the clip that was interrupted."
)
_SETTINGS = ("line", "line_metres", "water_level", "region", "downstream", "speed", "interval")


def _pixel(text: str) -> list[float]:
    """'10,20' and '10 20' are the same."""
    try:
        return [float(part) for part in text.replace(",", " ").split()]
    except ValueError:
        raise argparse.ArgumentTypeError(f"must be numbers of pixels, not '{text}'") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("footage", nargs="*", metavar="FOOTAGE", help="a video, or a folder of clips or of stills")
    parser.add_argument("--out", type=Path, metavar="DIR", help="default: a new folder in work_dirs")
    parser.add_argument(
        "--line", nargs=4, type=float, metavar=("X1", "Y1", "X2", "Y2"), help="in pixels (default: across the flow)"
    )
    parser.add_argument(
        "--line-metres", "--line-meters", type=float, metavar="M", help="the line's length on the water"
    )
    parser.add_argument("--control-points", type=Path, metavar="CSV", help="x,y,east,north[,up] of four or more points")
    parser.add_argument("--water-level", type=float, metavar="M", help="in the heights of the control points")
    parser.add_argument(
        "--region", nargs="+", type=_pixel, metavar="X Y", help="the water: two corners, or a polygon's"
    )
    parser.add_argument(
        "--downstream",
        choices=("left", "right", "up", "down"),
        help="in the picture (default: the way that most objects go)",
    )
    parser.add_argument("--speed", type=float, metavar="M/S", help="of the water, for stills too far apart to track")
    parser.add_argument(
        "--interval", type=float, metavar="SECONDS", help="between frames, if their own times are missing or untrue"
    )
    parser.add_argument("--video", action="store_true", help="also write annotated videos")
    parser.add_argument("--overwrite", action="store_true", help="replace an earlier count in DIR")
    add_resume(parser)
    add_detections_or_model(parser)
    add_json(parser)


def summary_lines(summary: dict[str, Any]) -> list[str]:
    from mmfloat.reports.pages import rounded

    def told(key: str) -> str:
        return "{} (95 %: {} to {})".format(*map(rounded, (summary[key], *summary[f"{key}_interval"])))

    ways = f"{summary['downstream']:,} downstream, {summary['upstream']:,} upstream"
    lines = [f"Items that passed in {summary['seconds']:,.1f} s: {rounded(summary['total'])}"]
    lines[0] += f" ({ways})" if summary["method"] == "tracking" else " (from density and speed)"
    lines += [
        f"  {name}: {rounded(total)}" for name, total in summary["objects"].items() if len(summary["objects"]) > 1
    ]
    lines += [f"Items an hour: {told('per_hour')}"] if summary["seconds"] else []
    if summary["per_hour_per_metre"] is not None:
        lines.append(f"Items an hour per metre: {told('per_hour_per_metre')}, over {summary['line_metres']:.1f} m")
    lines += [f"Left out: {name}: {cause}" for name, cause in list(summary["left_out"].items())[:10]]
    return lines + summary["notes"]


def run(args: argparse.Namespace) -> Result:
    from mmfloat.reports.pages import REPORT
    from mmfloat.transport import run_count

    args.region = args.region and [value for part in args.region for value in part]
    with joined_team() as team:
        out = team.from_leader(lambda: folder_to_write(args, "count"))
        transport = run_count(
            args.footage,
            out,
            detector=detector_unless_given(args, threads=args.threads or team.threads),
            detections=args.detections,
            control_points=args.control_points,
            video=args.video,
            overwrite=args.overwrite,
            resume=args.resume,
            team=team,
            **{name: getattr(args, name) for name in _SETTINGS},
        )
    if not team.leads:
        return Result()
    summary = transport.summary()
    text = "\n".join([*summary_lines(summary), f"Report: {out / REPORT}"])
    return Result(text, summary | {"out": str(out)}, int(bool(summary["left_out"])))
