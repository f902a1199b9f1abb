"""The decisions in force, laid over some results. They name boxes and not rows, and so hold for another model's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from mmfloat.ops.boxes import centres, iou
from mmfloat.review.journal import Entry
from mmfloat.review.results import Mark, Results
from mmfloat.review.tiles import are_in

UNCHECKED, ACCEPTED, REJECTED = 0, 1, 2
SAMPLE, LABEL = "sample", "label"
# A verdict on a box holds for another that overlaps it this much.
SAME_OBJECT_IOU = 0.3
Key = tuple[str, str, tuple[float, ...]]


def key_of(job: str, sheet: str, area: Sequence[float]) -> Key:
    return job, sheet, tuple(map(float, area))


class Decisions:
    def __init__(self, results: Results, entries: Sequence[Entry]) -> None:
        self.results, self._middles = results, centres(results.found.boxes)
        self.states = np.zeros(len(results.found), np.int8)
        self.is_marked_over = np.zeros(len(results.found), bool)
        self.entries: dict[int, Entry] = {}  # that have not been undone
        # By row, or by sheet and box where no find fits: the entries' ids and their verdicts, the latest last.
        self._verdicts: dict[int | tuple, list[tuple[int, dict]]] = defaultdict(list)
        self._targets: dict[int, list[int | tuple]] = {}
        self._unfound: dict[str, set[tuple]] = defaultdict(set)
        self._markings: dict[str, dict[Key, list[Entry]]] = defaultdict(lambda: defaultdict(list))
        for entry in entries:
            self.add(entry)

    @cached_property
    def _rows_by_picture(self) -> dict[tuple, list]:
        pictures = map(self.results.picture_of, range(len(self.states)))
        return {(name, *box.tolist()): [row] for row, (name, box) in enumerate(pictures)}

    def _targets_of(self, sheet: str, box: list[float]) -> list:
        rows = self.results.rows_on.get(sheet, np.zeros(0, int))
        rows = rows[np.abs(self._middles[rows, 0] - (box[0] + box[2]) / 2) <= box[2] - box[0] + 1]
        boxes = self.results.found.boxes[rows]
        if (is_same := (boxes == box).all(1)).any():
            return rows[is_same].tolist()
        if len(rows) and (overlaps := iou(boxes, np.array(box))).max() >= SAME_OBJECT_IOU:
            return [int(rows[overlaps.argmax()])]
        self._unfound[sheet].add(target := (sheet, *box))
        return [target]

    def add(self, entry: Entry) -> None:
        is_of_another_line = entry.get("line", self.results.line) != self.results.line
        if entry["kind"] == "undo":
            self._undo(entry["of"])
        elif entry["kind"] == "verdicts":
            self.entries[entry["id"]], self._targets[entry["id"]] = entry, []
            for verdict in entry["verdicts"]:
                # On another line an object is known only by its picture, and one that does not cross it is gone.
                same = self._rows_by_picture.get(tuple(verdict["seen"]), []) if is_of_another_line else None
                for target in self._targets_of(verdict["sheet"], verdict["box"]) if same is None else same:
                    self._verdicts[target].append((entry["id"], verdict))
                    self._targets[entry["id"]].append(target)
                    self._update(target)
        elif entry["kind"] == "marks" and not is_of_another_line:
            self.entries[entry["id"]] = entry
            self._markings[entry["sheet"]][key_of(entry["job"], entry["sheet"], entry["area"])].append(entry)
            self._update_sheet(entry["sheet"])

    def _undo(self, number: int) -> None:
        if (entry := self.entries.pop(number, None)) and entry["kind"] == "marks":
            self._markings[entry["sheet"]][key_of(entry["job"], entry["sheet"], entry["area"])].remove(entry)
            self._update_sheet(entry["sheet"])
        for target in self._targets.pop(number, ()):
            self._verdicts[target] = [each for each in self._verdicts[target] if each[0] != number]
            self._update(target)

    def _update(self, target: int | tuple) -> None:
        if isinstance(target, int):
            history = self._verdicts[target]
            self.states[target] = UNCHECKED if not history else ACCEPTED if history[-1][1]["class"] else REJECTED

    def _update_sheet(self, sheet: str) -> None:
        if (rows := self.results.rows_on.get(sheet)) is not None:
            areas = [are_in(self.results.found.boxes[rows], entry["area"]) for entry in self._finished_on(sheet)]
            self.is_marked_over[rows] = np.any(areas, axis=0) if areas else False

    def marking(self, key: Key) -> Entry | None:
        history = self._markings.get(key[1], {}).get(key)
        return history[-1] if history else None

    def _finished_on(self, sheet: str) -> list[Entry]:
        latest = (history[-1] for history in self._markings.get(sheet, {}).values() if history)
        return sorted((entry for entry in latest if entry["finished"]), key=lambda entry: entry["id"])

    def finished(self, job: str) -> Iterator[Entry]:
        return (entry for sheet in list(self._markings) for entry in self._finished_on(sheet) if entry["job"] == job)

    def class_of(self, row: int) -> str:
        is_accepted = self.states[row] == ACCEPTED
        return (
            self._verdicts[row][-1][1]["class"] if is_accepted else self.results.classes[self.results.found.labels[row]]
        )

    def classes(self) -> list[str]:
        names = (
            each["class"] for entry in self.entries.values() for each in entry.get("verdicts") or entry.get("marks", ())
        )
        return [name for name in dict.fromkeys([*self.results.classes, *names]) if name]

    def applied(self, sheet: str, marks: Sequence[Mark]) -> list[Mark]:
        """The detector's marks on a sheet, after the verdicts and then whatever was marked in full."""
        kept = [
            mark | {"class": self.class_of(mark["row"])} if "row" in mark else mark
            for mark in marks
            if "row" not in mark or self.states[mark["row"]] != REJECTED
        ]
        # What a person accepted is there, even if this model does not find it.
        for verdict in (
            self._verdicts[each][-1][1] for each in sorted(self._unfound.get(sheet, ())) if self._verdicts[each]
        ):
            if verdict["class"]:
                kept.append(
                    {"box": verdict["box"], "class": verdict["class"], "upstream": verdict.get("upstream", False)}
                )
        for entry in self._finished_on(sheet):
            is_inside = are_in(np.reshape([mark["box"] for mark in kept], (-1, 4)), entry["area"]).tolist()
            rows = {tuple(mark["box"]): mark["row"] for mark in kept if "row" in mark}
            kept = [mark for mark, inside in zip(kept, is_inside, strict=True) if not inside]
            kept += [x | {"row": rows.pop(tuple(x["box"]))} if tuple(x["box"]) in rows else x for x in entry["marks"]]
        return kept

    def on_sheet(self, sheet: str) -> list[Mark]:
        rows = self.results.rows_on.get(sheet, np.zeros(0, int))
        return self.applied(sheet, list(map(self.results.mark_of, rows.tolist())))

    def changed(self, sheets: Sequence[str]) -> dict[str, list[Mark]]:
        """Those of the sheets on which anything was decided."""
        touched = {*self.results.sheets[self.states != UNCHECKED].tolist(), *self._unfound, *self._markings}
        return {sheet: self.on_sheet(sheet) for sheet in sheets if sheet in touched}
