"""What a YOLO data set says outside its label files: class names and splits, in data.yaml or a list of names."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from mmfloat.datasets.formats import split_lists
from mmfloat.datasets.formats.conventions import split_named_by
from mmfloat.datasets.formats.folder import Folder
from mmfloat.datasets.formats.raw import RawLabels, class_name

SUFFIXES = (".yaml", ".yml")
_NAME_LISTS = ("classes.txt", "labels.txt", "names.txt", "_darknet.labels")
_NOTHING = ("", "null", "~", "none")

NameList = tuple[str, dict[int, str | None]]  # a file, and its names by class id


@dataclass
class DataYaml:
    path: str | None = None
    names: dict[int, str] = field(default_factory=dict)
    class_count: int | None = None
    has_keypoints: bool = False
    # Whether all of its splits were found, so that whatever else lies around is no part of the data.
    is_complete: bool = False


def _load(raw: RawLabels, path: str) -> dict[str, Any]:
    try:
        # BaseLoader keeps names such as 'no' and '1.5' as text.
        document = yaml.load(raw.read_text(path), Loader=yaml.BaseLoader)
    except yaml.YAMLError as error:
        raw.error("unreadable_labels", path, f"this is not valid YAML ({' '.join(str(error).split())})")
        return {}
    return document if isinstance(document, dict) else {}


def _split_entries(path: str, document: dict[str, Any]) -> Iterator[tuple[str, str, str | None]]:
    """Each split with an entry as written, and the folder or list that it means, if that exists."""
    beside = os.path.dirname(path)
    named = os.path.join(beside, str(document.get("path") or ""))
    for key, entries in document.items():
        split = split_named_by(key) if key.isalpha() else None
        for entry in entries if isinstance(entries, list) else [entries]:
            if split and isinstance(entry, str) and entry.lower() not in _NOTHING:
                # Exports carry paths such as '../train/images', or another machine's, for what lies beside them.
                parts = [part for part in entry.replace("\\", "/").split("/") if part not in ("", "..")]
                endings = [os.path.join(*parts[start:]) for start in range(len(parts))]
                places = [
                    os.path.join(base, end) for end in (*endings[:1], entry, *endings[1:]) for base in (named, beside)
                ]
                yield split, entry, next(filter(os.path.exists, map(os.path.normpath, places)), None)


def root_of(path: str) -> str:
    """The folder that holds a data.yaml's images and labels."""
    beside = os.path.dirname(path)
    found = [place for _, _, place in _split_entries(path, _load(RawLabels("yolo"), path)) if place]
    if all(Path(place).is_relative_to(beside) for place in found):
        return beside
    # Labels lie beside the last folder called 'images'.
    return os.path.commonpath(
        [f"{place}{os.sep}".rpartition(f"{os.sep}images{os.sep}")[0] or os.path.dirname(place) for place in found]
    )


def _yaml_names(raw: RawLabels, path: str, names: Any) -> dict[int, str]:
    numbered = dict(enumerate(names)) if isinstance(names, list) else names
    if isinstance(numbered, dict) and all(
        str(key).isdecimal() and isinstance(x, str) and x for key, x in numbered.items()
    ):
        return dict(sorted((int(key), name) for key, name in numbered.items()))
    raw.error("unreadable_labels", path, "'names' must be a list of names, or map class ids to names")
    return {}


def _check_agreement(raw: RawLabels, path: str, names: dict[int, str], other: str, others: dict[int, str]) -> None:
    if any(others.get(key, "").strip().casefold() != name.strip().casefold() for key, name in names.items()):
        message = f"its classes differ from those in {other}; correct or remove one, or give the right YAML as --data"
        raw.error("conflicting_names", path, message)


def _without_stand_ins(entries: list[tuple[str, str, str | None]], folder: Folder) -> list[tuple[str, str, str | None]]:
    """One folder that is given as both 'train' and 'val' is the split that its name says, or else none."""
    for place in {place for split, _, place in entries if split == "train"} & {p for s, _, p in entries if s == "val"}:
        if place:
            own = split_named_by(folder.relative(place))
            entries = [entry for entry in entries if entry[2] != place or entry[0] == own]
    return entries


def read_yaml(raw: RawLabels, folder: Folder, only_file: str | None) -> DataYaml:
    paths = [only_file] if only_file else [path for suffix in SUFFIXES for path in folder.files[suffix]]
    paths = [path for path in paths if only_file or any(key in Path(path).read_bytes() for key in (b"names:", b"nc:"))]
    documents = {path: found for path in paths if (found := _load(raw, path)).keys() & {"names", "nc"} or only_file}
    if not documents:
        return DataYaml()
    # The one nearest the top describes the folder.
    path, *others = sorted(documents, key=lambda path: path.count(os.sep))
    document = documents[path]
    names, count = _yaml_names(raw, path, document.get("names", [])), str(document.get("nc"))
    entries = _without_stand_ins(list(_split_entries(path, document)), folder)
    for other in others:
        _check_agreement(raw, other, _yaml_names(raw, other, documents[other].get("names", [])), path, names)

    listed, is_complete = [], not others
    for split, entry, place in entries:
        if place is None or not Path(place).is_relative_to(folder.root):
            raw.warn("missing_split", path, f"'{entry}', of split '{split}', is not under {folder.root}")
            is_complete &= split == "test"
        elif os.path.isfile(place):
            listed.append((split, split_lists.read_list(raw, folder, place, split)))
        else:
            listed.append((split, [image for image in folder.images if image.startswith(os.path.join(place, ""))]))
    split_lists.assign(raw, listed, path)
    is_complete &= bool(raw.listed_splits)
    return DataYaml(path, names, int(count) if count.isdecimal() else None, "kpt_shape" in document, is_complete)


def read_names(
    raw: RawLabels, folder: Folder, stated: DataYaml, yaml_was_given: bool, label_folders: Collection[str]
) -> dict[str, NameList]:
    """Each label folder's class names: the YAML's, or else the nearest list's, as labelling tools keep one in each."""
    files: dict[str, list[str]] = {}
    if not (yaml_was_given and stated.names):
        for path in folder.files[".txt"] + folder.files[".labels"] + folder.files[".names"]:
            if os.path.basename(path).lower() in _NAME_LISTS or path.lower().endswith(".names"):
                files.setdefault(os.path.dirname(path), []).append(path)

    def nearest(label_folder: str) -> list[str]:
        if label_folder in files or not files:
            return files.get(label_folder, [])
        return files[max(files, key=lambda place: (len(os.path.commonpath([place, label_folder])), -len(place)))]

    by_folder = {}
    for label_folder in sorted(
        label_folders, key=lambda place: (split_named_by(folder.relative(place)) != "train", place)
    ):
        sources = [(stated.path, stated.names)] if stated.path and stated.names else []
        for path in nearest(label_folder):
            if names := dict(enumerate(row for row in raw.read_text(path).splitlines() if row.strip())):
                sources.append((path, names))
        for path, names in sources[1:]:
            _check_agreement(raw, path, names, *sources[0])
        for path, names in sources[:1]:
            spelt = raw.declare([class_name(name) for name in names.values()])
            by_folder[label_folder] = path, dict(zip(names, spelt, strict=True))
    return by_folder
