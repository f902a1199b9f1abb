"""A whole survey, from photos to files."""

import math
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from mmfloat.errors import UserError
from mmfloat.files import replacing_all, sole_writer
from mmfloat.geo.pose import Pose, pose_or_problem
from mmfloat.inference.detector import Detector
from mmfloat.inference.model_info import SHIPPED_MODEL
from mmfloat.media.kinds import Kind
from mmfloat.media.sources import Source, find_sources
from mmfloat.survey import outputs
from mmfloat.survey.detections_table import with_detections
from mmfloat.survey.mapping import Settings, Survey, map_litter
from mmfloat.survey.photo import MAX_DETECTIONS_PER_PHOTO, Photo, read_photo
from mmfloat.survey.poses_table import with_poses
from mmfloat.survey.report import write_report

REPORT = "report.html"
_WRITERS = {
    "sightings.csv": outputs.write_sightings,
    "photos.csv": outputs.write_photos,
    "objects.geojson": outputs.write_geojson,
    "waypoints.gpx": outputs.write_waypoints,
}
SHIPPED_NOTE = (
    "The shipped model takes rocks, pale leaves and other things on land for litter, and misses real litter too. "
    "Look at what it found before you use its counts."
)


def _photo_of(source: Source) -> Photo:
    if source.kind is Kind.VIDEO:
        return Photo(source.name, problem="videos are not surveyed", searched=False)
    if source.problem:
        return Photo(source.name, source.path, problem=source.problem, searched=False)
    return read_photo(source.name, source.path)


def _searched(detector: Detector, photos: Sequence[Photo], sources: Sequence[Source]) -> list[Photo]:
    readable = [photo for photo in photos if photo.searched]
    frames = detector.search([source for source, photo in zip(sources, photos, strict=True) if photo.searched])
    progress = tqdm(frames, total=len(readable), unit="photo", leave=False, disable=None)
    searched = {
        photo: replace(photo, detections=frame.detections, problem=frame.error, searched=not frame.error)
        for photo, frame in zip(readable, progress, strict=True)
    }
    return [searched.get(photo, photo) for photo in photos]


def _posed(photo: Photo, water_level: float) -> Photo:
    if len(photo.detections) > MAX_DETECTIONS_PER_PHOTO:
        return replace(photo, problem=f"it has over {MAX_DETECTIONS_PER_PHOTO:,} detections")
    pose = photo.problem or pose_or_problem(photo.recorded, water_level)
    return replace(photo, pose=pose) if isinstance(pose, Pose) else replace(photo, problem=pose)


def _check(settings: Settings, out: Path, inputs: Sequence[Path], overwrite: bool) -> None:
    for name, value in vars(settings).items():
        if not math.isfinite(value) or (value < 0 and name != "water_level"):
            raise UserError(f"{name.replace('_', ' ').capitalize()} cannot be {value}.")
    present = [path for name in (*_WRITERS, REPORT) if (path := out / name).exists()]
    if used := [path for path in present if any(each.exists() and path.samefile(each) for each in inputs)]:
        raise UserError(f"{used[0]} is an input, and would be replaced. Choose another --out.")
    if present and not overwrite:
        raise UserError(f"{out} already holds {present[0].name}. Choose another --out, or add --overwrite.")


def run_survey(
    photos: str | os.PathLike | Sequence[str | os.PathLike],
    out: str | os.PathLike,
    *,
    detector: Detector | None = None,
    detections: str | os.PathLike | None = None,
    poses: str | os.PathLike | None = None,
    base_map: bool = False,
    overwrite: bool = False,
    **settings: Any,
) -> Survey:
    """Writes sightings.csv, photos.csv, objects.geojson, waypoints.gpx and report.html to `out`.

    The detections are a CSV file's, or else the detector's, by default the shipped one. `settings` are `Settings`.
    """
    sources = [photos] if isinstance(photos, str | os.PathLike) else list(photos)
    options, folder = Settings(**settings), Path(out)
    if detector and detections:
        raise UserError("Give either a detector or detections, not both.")
    files = find_sources(sources)
    pictures = [source for source in files if source.is_picture]
    found = list(map(_photo_of, pictures))
    with sole_writer(folder):
        _check(options, folder, [Path(path) for path in (detections, poses) if path], overwrite)
        found, notes = with_poses(Path(poses), found) if poses else (found, [])
        if detections:
            (found, classes), origin = with_detections(Path(detections), found), Path(detections).name
        else:
            detector = detector or Detector()
            found = _searched(detector, found, pictures)
            if detector.path == SHIPPED_MODEL:
                notes.append(SHIPPED_NOTE)
            classes, origin = detector.classes, f"{detector.path.name}, at scores above {detector.score_threshold:.2f}"

        survey = map_litter([_posed(photo, options.water_level) for photo in found], classes, options)
        survey.notes += notes + [
            f"{each.name} was skipped: {each.problem}." for each in files if each.kind is Kind.UNKNOWN
        ]
        report = partial(write_report, title=Path(sources[0]).resolve().name, source=origin, base_map=base_map)
        writers: dict[str, Any] = _WRITERS | {REPORT: report}
        with replacing_all([folder / name for name in writers]) as scratches:
            for write, scratch in zip(writers.values(), scratches, strict=True):
                write(survey, scratch)
    return survey
