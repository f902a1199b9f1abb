"""Check results, correct their count and teach the model, in a page on this computer."""

import argparse
from pathlib import Path

from mmfloat.cli.common import Result

IF_INTERRUPTED = "Every decision that the page confirmed is saved."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="results of detect, survey or count; or photos")
    parser.add_argument("--photos", type=Path, metavar="DIR", help="where the photos or videos are, if they have moved")
    parser.add_argument("--port", type=int, metavar="N", help="default: 8765, or else any free one")
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")


def run(args: argparse.Namespace) -> Result:
    from mmfloat.reports.pages import REPORT
    from mmfloat.review.review import CHECKED
    from mmfloat.review.server import serve

    review = serve(args.folder, args.photos, args.port, not args.no_browser)
    return Result(f"Checked tables and report: {args.folder / CHECKED / REPORT}" if review.is_published else "")
