"""One folder under review: its results, the decisions on them, and the files that follow from both."""

import hashlib
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmfloat.errors import UserError
from mmfloat.inference.outputs import results_folder
from mmfloat.media.finding import RESULTS_MARK
from mmfloat.review.dataset import split_for, write_dataset
from mmfloat.review.decisions import ACCEPTED, LABEL, REJECTED, SAMPLE, UNCHECKED, Decisions, key_of
from mmfloat.review.journal import Entry, Journal
from mmfloat.review.opening import detect_photos, read_results, table_in
from mmfloat.review.results import Mark
from mmfloat.review.sample import Sample, sample_file
from mmfloat.review.sampling import draws_needed
from mmfloat.review.tiles import are_in

WORK, CHECKED, DATASET, JOURNAL, FIRST_RESULTS = "review", "checked", "reviewed", "decisions.jsonl", "found"
STATES = {"unchecked": UNCHECKED, "accepted": ACCEPTED, "rejected": REJECTED}


class StaleError(UserError):
    """The page shows something that has since changed, as after a decision in another tab."""


def work_folder(folder: Path) -> Path:
    """Made, once it is clear that a review would touch nothing of the user's."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give one with results of detect, survey or count, or with photos.")
    for path in (folder / name for name in (WORK, CHECKED, DATASET)):
        if path.exists() and not (path / RESULTS_MARK).exists() and (path.is_file() or any(path.iterdir())):
            raise UserError(f"{path} exists, and mmfloat did not write it. Rename it, since a review writes there.")
    try:
        return results_folder(folder / WORK)
    except OSError as error:
        raise UserError(
            f"Decisions cannot be saved in {folder} ({error.strerror}). Review a copy of it, or for photos run "
            "'mmfloat detect' with an --out that you can write to, and review that."
        ) from error


class Review:
    """Whoever calls its methods holds `lock`, except for `publish`."""

    def __init__(self, folder: Path, photos: Path | None = None) -> None:
        self.folder, self.work = folder, work_folder(folder)
        self.lock, self._publishing, self._published = threading.RLock(), threading.Lock(), -1
        self.journal, raw = Journal(self.work / JOURNAL), folder
        if not table_in(folder):
            detect_photos(folder, raw := self.work / FIRST_RESULTS)
            photos = photos or folder
        self._raw_digest = hashlib.sha256((table_in(raw) or ("", Path()))[1].read_bytes()).hexdigest()
        # A taught model's results stand until the raw ones are made again.
        later = [self.work / x["folder"] for x in self.journal.entries if x.get("replaces") == self._raw_digest]
        self.results = self.first_results = read_results(raw, photos)
        if later and later[-1].is_dir():
            self.results = read_results(later[-1], self.first_results.origin.folder)
        self._lay_over()

    def _lay_over(self) -> None:
        results = self.results
        if results.line:  # the frames to label stay those of the first count
            results.images = self.first_results.images
        self.decisions = Decisions(results, self.journal.entries)
        self.sample = Sample.load(path) if (path := sample_file(self.work, results)).exists() else None
        leads = np.flatnonzero(results.leads == np.arange(len(results.leads)))
        self._doubtful_first = leads[np.argsort(results.found.scores[leads], kind="stable")]
        self.write_dataset()

    @property
    def edition(self) -> str:
        """Of the results. The numbers of finds and pictures mean nothing in another."""
        return f"{self._raw_digest[:8]}{self.results.folder.name if self.results is not self.first_results else ''}"

    def use_results(self, folder: Path) -> None:
        results = read_results(folder, self.results.origin.folder)
        with self.lock:
            self.journal.add("results", folder=folder.name, replaces=self._raw_digest)
            self.results = results
            self._lay_over()

    def _record(self, kind: str, **values: Any) -> Entry:
        if self.results.line and (kind == "verdicts" or values.get("job") == SAMPLE):
            values["line"] = self.results.line
        self.decisions.add(entry := self.journal.add(kind, **values))
        return entry

    def finds(self, state: str) -> np.ndarray:
        """Those in places that were marked in full are settled."""
        rows = self._doubtful_first
        return rows[(self.decisions.states[rows] == STATES[state]) & ~self.decisions.is_marked_over[rows]]

    def decide(self, leads: Sequence[int], accept: bool, name: str | None = None, shown_as: str | None = None) -> Entry:
        """On every sighting of these objects. `name` is a class in place of their own.

        With `shown_as`, they must all still be in that state.
        """
        if shown_as and not np.isin(leads, self.finds(shown_as)).all():
            raise StaleError("Some of these were decided in another tab. What is left is now shown.")
        results, verdicts = self.results, []
        for row in np.flatnonzero(np.isin(results.leads, leads)).tolist():
            mark = {key: value for key, value in results.mark_of(row).items() if key != "row"}
            wanted = (name or self.decisions.class_of(results.leads[row])) if accept else None
            verdicts.append({"sheet": results.sheets[row], **mark, "class": wanted})
            if results.line:
                image, box = results.picture_of(row)
                verdicts[-1]["seen"] = [image, *box.tolist()]
        if not verdicts:
            raise StaleError("There is no such find.")
        return self._record("verdicts", verdicts=verdicts)

    def undo(self, number: int) -> None:
        if entry := self.decisions.entries.get(number):
            self._record("undo", of=number)
            if entry.get("job") == LABEL:
                self.write_dataset()

    def draw_sample(self, seed: int | None = None) -> Sample:
        path = sample_file(self.work, self.results)
        self.sample = self.sample or Sample.drawn(path, self.decisions, np.random.default_rng(seed))
        return self.sample

    def place(self, job: str, number: int) -> tuple[str, list[float]]:
        """The sheet and the area of a picture, or of a place in the sample."""
        if job == LABEL and 0 <= number < len(self.results.pictures):
            image, rect = self.results.pictures[number]
            return image.name, list(rect)
        if job == SAMPLE and self.sample and 0 <= number < len(self.sample.order):
            return self.sample.order[number][:2]
        raise StaleError("There is no such picture.")

    def marks_to_start_from(self, job: str, sheet: str, area: list[float]) -> tuple[list[Mark], Entry | None]:
        if entry := self.decisions.marking(key_of(job, sheet, area)):
            return entry["marks"], entry
        if job == LABEL:
            marks = self.decisions.applied(sheet, self.results.found_in(self.results.images[sheet]))
        else:
            marks = self.decisions.on_sheet(sheet)
        return [mark for mark in marks if are_in(np.array(mark["box"]), area)], None

    def mark(self, job: str, number: int, marks: Sequence[Mark], finished: bool, after: int | None) -> Entry:
        """`after` is the id of the entry that these marks started from."""
        sheet, area = self.place(job, number)
        earlier = self.decisions.marking(key_of(job, sheet, area))
        if (earlier and earlier["id"]) != after:
            raise StaleError("This was changed in another tab. It is now shown as it was saved there.")
        marks = [mark for mark in marks if are_in(np.array(mark["box"]), area)]
        more: dict[str, Any] = {}
        if job == SAMPLE and self.sample:
            more = {"sample": self.sample.name, "worth": float(self.results.worth(sheet, marks).sum())}
        elif split := self._split_once_given(sheet, area) or (
            finished and split_for(list(self.decisions.finished(LABEL)))
        ):
            more = {"split": split}
        entry = self._record("marks", job=job, sheet=sheet, area=area, marks=marks, finished=finished, **more)
        if job == LABEL and (finished or (earlier and earlier["finished"])):
            self.write_dataset()
        return entry

    def _split_once_given(self, sheet: str, area: list[float]) -> str | None:
        """Even if that was undone, since a model may have learnt from the picture meanwhile."""
        given = (entry for entry in self.journal.entries if "split" in entry)
        return next((entry["split"] for entry in given if (entry["sheet"], entry["area"]) == (sheet, area)), None)

    def write_dataset(self) -> dict[int, Path]:
        finished, images = list(self.decisions.finished(LABEL)), self.first_results.images | self.results.images
        return write_dataset(self.folder / DATASET, finished, images, self.decisions.classes())

    def figures(self) -> dict[str, Any]:
        finds, marked = self._doubtful_first, self.sample.marked(self.decisions) if self.sample else []
        return {
            "raw": float(self.results.weights.sum()),
            "finds": len(finds),
            "checked": len(finds) - len(self.finds("unchecked")),
            "rejected": int((self.decisions.states[finds] == REJECTED).sum()),
            "corrected": self.sample and self.sample.estimate(marked),
            "marked": len(marked),
            "places": self.sample and sum(stratum.places for stratum in self.sample.strata),
            "drawn": self.sample and len(self.sample.order),
            "needed": self.sample and draws_needed(self.sample.strata),
            "place_word": self.results.place_word,
            "rate": None,
        }

    @property
    def is_published(self) -> bool:
        return self._published == len(self.journal.entries)

    def publish(self) -> Path:
        """Brings the checked tables and report up to date, and gives their folder."""
        with self._publishing:
            with self.lock:
                results, count = self.results, len(self.journal.entries)
                if self.is_published:
                    return self.folder / CHECKED
                checked, figures = self.decisions.changed(results.sheet_names()), self.figures()
            results.publish(results_folder(self.folder / CHECKED), checked, figures)
            self._published = count
        return self.folder / CHECKED
