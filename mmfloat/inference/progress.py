"""A long search in numbered parts, each kept on disk as it is done. So ranks can share it, and it can be resumed."""

import hashlib
import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from filelock import FileLock, Timeout

from mmfloat import __version__
from mmfloat.errors import UserError
from mmfloat.files import write_json
from mmfloat.media.frames import Frame
from mmfloat.ops.detections import Detections
from mmfloat.ops.scales import Scale
from mmfloat.team import Team

PROGRESS, PLAN = ".progress", "plan.json"


def detections_record(found: Detections) -> list:
    """With the types of its numbers, since they decide how those are rounded in a table."""
    return [[each.dtype.name, each.tolist()] for each in (found.boxes, found.scores, found.labels)]


def detections_from(record: list) -> Detections:
    boxes, scores, labels = (np.array(values, kind) for kind, values in record)
    return Detections(boxes.reshape(-1, 4), scores, labels)


def frame_record(frame: Frame) -> list:
    return [
        frame.name,
        frame.seconds,
        frame.size_wh,
        frame.scale,
        frame.tiles,
        frame.error,
        detections_record(frame.detections),
    ]


def frame_from(record: list) -> Frame:
    name, seconds, size_wh, scale, tiles, error, found = record
    return Frame(
        name,
        None,
        None,
        seconds,
        size_wh and tuple(size_wh),
        scale and Scale(*scale),
        None,
        tiles,
        detections_from(found),
        error,
    )


def _records(path: Path) -> Iterator[Any]:
    """A last line without its end was cut off."""
    with path.open("rb") as file:
        try:
            yield from (json.loads(line) for line in file if line.endswith(b"\n"))
        except ValueError as error:
            raise UserError(f"{path} is damaged. Delete it, and resume again.") from error


class Part:
    """One that this process holds. The lock ends with the process, however that ends."""

    def __init__(self, number: int, path: Path, lock: FileLock) -> None:
        self.number, self._path, self._lock = number, path, lock
        self._open = path.with_suffix(".open")

    def start(self, keep: bool) -> list[Any]:
        """Gives the records of an earlier attempt, if they are to be kept."""
        kept = list(_records(self._open)) if keep and self._open.exists() else []
        self._file = self._open.open("w")
        self._file.writelines(json.dumps(record) + "\n" for record in kept)
        self._file.flush()
        return kept

    def add(self, record: Any) -> None:
        self._file.write(json.dumps(record) + "\n")
        self._file.flush()

    def close(self, is_done: bool = True) -> None:
        self._file.close()
        if is_done:
            self._open.replace(self._path)
        self._lock.release()


@dataclass(frozen=True)
class Progress:
    folder: Path
    plan: dict[str, Any]  # with the number of 'parts'
    is_resumed: bool

    @classmethod
    def begin(cls, table: Path, job: dict[str, Any], resume: bool, make_plan: Callable[[], dict[str, Any]]) -> Self:
        """`job` is whatever decides the results, and `table` their main file. `make_plan` begins a new run."""
        out, folder = table.parent, table.parent / PROGRESS
        digests = {
            name: hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:16]
            for name, value in (job | {"release of mmfloat": __version__}).items()
        }
        plan = json.loads((folder / PLAN).read_bytes()) if resume and (folder / PLAN).exists() else {}
        if plan and ("outcome" not in plan or table.exists()):
            if changed := [name for name, digest in digests.items() if plan["job"].get(name) != digest]:
                raise UserError(
                    f"The run in {out} cannot be resumed with another {changed[0]}. Use --overwrite instead."
                )
            return cls(folder, plan, True)
        plan = make_plan() | {"job": digests}
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        write_json(folder / PLAN, plan)
        return cls(folder, plan, False)

    @property
    def is_finished(self) -> bool:
        return "outcome" in self.plan

    def _path(self, number: int) -> Path:
        return self.folder / f"{number}.jsonl"

    def _free_parts(self, wait: bool) -> Iterator[Part]:
        for number in range(self.plan["parts"]):
            if not (path := self._path(number)).exists():
                try:
                    (lock := FileLock(path.with_suffix(".lock"), thread_local=False)).acquire(-1 if wait else 0)
                except Timeout:
                    continue
                if path.exists():
                    lock.release()
                else:
                    yield Part(number, path, lock)

    def in_order(
        self,
        team: Team,
        work: Callable[[Iterator[Part]], Iterable[tuple[int, Any]]],
        read: Callable[[int, Any], Any],
        is_stopped: Callable[[], bool] = lambda: False,
    ) -> Iterator[tuple[int, Any]]:
        """To the leader, every part's results with its number. `work` does parts, and `read` a kept result's record.

        A team's or a resumed run's work is done before this returns, so earlier tables stay until they can be replaced.
        """
        if team.size == 1 and not self.is_resumed:
            return iter(work(self._free_parts(wait=False)))
        for _ in work(self._free_parts(wait=False)):
            pass
        if not is_stopped():
            team.gather()
        if not team.leads:
            return iter(())
        for _ in () if is_stopped() else work(self._free_parts(wait=True)):
            pass
        return ((number, read(number, x)) for number in self.done_parts() for x in _records(self._path(number)))

    def done_parts(self) -> list[int]:
        return [number for number in range(self.plan["parts"]) if self._path(number).exists()]

    def finish(self, outcome: Any) -> None:
        """Only the plan stays, so that resuming again says the same and does nothing."""
        write_json(self.folder / PLAN, self.plan | {"outcome": outcome})
        for path in self.folder.iterdir():
            if path.name != PLAN:
                path.unlink()
