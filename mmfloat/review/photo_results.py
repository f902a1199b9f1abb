"""The results of `mmfloat detect` and `mmfloat survey`, under review."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import shapely

from mmfloat.errors import UserError
from mmfloat.files import replacing, write_json
from mmfloat.inference.outputs import DETECTIONS, DETECTOR, table_writers
from mmfloat.inference.result_tables import DetectionsTable, detector_beside, images_beside, provenance
from mmfloat.media.frames import Frame
from mmfloat.media.kinds import Kind, kind_of
from mmfloat.media.sources import Source, find_sources
from mmfloat.media.table_reading import Table, named_columns
from mmfloat.ops.detections import Detections
from mmfloat.reports.pages import REPORT, write_page
from mmfloat.review.origin import Image, Origin, size_of
from mmfloat.review.results import Mark, Results
from mmfloat.review.sampling import Estimate, with_chance
from mmfloat.survey.mapping import counted_part, weights_of
from mmfloat.survey.results import Survey
from mmfloat.survey.run import bare_survey, run_survey

SIGHTINGS, PHOTOS = "sightings.csv", "photos.csv"
PAGE, MAX_ROWS = Path(__file__).parent / "report.html", 5000


def _finds(
    path: Path, images: dict[str, Image], classes: list[str]
) -> tuple[list[str], np.ndarray, Detections, list[int]]:
    """The classes, and for each row with a box its image, its detection and its line."""
    table = DetectionsTable(path).knowing(classes)
    rows = [(row["image"], line, table.found(line, row)) for line, row in table.table.rows() if table.has_box(row)]
    if rows and not any(row[0] in images for row in rows):
        raise UserError(f"{path} names none of the pictures; its first is '{rows[0][0]}'.")
    rows = [row for row in rows if row[0] in images]
    values = np.array([found for _, _, found in rows]).reshape(-1, 6)
    found = Detections(values[:, :4], values[:, 4], values[:, 5].astype(int))
    return table.classes or ["litter"], np.array([name for name, _, _ in rows], object), found, [row[1] for row in rows]


def _columns(path: Path, *names: str) -> Table:
    def columns_of(cells: list[str]) -> dict[str, int] | None:
        columns = named_columns(cells, {name: name.replace("_", "") for name in names})
        return columns if len(columns) == len(names) else None

    return Table.open(path, columns_of, ", ".join(names))


@dataclass(eq=False)
class DetectResults(Results):
    problems: list[tuple[str, str]] = field(default_factory=list)  # of the files that were not searched

    @classmethod
    def read(cls, folder: Path, origin: Origin) -> Self:
        images, problems, listed = {}, [], images_beside(folder / DETECTIONS)
        # Without that list, as beside another tool's table, every photo is taken to have been searched.
        for source in () if listed else find_sources(origin.sources):
            if source.kind in (Kind.PHOTO, Kind.MAP):
                images[source.name] = Image(source.name, Path(source.path), size_of(Path(source.path)))
        for line, row in listed.rows() if listed else ():
            assert listed
            if row["problem"]:
                problems.append((row["image"], row["problem"]))
                continue
            seconds = listed.number(line, row, "seconds") if row.get("seconds") else None
            width, height = (round(listed.number(line, row, side)) for side in ("width", "height"))
            path = origin.path_of(row["image"], is_frame=seconds is not None)
            images[row["image"]] = Image(row["image"], path, (width, height), seconds)
        origin.require([image.path for image in images.values()])
        table = folder / DETECTIONS
        classes, sheets, found, _ = _finds(table, images, list(detector_beside(table).get("classes", ())))
        return cls(
            folder, origin, table, classes, images, sheets, found, np.ones(len(found)), np.arange(len(found)), problems
        )

    def _frames(self, checked: dict[str, list[Mark]], classes: list[str]) -> Iterator[Frame]:
        """What a person drew has the score 1."""
        for name, image in self.images.items():
            found = self.found[self.rows_on.get(name, slice(0))]
            if (marks := checked.get(name)) is not None:
                scores = [self.found.scores[mark["row"]] if "row" in mark else 1.0 for mark in marks]
                labels = [classes.index(mark["class"]) for mark in marks]
                found = Detections(
                    np.reshape([mark["box"] for mark in marks], (-1, 4)), np.array(scores), np.array(labels, int)
                )
            yield Frame(name, seconds=image.seconds, size_wh=image.size_wh, detections=found)
        yield from (Frame(name, error=problem) for name, problem in self.problems)

    def _write_tables(self, out: Path, checked: dict[str, list[Mark]]) -> tuple[list[str], list[Frame]]:
        classes = list(dict.fromkeys([*self.classes, *(mark["class"] for marks in checked.values() for mark in marks)]))
        with table_writers(out, classes) as add:
            return classes, list(map(add, self._frames(checked, classes)))

    def publish(self, out: Path, checked: dict[str, list[Mark]], review: dict[str, Any]) -> None:
        classes, frames = self._write_tables(out, checked)
        counts = Counter(label for frame in frames for label in frame.detections.labels.tolist())
        with replacing(out / REPORT) as scratch:
            write_page(
                scratch,
                PAGE,
                title=self.origin.folder.name,
                source=provenance(None, detector_beside(self.table))[0] or self.table.name,
                review=review,
                classes={name: counts[label] for label, name in enumerate(classes)},
                images=len(self.images),
                rows=[
                    (x.name, len(self.rows_on.get(x.name, ())), len(x.detections), x.error) for x in frames[:MAX_ROWS]
                ],
            )


@dataclass(eq=False)
class SurveyResults(DetectResults):
    """An object's sightings are checked together. A mark counts as a sighting there would."""

    is_placed: bool = True
    _lock: threading.Lock = field(default_factory=threading.Lock)
    _bare: tuple[Survey, dict[str, int]] | None = None

    @classmethod
    def read(cls, folder: Path, origin: Origin) -> Self:
        listed = [row for _, row in _columns(folder / PHOTOS, "image", "detections", "problem", "heading_check").rows()]
        problems = [
            (row["image"], row["problem"]) for row in listed if not row["detections"] or "not found" in row["problem"]
        ]
        paths = {
            row["image"]: origin.path_of(row["image"])
            for row in listed
            if (row["image"], row["problem"]) not in problems
        }
        origin.require(list(paths.values()))
        images, table = {name: Image(name, path, size_of(path)) for name, path in paths.items()}, folder / SIGHTINGS
        classes, sheets, found, lines = _finds(table, images, list((origin.detector or {}).get("classes", ())))
        extra = _columns(table, "object_id", "weight", "lat")
        rows = dict(extra.rows())
        is_placed = any(row["heading_check"] for row in listed) or any(image.raster for image in images.values())
        weights = np.array([extra.number(line, rows[line], "weight") if is_placed else 1.0 for line in lines])
        leads, firsts = np.full(len(found), -1), dict[str, int]()
        for row in np.argsort(-found.scores, kind="stable").tolist():
            if object_id := rows[lines[row]]["object_id"]:
                leads[row] = firsts.setdefault(object_id, row)
            elif weights[row]:
                leads[row] = row
        return cls(folder, origin, table, classes, images, sheets, found, weights, leads, problems, is_placed)

    def _survey(self) -> tuple[Survey, dict[str, int]]:
        """And each photo's place in it."""
        with self._lock:
            if self._bare is None:
                sources = [Source(name, str(x.path), kind_of(str(x.path)), "") for name, x in self.images.items()]
                survey = bare_survey(sources, **{k: v for k, v in self.origin.options.items() if k != "base_map"})
                self._bare = survey, {photo.name: index for index, photo in enumerate(survey.photos)}
            return self._bare

    def counted_part(self, image: Image) -> shapely.Geometry | None:
        return counted_part(self._survey()[0], self._survey()[1][image.name]) if self.is_placed else None

    def worth(self, sheet: str, marks: Sequence[Mark]) -> np.ndarray:
        if not (self.is_placed and marks):
            return super().worth(sheet, marks)
        survey, indices = self._survey()
        return weights_of(survey, indices[sheet], np.array([mark["box"] for mark in marks], float))

    def population(self) -> Any:
        return [super().population(), self.origin.options]

    def publish(self, out: Path, checked: dict[str, list[Mark]], review: dict[str, Any]) -> None:
        def with_density(survey: Survey) -> dict[str, Any]:
            if not (review["corrected"] and survey.hectares):
                return review
            rate = Estimate(*(each / survey.hectares for each in with_chance(review["corrected"])))
            return review | {"rate": rate, "rate_unit": "objects per hectare"}

        self._write_tables(out, checked)
        if self.origin.detector:
            write_json(out / DETECTOR, self.origin.detector)
        run_survey(
            self.origin.sources,
            out,
            detections=out / DETECTIONS,
            overwrite=True,
            review=with_density,
            **self.origin.options,
        )
