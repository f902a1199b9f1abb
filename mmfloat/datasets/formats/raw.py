"""Labels as a file states them, before they are checked against their images."""

from dataclasses import dataclass, field

from mmfloat.datasets.labels import Problem


@dataclass(slots=True)
class RawImage:
    reference: str  # the image's path, name or stem
    file: str  # the label file
    split: str | None = None
    size_wh: tuple[int, int] | None = None  # as annotated
    source_id: int | str | None = None
    boxes: list[tuple[float, float, float, float]] = field(default_factory=list)  # x1, y1, x2, y2
    names: list[str | None] = field(default_factory=list)  # None for an ignore region of any class
    ignored: list[bool] = field(default_factory=list)
    # Each box's line, or what stands for it in a file without lines.
    places: list[int | str] = field(default_factory=list)

    def add(
        self, box: tuple[float, float, float, float], name: str | None, place: int | str, ignored: bool = False
    ) -> None:
        self.boxes.append(box)
        self.names.append(name)
        self.ignored.append(ignored or name is None)
        self.places.append(place)


@dataclass
class RawLabels:
    format: str
    images: list[RawImage] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)  # as declared, in order; empty if the format declares none
    problems: list[Problem] = field(default_factory=list)
    category_names: dict[str | None, dict[int | str, str | None]] = field(default_factory=dict)

    def error(self, kind: str, file: str, message: str, place: int | str | None = None) -> None:
        self.problems.append(Problem("error", kind, file, *_placed(message, place)))

    def warn(self, kind: str, file: str, message: str, place: int | str | None = None) -> None:
        self.problems.append(Problem("warning", kind, file, *_placed(message, place)))


def _placed(message: str, place: int | str | None) -> tuple[str, int | None]:
    return (f"{place}: {message}", None) if isinstance(place, str) else (message, place)
