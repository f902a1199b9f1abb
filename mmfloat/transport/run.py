"""A whole count, from footage to files."""

import hashlib
import itertools
import os
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from mmfloat.errors import UserError
from mmfloat.files import replacing, sole_writer, write_json
from mmfloat.inference import outputs
from mmfloat.inference.detector import Detector
from mmfloat.inference.progress import PROGRESS, Part, Progress
from mmfloat.media.finding import RESULTS_MARK
from mmfloat.media.frames import Frame
from mmfloat.media.tables import table_writer
from mmfloat.reports.pages import REPORT
from mmfloat.team import ALONE, Team
from mmfloat.transport import results
from mmfloat.transport.annotating import write_video
from mmfloat.transport.event_records import event_from, event_record
from mmfloat.transport.footage import STILLS, Gap, Recording
from mmfloat.transport.inputs import Inputs, read_inputs
from mmfloat.transport.notes import notes_on
from mmfloat.transport.report import write_report
from mmfloat.transport.results import Record, Transport
from mmfloat.transport.searching import Searcher
from mmfloat.transport.settings import Settings
from mmfloat.transport.tally import Tally
from mmfloat.transport.watching import WEAK_SHARE, Event, watch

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
        raise UserError(f"{out} already holds {present[-1]}. Choose another --out, or add --overwrite or --resume.")
    return bool(present)


def _remove(folder: Path, names: Sequence[str]) -> None:
    for path in (folder / name for name in names if (folder / name).exists()):
        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _watched(
    recordings: Sequence[Recording], searcher: Searcher, speed: float | None, team: Team, parts: Iterator[Part]
) -> Iterator[tuple[int, Event]]:
    with tqdm(unit="frame", leave=False, disable=None if team.leads else True) as bar:
        for part in parts:
            part.start(keep=False)
            for event in watch(recordings[part.number], searcher, speed):
                bar.update(isinstance(event, Frame))
                part.add(event_record(event))
                yield part.number, event
            part.close(is_done=not searcher.stop.is_set())
            if searcher.stop.is_set():
                return


def _tally_up(
    events: Iterable[tuple[int, Event]], recordings: Sequence[Recording], tally: Tally, keeps_frames: bool
) -> None:
    with ExitStack() as held:
        keep = held.enter_context(outputs.table_writers(tally.folder, tally.record.classes)) if keeps_frames else None
        for number, own in itertools.groupby(events, lambda pair: pair[0]):
            tally.begin(recording := recordings[number])
            for _, event in own:
                if not isinstance(event, Frame):
                    tally.add(event)
                if keep and isinstance(event, Gap) and event.problem:
                    keep(
                        Frame(
                            event.name, seconds=None if recording.name == STILLS else event.start, error=event.problem
                        )
                    )
                elif keep and isinstance(event, Frame):
                    keep(event)
        tally.settle()


def _finish(tally: Tally) -> None:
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


def _count(inputs: Inputs, folder: Path, detector: Detector | None, progress: Progress, team: Team) -> None:
    """Ends with KeyboardInterrupt if it was stopped, once the results so far are written."""
    record, settings = inputs.record, inputs.settings
    weakly = detector and detector.on(progress.plan["runtime"]).down_to(WEAK_SHARE * detector.score_threshold)
    searcher = Searcher(weakly, inputs.sources, settings.view(record.size_wh), inputs.model.get("score_threshold"))
    work = partial(_watched, inputs.watched, searcher, settings.speed, team)
    with _stopping_gently(searcher.stop):
        events = progress.in_order(team, work, lambda _, kept: event_from(kept), searcher.stop.is_set)
        if team.leads and not (searcher.stop.is_set() and not progress.done_parts()):
            _remove(folder, (results.TRACKS, results.OBJECTS))
            for name in (results.TRACKS, results.OBJECTS):
                outputs.results_folder(folder / name)
            if detector:
                write_json(folder / outputs.DETECTOR, inputs.model)
            with table_writer(folder / results.CROSSINGS, results.COLUMNS) as add_rows:
                tally = Tally(folder, record, settings, inputs.water, add_rows)
                _tally_up(events, inputs.recordings, tally, bool(detector))
            record.notes += [INTERRUPTED] if searcher.stop.is_set() else []
            _finish(tally)
            asked = vars(settings) | {"control_points": inputs.points}
            write_json(
                folder / outputs.SOURCES,
                outputs.sources_record("count", inputs.named, inputs.sources, detector, **asked),
            )
    if searcher.stop.is_set():
        raise KeyboardInterrupt


def run_count(
    footage: str | os.PathLike | Sequence[str | os.PathLike] | None,
    out: str | os.PathLike,
    *,
    detector: Detector | None = None,
    detections: str | os.PathLike | None = None,
    control_points: str | os.PathLike | None = None,
    video: bool = False,
    overwrite: bool = False,
    resume: bool = False,
    team: Team = ALONE,
    **settings: Any,
) -> Transport:
    """Writes crossings.csv, the tracks and report.html to `out`. `footage` is videos or stills of one fixed camera.

    The detections are a CSV file's, or else the detector's, by default the shipped one. `settings` are `Settings`.
    Of a `team`, only the leader gets the crossings.
    """
    named = [footage] if isinstance(footage, str | os.PathLike) else list(footage or ())
    options, out = Settings(**settings), Path(out)
    table, points = (Path(path) if path else None for path in (detections, control_points))
    if detector and table:
        raise UserError("Give either a detector or detections, not both.")
    if not named and (video or not table):
        raise UserError("Give a video, or a folder of clips or stills." + ("" if video else " Or give --detections."))
    if points and options.line_metres:
        raise UserError("Give either --line-metres or --control-points, not both.")
    if options.water_level is not None and not points:
        raise UserError("--water-level is a height among those of --control-points. Give them too.")
    detector, names = (
        None if table else detector or Detector(),
        (*_FOLDERS, *(() if table else _DETECTORS_FILES), *_FILES),
    )
    with ExitStack() as held:
        inputs = read_inputs(named, options, table, points, detector, held)

        def make_plan() -> dict[str, Any]:
            if replaces := _holds_a_count(out, names, overwrite):
                outputs.start_beside(out)
            return {"parts": len(inputs.recordings), "replaces": replaces, "runtime": detector and detector.runtime}

        def begin() -> Progress:
            held.enter_context(sole_writer(out))
            job: dict[str, Any] = {"command": "count", "set of files": [each.name for each in inputs.sources]}
            if table:
                job["--detections"] = hashlib.file_digest(held.enter_context(table.open("rb")), "sha256").hexdigest()
            job |= detector.job() if detector else {}
            asked = vars(options) | {"control_points": points and points.read_bytes()}
            return Progress.begin(
                out / results.CROSSINGS,
                job | {f"--{k.replace('_', '-')}": v for k, v in asked.items()},
                resume,
                make_plan,
            )

        progress = team.from_leader(begin)
        folder = out / outputs.UNFINISHED if progress.plan["replaces"] else out
        if not progress.is_finished:
            try:
                _count(inputs, folder, detector, progress, team)
            except UserError:  # so that the command can be mended and run again
                if team.size == 1 and not progress.is_resumed:
                    _remove(
                        out, [PROGRESS, *([outputs.UNFINISHED] if folder != out else set(names) - {outputs.SOURCES})]
                    )
                raise
        if not team.leads:
            return Transport(inputs.record, np.zeros(0))
        if not progress.is_finished:
            if folder != out:
                outputs.take_over(out, names)
            progress.finish(None)
        transport = Transport.load(Record.load(out / results.RECORD), out / results.CROSSINGS)
        for recording in inputs.recordings if video else ():
            target = outputs.results_folder(out / VIDEOS) / f"{recording.name}.mp4"
            write_video(target, recording, out / results.TRACKS / f"{recording.name}.txt", transport)
    return transport
