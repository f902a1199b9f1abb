"""Finding the results in a folder, or making them if it holds only photos."""

import sys
from pathlib import Path

from tqdm import tqdm

from mmfloat.errors import UserError
from mmfloat.files import write_json
from mmfloat.inference import outputs
from mmfloat.inference.detector import Detector
from mmfloat.inference.result_tables import images_beside
from mmfloat.media.kinds import Kind
from mmfloat.media.sources import find_sources
from mmfloat.review.count_results import DensityResults
from mmfloat.review.origin import Origin
from mmfloat.review.photo_results import SIGHTINGS, DetectResults, SurveyResults
from mmfloat.review.results import Results
from mmfloat.review.tracked_results import TrackedResults
from mmfloat.transport.results import CROSSINGS, RECORD, Record

TABLES = {"count": CROSSINGS, "survey": SIGHTINGS, "detect": outputs.DETECTIONS}


def table_in(folder: Path) -> tuple[str, Path] | None:
    """The command whose results these are, and its main table."""
    return next(((command, folder / name) for command, name in TABLES.items() if (folder / name).exists()), None)


def read_results(folder: Path, photos: Path | None) -> Results:
    if (folder / CROSSINGS).exists() and not (folder / RECORD).exists():
        raise UserError(f"The count in {folder} is not finished. Run its command again with --resume.")
    origin = Origin.read(folder, (table_in(folder) or ["detect"])[0], photos)
    if origin.command != "count":
        return (SurveyResults if origin.command == "survey" else DetectResults).read(folder, origin)
    record = Record.load(folder / RECORD)
    return (DensityResults if record.is_by_density else TrackedResults).read(folder, origin, record)


def detect_photos(folder: Path, out: Path) -> None:
    """With the shipped model, unless `out` already has results for just these photos."""
    sources = [source for source in find_sources([folder]) if source.is_picture]
    if videos := [source.name for source in sources if source.kind is Kind.VIDEO]:
        if len(videos) == len(sources):
            raise UserError(
                f"{folder} holds videos. Run 'mmfloat count' or 'mmfloat detect' on it, and review their results."
            )
        sources = [source for source in sources if source.kind is not Kind.VIDEO]
    listed = images_beside(out / outputs.DETECTIONS)
    if listed and [row["image"] for _, row in listed.rows()] == [source.name for source in sources]:
        return
    print(f"Searching {len(sources):,} photos with the shipped model.", file=sys.stderr)
    detector = Detector()
    out.mkdir(exist_ok=True)
    write_json(out / outputs.DETECTOR, detector.record())
    write_json(out / outputs.SOURCES, outputs.sources_record("detect", [folder], sources, detector))
    frames = outputs.with_tables(detector.search(sources), out, detector.classes)
    for _ in tqdm(frames, total=len(sources), unit="image", leave=False, disable=None):
        pass
