"""A whole count, from footage to files."""

import os
import shutil
import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import shapely
from tqdm import tqdm

from mmfloat.errors import UserError
from mmfloat.files import replacing, sole_writer, write_json
from mmfloat.inference import outputs
from mmfloat.inference.detector import Detector
from mmfloat.inference.result_tables import detector_beside, provenance
from mmfloat.media.finding import RESULTS_MARK
from mmfloat.media.frames import Frame
from mmfloat.media.kinds import Kind
from mmfloat.media.names import writable
from mmfloat.media.sources import Source, find_sources
from mmfloat.media.tables import table_writer
from mmfloat.reports.pages import REPORT
from mmfloat.transport import results
from mmfloat.transport.annotating import write_video
from mmfloat.transport.footage import STILLS, Gap, Recording, recordings_of
from mmfloat.transport.gauge import given_line
from mmfloat.transport.given import GivenDetections
from mmfloat.transport.notes import notes_on
from mmfloat.transport.report import write_report
from mmfloat.transport.results import Record, Transport
from mmfloat.transport.searching import Searcher
from mmfloat.transport.settings import Settings
from mmfloat.transport.tally import Tally
from mmfloat.transport.watching import WEAK_SHARE, watch
from mmfloat.transport.water import Water

VIDEOS = "videos"
_FOLDERS = results.TRACKS, results.OBJECTS, VIDEOS
_FILES = outputs.SOURCES, results.RECORD, results.CROSSINGS, REPORT
_DETECTORS_FILES = outputs.DETECTOR, outputs.DETECTIONS, outputs.IMAGES
INTERRUPTED = "The count was interrupted, and covers the footage up to then."


@contextmanager
def _stopping_gently(stop: threading.Event) -> Iterator[None]:
    """Ctrl-C or a request to end sets `stop`, so that the results so far are finished. A second does not wait."""

    def on_signal(*_: Any) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        stop.set()

    with ExitStack() as handlers:
        for kind in (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ():
            handlers.callback(signal.signal, kind, signal.signal(kind, on_signal))
        yield


def _holds_a_count(out: Path, names: Sequence[str], overwrite: bool) -> bool:
    for name in _FOLDERS:
        if (out / name).exists() and not (out / name / RESULTS_MARK).exists():
            raise UserError(f"{out / name} exists, and mmfloat did not write it. Choose another --out.")
    present = [name for name in names if name != outputs.SOURCES and (out / name).exists()]
    if present and not overwrite:
        raise UserError(f"{out} already holds {present[-1]}. Choose another --out, or add --overwrite.")
    return bool(present)


def _remove(folder: Path, names: Sequence[str]) -> None:
    for path in (folder / name for name in names if (folder / name).exists()):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _count(recordings: Sequence[Recording], searcher: Searcher, tally: Tally) -> None:
    with ExitStack() as held:
        progress = held.enter_context(tqdm(unit="frame", leave=False, disable=None))
        detector = searcher.detector
        keep = held.enter_context(outputs.table_writers(tally.folder, detector.classes)) if detector else None
        for recording in recordings:
            if searcher.stop.is_set():
                break
            tally.begin(recording)
            for event in watch(recording, searcher, tally.settings.speed):
                if isinstance(event, Frame):
                    progress.update()
                else:
                    tally.add(event)
                if keep and isinstance(event, Frame):
                    keep(event)
                elif keep and isinstance(event, Gap) and event.problem:
                    keep(
                        Frame(
                            event.name, seconds=None if recording.name == STILLS else event.start, error=event.problem
                        )
                    )
        tally.settle()


def _finish(tally: Tally) -> Transport:
    record, gauge, folder = tally.record, tally.gauge, tally.folder
    if not record.observed and record.problems:
        name, causes = next(iter(record.problems.items()))
        raise UserError(f"Nothing could be counted. {name}: {causes[0]}.")
    turn_round = not tally.settings.downstream and tally.signs[-1] > tally.signs[1]
    record.line_metres = tally.settings.line_metres or (gauge.metres if gauge else None)
    if gauge:
        record.line = gauge.line.ends.ravel().tolist()
        record.downstream_xy = (gauge.line.normal * gauge.downstream * (-1 if turn_round else 1)).round(4).tolist()
    record.notes += notes_on(record, tally.settings.speed, tally.water.misfit_px if tally.water else None)
    results.put_in_order(folder / results.CROSSINGS, turn_round)
    record.save(folder / results.RECORD)
    transport = Transport.load(record, folder / results.CROSSINGS)
    with replacing(folder / REPORT) as scratch:
        write_report(transport, scratch, folder / results.OBJECTS)
    return transport


def _skipped(sources: Sequence[Source]) -> list[str]:
    photos = [each.name for each in sources if each.is_picture and each.kind is not Kind.VIDEO]
    has_clips = any(each.kind is Kind.VIDEO for each in sources)
    notes = [f"{each.name} was skipped: {each.problem}." for each in sources if each.kind is Kind.UNKNOWN][:5]
    return notes + (
        [f"Pictures beside the clips were skipped: {len(photos):,}, such as {photos[0]}."]
        if photos and has_clips
        else []
    )


def run_count(
    footage: str | os.PathLike | Sequence[str | os.PathLike] | None,
    out: str | os.PathLike,
    *,
    detector: Detector | None = None,
    detections: str | os.PathLike | None = None,
    control_points: str | os.PathLike | None = None,
    video: bool = False,
    overwrite: bool = False,
    **settings: Any,
) -> Transport:
    """Writes crossings.csv, the tracks and report.html to `out`. `footage` is videos or stills of one fixed camera.

    The detections are a CSV file's, or else the detector's, by default the shipped one. `settings` are `Settings`.
    """
    named = [footage] if isinstance(footage, str | os.PathLike) else list(footage or ())
    options, out, table = Settings(**settings), Path(out), Path(detections) if detections else None
    if detector and table:
        raise UserError("Give either a detector or detections, not both.")
    if not named and (video or not table):
        raise UserError("Give a video, or a folder of clips or stills." + ("" if video else " Or give --detections."))
    if control_points and options.line_metres:
        raise UserError("Give either --line-metres or --control-points, not both.")
    if options.water_level is not None and not control_points:
        raise UserError("--water-level is a height among those of --control-points. Give them too.")
    sources = find_sources(named) if named else []
    with ExitStack() as held:
        held.enter_context(sole_writer(out))
        names = (*_FOLDERS, *(() if table else _DETECTORS_FILES), *_FILES)
        replaces, model = _holds_a_count(out, names, overwrite), detector_beside(table) if table else {}
        given = table and held.enter_context(
            closing(GivenDetections(table, sources, list(map(str, model.get("classes", ())))))
        )
        recordings = (
            given.recordings(options.interval) if given and not sources else recordings_of(sources, options.interval)
        )
        size_wh = next((each.size_wh for each in recordings if each.size_wh), None)
        if size_wh is None:
            problem = next(
                (x for x in recordings[0].frames() if isinstance(x, Gap)), Gap(0, recordings[0].name, "it is empty")
            )
            raise UserError(f"Nothing could be counted. {problem.name}: {problem.problem}.")
        water = Water.from_points(Path(control_points), size_wh, options.water_level) if control_points else None
        given_line(options, size_wh, water)  # which refuses a wrong one before the work
        watched = list(map(given.onto, recordings)) if given else recordings
        if not given:
            detector = detector or Detector()
            model = detector.record()
            detector = detector.down_to(WEAK_SHARE * detector.score_threshold)
        (source, notes), view = provenance(table, model), options.view(size_wh)
        title = writable(Path(named[0] if named else table or "").resolve().name)
        outline = shapely.get_coordinates(view).round(1).tolist()
        classes = list(given.classes if given else model["classes"])
        record = Record(title, source, classes, size_wh, recordings[0].start, outline, notes + _skipped(sources))

        searcher = Searcher(detector, sources, view, model.get("score_threshold"))
        folder = outputs.start_beside(out) if replaces else out
        try:
            for name in (results.TRACKS, results.OBJECTS):
                outputs.results_folder(folder / name)
            if detector:
                write_json(folder / outputs.DETECTOR, model)
            with _stopping_gently(searcher.stop):
                with table_writer(folder / results.CROSSINGS, results.COLUMNS) as add_rows:
                    _count(watched, searcher, tally := Tally(folder, record, options, water, add_rows))
                record.notes += [INTERRUPTED] if searcher.stop.is_set() else []
                transport = _finish(tally)
                asked = vars(options) | {"control_points": control_points and Path(control_points)}
                write_json(folder / outputs.SOURCES, outputs.sources_record("count", named, sources, detector, **asked))
        except UserError:  # so that the command can be mended and run again as it is
            _remove(out, [outputs.UNFINISHED] if replaces else [name for name in names if name != outputs.SOURCES])
            raise
        if searcher.stop.is_set():
            raise KeyboardInterrupt
        if replaces:
            outputs.take_over(out, names)
        for recording in recordings if video else ():
            target = outputs.results_folder(out / VIDEOS) / f"{recording.name}.mp4"
            write_video(target, recording, out / results.TRACKS / f"{recording.name}.txt", transport)
    return transport
