"""A review's random sample. It is drawn once and kept, with what the detector had found in each place by then.

So nothing that is learnt from the sample, by the user or by a model, can bias the count that is corrected with it.
"""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from mmfloat.errors import UserError
from mmfloat.files import write_text
from mmfloat.review.decisions import SAMPLE, Decisions, key_of
from mmfloat.review.journal import FORMAT_VERSION, Entry
from mmfloat.review.results import Results
from mmfloat.review.sampling import Estimate, Stratum, draw, estimate
from mmfloat.review.tiles import sums_in


class Place(NamedTuple):
    sheet: str
    area: list[float]
    stratum: int
    found: float


def sample_file(folder: Path, results: Results) -> Path:
    digest = hashlib.sha256(json.dumps(results.population(), sort_keys=True).encode()).hexdigest()
    return folder / f"sample_{digest[:12]}.json"


@dataclass(frozen=True)
class Sample:
    name: str
    strata: list[Stratum]
    order: list[Place]
    unit: float  # the usual worth of an object

    @classmethod
    def drawn(cls, path: Path, decisions: Decisions, rng: np.random.Generator) -> Self:
        results, names, areas, counts = decisions.results, list[str](), [], []
        places = list(results.places())
        changed = decisions.changed([name for name, _, _ in places])
        for name, tiles, can_count in places:
            rows = results.rows_on.get(name, np.zeros(0, int))
            boxes, weights = results.found.boxes[rows], results.weights[rows]
            if (marks := changed.get(name)) is not None:
                boxes, weights = np.reshape([mark["box"] for mark in marks], (-1, 4)), results.worth(name, marks)
            names += [name] * int(can_count.sum())
            areas.append(tiles[can_count])
            counts.append(sums_in(tiles, boxes, weights)[can_count])
        if not names:
            raise UserError("These results cover nothing that could be sampled.")
        found, rects, worths = np.concatenate(counts), np.vstack(areas), np.abs(results.weights[results.weights != 0])
        strata, order = draw(found, rng)
        chosen = [Place(names[at], rects[at].tolist(), stratum, float(found[at])) for at, stratum in order]
        unit = float(worths.mean()) if len(worths) else results.usual_worth()
        write_text(
            path, json.dumps({"format_version": FORMAT_VERSION, "strata": strata, "order": chosen, "unit": unit})
        )
        return cls(path.stem, strata, chosen, unit)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            values = json.loads(path.read_bytes())
            if values["format_version"] > FORMAT_VERSION:
                raise UserError(f"{path} is from a newer mmfloat. Upgrade to open it.")
            return cls(
                path.stem, [Stratum(*x) for x in values["strata"]], [Place(*x) for x in values["order"]], values["unit"]
            )
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path} is damaged. Restore it, or delete it to draw a new sample.") from error

    def marked(self, decisions: Decisions) -> list[Entry]:
        """Up to the first place that is not done, since leaving one out by choice would bias the count."""
        done = []
        for place in self.order:
            entry = decisions.marking(key_of(SAMPLE, place.sheet, place.area))
            if not (entry and entry["finished"] and entry["sample"] == self.name):
                break
            done.append(entry)
        return done

    def estimate(self, marked: Sequence[Entry]) -> Estimate | None:
        places = self.order[: len(marked)]
        columns = [place.stratum for place in places], [place.found for place in places], [x["worth"] for x in marked]
        drawn_from, found, worths = map(np.array, columns)
        return estimate(self.strata, drawn_from, found, worths, self.unit)
