"""Everything that a count is given, read and checked before the work begins."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import shapely

from mmfloat.errors import UserError
from mmfloat.inference.detector import Detector
from mmfloat.inference.result_tables import detector_beside, provenance
from mmfloat.media.kinds import Kind
from mmfloat.media.names import writable
from mmfloat.media.sources import Source, find_sources
from mmfloat.transport.footage import Gap, Recording, recordings_of
from mmfloat.transport.gauge import given_line
from mmfloat.transport.given import GivenDetections
from mmfloat.transport.results import Record
from mmfloat.transport.settings import Settings
from mmfloat.transport.water import Water


def _skipped(sources: Sequence[Source]) -> list[str]:
    photos = [each.name for each in sources if each.is_picture and each.kind is not Kind.VIDEO]
    has_clips = any(each.kind is Kind.VIDEO for each in sources)
    notes = [f"{each.name} was skipped: {each.problem}." for each in sources if each.kind is Kind.UNKNOWN][:5]
    return notes + (
        [f"Pictures beside the clips were skipped: {len(photos):,}, such as {photos[0]}."]
        if photos and has_clips
        else []
    )


@dataclass(frozen=True)
class Inputs:
    named: list[Any]
    sources: list[Source]
    settings: Settings
    recordings: list[Recording]
    watched: list[Recording]  # the same, with any given detections
    points: Path | None
    water: Water | None
    record: Record
    model: dict[str, Any]


def read_inputs(
    named: list[Any],
    settings: Settings,
    table: Path | None,
    points: Path | None,
    detector: Detector | None,
    held: ExitStack,
) -> Inputs:
    sources, given = find_sources(named) if named else [], None
    model = detector.record() if detector else detector_beside(table) if table else {}
    if table:
        given = held.enter_context(closing(GivenDetections(table, sources, list(map(str, model.get("classes", ()))))))
    recordings = (
        given.recordings(settings.interval) if given and not sources else recordings_of(sources, settings.interval)
    )
    if (size_wh := next((each.size_wh for each in recordings if each.size_wh), None)) is None:
        gap = next((x for x in recordings[0].frames() if isinstance(x, Gap)), Gap(0, recordings[0].name, "it is empty"))
        raise UserError(f"Nothing could be counted. {gap.name}: {gap.problem}.")
    water = Water.from_points(points, size_wh, settings.water_level) if points else None
    given_line(settings, size_wh, water)  # which refuses a wrong one before the work
    (source, notes), outline = (
        provenance(table, model),
        shapely.get_coordinates(settings.view(size_wh)).round(1).tolist(),
    )
    title, classes = (
        writable(Path(named[0] if named else table or "").resolve().name),
        given.classes if given else model["classes"],
    )
    record = Record(title, source, list(classes), size_wh, recordings[0].start, outline, notes + _skipped(sources))
    return Inputs(
        named,
        sources,
        settings,
        recordings,
        list(map(given.onto, recordings)) if given else recordings,
        points,
        water,
        record,
        model,
    )
