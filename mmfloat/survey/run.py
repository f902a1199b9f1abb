"""A whole survey, from photos to files."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import tzinfo
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from mmfloat.errors import UserError
from mmfloat.files import replacing_all, sole_writer
from mmfloat.geo.areas import read_areas
from mmfloat.geo.references import MapView
from mmfloat.inference.detector import Detector
from mmfloat.inference.outputs import SOURCES, sources_record
from mmfloat.inference.result_tables import detector_beside, provenance
from mmfloat.media.kinds import Kind
from mmfloat.media.names import writable
from mmfloat.media.sources import Source, find_sources
from mmfloat.reports.pages import REPORT
from mmfloat.survey import outputs
from mmfloat.survey.detections_table import with_detections
from mmfloat.survey.flight import commonest_zone, in_one_zone, with_pose
from mmfloat.survey.mapping import map_litter
from mmfloat.survey.photo import Photo, read_map, read_photo
from mmfloat.survey.poses_table import with_poses
from mmfloat.survey.report import write_report
from mmfloat.survey.results import Settings, Survey

_WRITERS = {
    "sightings.csv": outputs.write_sightings,
    "photos.csv": outputs.write_photos,
    "objects.geojson": outputs.write_geojson,
    "counts.csv": outputs.write_counts,
    "density.geojson": outputs.write_density,
    "waypoints.gpx": outputs.write_waypoints,
}
MAX_NAMED = 5
VIDEO_PROBLEM = "it is a video, and was not searched; 'mmfloat detect' searches videos"


def _photo_of(source: Source) -> Photo:
    if source.kind in (Kind.PHOTO, Kind.MAP):
        return (read_map if source.kind is Kind.MAP else read_photo)(source.name, source.path)
    return Photo(source.name, source.path, problem=source.problem or VIDEO_PROBLEM, searched=False)


def _searched(detector: Detector, photos: Sequence[Photo], sources: Sequence[Source]) -> list[Photo]:
    readable = {photo: source for photo, source in zip(photos, sources, strict=True) if photo.searched}
    frames = tqdm(
        detector.search(list(readable.values())), total=len(readable), unit="image", leave=False, disable=None
    )
    searched = {
        photo: replace(
            photo,
            detections=frame.detections,
            problem=frame.error,
            searched=not frame.error,
            map_view=MapView(frame.raster) if frame.raster else None,  # which has kept a small copy of what it read
        )
        for photo, frame in zip(readable, frames, strict=True)
    }
    return [searched.get(photo, photo) for photo in photos]


def _check(out: Path, inputs: Sequence[Path], overwrite: bool) -> None:
    present = [path for name in (*_WRITERS, REPORT) if (path := out / name).exists()]
    if used := [path for path in present if any(each.exists() and path.samefile(each) for each in inputs)]:
        raise UserError(f"{used[0]} is an input, and would be replaced. Choose another --out.")
    if present and not overwrite:
        raise UserError(f"{out} already holds {present[0].name}. Choose another --out, or add --overwrite.")


def _posed(photos: Sequence[Photo], cameras_zone: tzinfo | None, settings: Settings) -> list[Photo]:
    return [with_pose(photo, settings) for photo in in_one_zone(photos, cameras_zone or commonest_zone(photos))]


def bare_survey(
    sources: Sequence[Source], poses: str | None = None, area: str | None = None, **settings: Any
) -> Survey:
    """The photos in their places, with nothing found in them."""
    photos, options = list(map(_photo_of, sources)), Settings(**settings)
    posed = _posed(with_poses(Path(poses), photos)[0] if poses else photos, commonest_zone(photos), options)
    return map_litter(posed, [], options, read_areas(Path(area)) if area else None)


def run_survey(
    photos: str | os.PathLike | Sequence[str | os.PathLike],
    out: str | os.PathLike,
    *,
    detector: Detector | None = None,
    detections: str | os.PathLike | None = None,
    poses: str | os.PathLike | None = None,
    area: str | os.PathLike | None = None,
    base_map: bool = False,
    overwrite: bool = False,
    review: Callable[[Survey], dict[str, Any]] | None = None,
    **settings: Any,
) -> Survey:
    """Writes the tables, the GeoJSON files, waypoints.gpx and report.html to `out`. `photos` may be GeoTIFF files too.

    The detections are a CSV file's, or else the detector's, by default the shipped one. `settings` are `Settings`.
    `review` gives what a user's checks add to the report.
    """
    sources = [photos] if isinstance(photos, str | os.PathLike) else list(photos)
    options, folder = Settings(**settings), Path(out)
    if detector and detections:
        raise UserError("Give either a detector or detections, not both.")
    files, areas = find_sources(sources), read_areas(Path(area)) if area else None
    pictures = [source for source in files if source.is_picture]
    if all(source.kind is Kind.VIDEO for source in pictures):
        raise UserError(f"{sources[0]} is video, and a survey is of photos or orthomosaics. Use 'mmfloat count'.")
    found = list(map(_photo_of, pictures))
    with sole_writer(folder):
        _check(folder, [Path(path) for path in (detections, poses, area) if path], overwrite)
        cameras_zone = commonest_zone(found)
        found, notes = with_poses(Path(poses), found) if poses else (found, [])
        if detections:
            (found, classes), model = with_detections(Path(detections), found), detector_beside(Path(detections))
            classes = classes or list(map(str, model.get("classes", ())))
        else:
            detector = detector or Detector()
            found, classes, model = _searched(detector, found, pictures), detector.classes, detector.record()
        origin, model_notes = provenance(Path(detections) if detections else None, model)
        notes += model_notes
        notes += [f"{each.name} was skipped: {each.problem}." for each in files if each.kind is Kind.UNKNOWN][
            :MAX_NAMED
        ]

        survey = map_litter(_posed(found, cameras_zone, options), classes, options, areas)
        if areas and not survey.footprints:
            notes.append("The area was not used, since no photo could be placed.")
        survey = replace(survey, notes=survey.notes + notes)
        title = writable(Path(sources[0]).resolve().name)
        report = partial(write_report, title=title, source=origin, base_map=base_map, review=review and review(survey))
        files_given = {name: Path(path) for name, path in (("poses", poses), ("area", area)) if path}
        record = sources_record("survey", sources, files, detector, base_map=base_map, **files_given, **vars(options))
        record_text = json.dumps(record | {"detector": model or None}, indent=2)
        writers: dict[str, Any] = _WRITERS | {REPORT: report, SOURCES: lambda _, path: path.write_text(record_text)}
        with replacing_all([folder / name for name in writers]) as scratches:
            for write, scratch in zip(writers.values(), scratches, strict=True):
                write(survey, scratch)
    return survey
