"""The one in-memory form of labelled images. Every label format is a reader and a writer of it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np

from mmfloat.errors import UserError

# The label of an ignore region that belongs to no one class.
ANY_CLASS = -1
# The name of the only split of data that has none.
UNSPLIT = "all"


@dataclass(frozen=True, slots=True)
class Source:
    """One of the data sets that a run learns from, and how it does."""

    name: str = ""
    weight: float = 1.0  # its share of the samples, relative to the other sources' weights
    scale: float = 1.0  # in training, its images are this many times the input size
    loose_boxes: bool = False  # whether its boxes say where objects are, but not how large


@dataclass(frozen=True, slots=True)
class LabelledImage:
    """Sizes and boxes are in the pixels of the upright image."""

    path: str
    width: int
    height: int
    boxes: np.ndarray  # (N, 4): x1, y1, x2, y2
    labels: np.ndarray  # (N,): indices into the classes, or ANY_CLASS
    ignored: np.ndarray  # (N,): regions that count neither as objects nor as background
    source_id: int | str | None = None  # how a COCO results file refers to it
    source: Source = Source()

    @property
    def object_boxes(self) -> np.ndarray:
        return self.boxes[~self.ignored]

    @property
    def object_labels(self) -> np.ndarray:
        return self.labels[~self.ignored]


@dataclass(frozen=True, slots=True)
class Problem:
    """An error stops training. A warning says what was repaired, dropped or assumed."""

    severity: Literal["error", "warning"]
    kind: str
    file: str
    message: str
    line: int | None = None

    def __str__(self) -> str:
        return f"{self.file}{f':{self.line}' if self.line else ''}: {self.message}"


@dataclass(frozen=True)
class LabelledData:
    root: Path
    format: str
    classes: tuple[str, ...]
    splits: dict[str, list[LabelledImage]]
    problems: list[Problem] = field(default_factory=list)
    # Per split, the class behind each category id that a COCO results file may use.
    category_names: dict[str, dict[int | str, str | None]] = field(default_factory=dict)
    # False where the files name only the classes that happen to occur.
    declares_classes: bool = True

    @property
    def images(self) -> list[LabelledImage]:
        return [image for images in self.splits.values() for image in images]

    @property
    def errors(self) -> list[Problem]:
        return [problem for problem in self.problems if problem.severity == "error"]

    def name_of(self, image: LabelledImage) -> str:
        """An image's path from the root, the same on every system."""
        return os.path.relpath(image.path, self.root).replace(os.sep, "/")

    def object_counts(self, images: Sequence[LabelledImage]) -> dict[str, int]:
        labels = np.concatenate([np.zeros(0, np.int64), *(image.object_labels for image in images)])
        return dict(zip(self.classes, np.bincount(labels, minlength=len(self.classes)).tolist(), strict=True))

    def split(self, name: str) -> list[LabelledImage]:
        if name not in self.splits:
            raise UserError(f"{self.root} has no split '{name}'. Choose with --split from: {', '.join(self.splits)}.")
        return self.splits[name]

    def split_to_score(self, name: str | None) -> str:
        name = name or (next(iter(self.splits)) if len(self.splits) == 1 else "val")
        self.split(name)
        return name

    def relabelled(self, classes: Sequence[str], new_labels: Sequence[int | None]) -> Self:
        """Under other classes. `new_labels` has an entry for each present class; None drops its boxes."""
        dropped = -2
        # The last entry is where ANY_CLASS, as an index, lands.
        table = np.array([dropped if label is None else label for label in new_labels] + [ANY_CLASS])

        def convert(image: LabelledImage) -> LabelledImage:
            labels = table[image.labels]
            keep = labels != dropped
            return replace(
                image,
                boxes=image.boxes[keep],
                labels=labels[keep],
                ignored=(image.ignored | (labels == ANY_CLASS))[keep],
            )

        renamed = {
            old: None if new is None or new == ANY_CLASS else classes[new]
            for old, new in zip(self.classes, new_labels, strict=True)
        }
        return replace(
            self,
            classes=tuple(classes),
            splits={name: [convert(image) for image in images] for name, images in self.splits.items()},
            category_names={
                split: {key: renamed.get(name or "") for key, name in names.items()}
                for split, names in self.category_names.items()
            },
        )

    def with_classes_of(self, model_classes: Sequence[str], model_file: Path, any_name: bool = True) -> Self:
        """Numbered as a model numbers the same classes. If each has only one, it may have `any_name`."""
        ours, theirs = set(self.classes), set(model_classes)
        if any_name and len(ours) == len(theirs) == 1:
            return self.relabelled(model_classes, [0])
        if ours - theirs or (theirs - ours and self.declares_classes):
            raise UserError(
                f"{model_file} has the classes {list(model_classes)}, but {self.root} has {list(self.classes)}. "
                "Match them with --rename and --classes, or train a model on this data."
            )
        return self.relabelled(model_classes, [list(model_classes).index(name) for name in self.classes])
