"""What a YOLO data set says outside its label files: class names and splits, in data.yaml or a list of names."""

import os
from dataclasses import dataclass, field
from typing import Any

import yaml

from mmfloat.datasets.folder import Folder, split_named_by
from mmfloat.datasets.formats import split_lists
from mmfloat.datasets.formats.raw import RawLabels, class_name

SUFFIXES = (".yaml", ".yml")
_NAME_LISTS = ("classes.txt", "labels.txt", "names.txt", "_darknet.labels")

Names = dict[int, str | None]


def _load(raw: RawLabels, path: str) -> dict[str, Any]:
    try:
        # BaseLoader keeps names such as 'no' and '1.5' as text.
        document = yaml.load(raw.read_text(path), Loader=yaml.BaseLoader)
    except yaml.YAMLError as error:
        raw.error("unreadable_labels", path, f"this is not valid YAML ({' '.join(str(error).split())})")
        return {}
    return document if isinstance(document, dict) else {}


def root_of(path: str) -> str:
    """The folder that a data.yaml's `path` names, if it exists here, or else the file's own."""
    beside, stated = os.path.dirname(path), _load(RawLabels("yolo"), path).get("path")
    named = os.path.normpath(os.path.join(beside, stated)) if isinstance(stated, str) else beside
    return named if os.path.isdir(named) else beside


def _resolve(root: str, entry: str) -> str | None:
    """Exports carry paths such as '../train/images' or another machine's: the longest ending that exists in `root`."""
    parts = [part for part in entry.replace("\\", "/").split("/") if part not in ("", "..")]
    endings = (os.path.normpath(os.path.join(root, *parts[start:])) for start in range(len(parts)))
    return next(filter(os.path.exists, endings), None)


@dataclass
class YoloSettings:
    # By the folder of the file that lists them, with that file.
    name_lists: dict[str, tuple[str, Names]] = field(default_factory=dict)
    has_keypoints: bool = False

    def names_for(self, label_folder: str) -> tuple[str, Names] | None:
        """The nearest list, since labelling tools keep one beside each folder's labels."""

        def nearness(folder: str) -> tuple[int, int]:
            return len(os.path.commonpath([folder, label_folder])), -len(folder)

        return self.name_lists[max(self.name_lists, key=nearness)] if self.name_lists else None


def _yaml_names(raw: RawLabels, path: str, names: Any) -> dict[int, str]:
    numbered = dict(enumerate(names)) if isinstance(names, list) else names
    if isinstance(numbered, dict) and all(str(key).isdecimal() and isinstance(x, str) for key, x in numbered.items()):
        return dict(sorted((int(key), name) for key, name in numbered.items()))
    raw.error("unreadable_labels", path, "'names' must be a list of names, or map class ids to names")
    return {}


def _read_yaml_splits(raw: RawLabels, folder: Folder, path: str, document: dict[str, Any]) -> None:
    listed = []
    for key, entries in document.items():
        split = split_named_by(key) if key.isalpha() else None
        for entry in entries if isinstance(entries, list) else [entries]:
            if not (split and entry and isinstance(entry, str)):
                continue
            found = _resolve(root_of(path), entry) or _resolve(folder.root, entry)
            if found is None:
                raw.warn("missing_split", path, f"'{key}: {entry}' is not under {folder.root}")
            elif os.path.isfile(found):
                listed.append((split, split_lists.read_list(raw, folder, found, split)))
            else:
                listed.append((split, [image for image in folder.images if image.startswith(found + os.sep)]))
    split_lists.assign(raw, listed, path)


def read_settings(raw: RawLabels, folder: Folder, only_file: str | None) -> YoloSettings:
    settings = YoloSettings()
    paths = [only_file] if only_file else [path for suffix in SUFFIXES for path in folder.files[suffix]]
    documents = {path: document for path in paths if "names" in (document := _load(raw, path)) or only_file}
    stated = {path: _yaml_names(raw, path, document.get("names", [])) for path, document in documents.items()}
    stated = {path: names for path, names in stated.items() if names}
    authority = next(iter(stated), None)

    if not (only_file and authority):
        for path in folder.files[".txt"] + folder.files[".labels"] + folder.files[".names"]:
            if os.path.basename(path).lower() in _NAME_LISTS or path.lower().endswith(".names"):
                stated[path] = dict(enumerate(row for row in raw.read_text(path).splitlines() if row.strip()))
    for path, names in sorted(
        stated.items(), key=lambda item: (item[0] != authority, folder.split_of_folder(item[0]) != "train")
    ):
        if authority and path != authority:
            if any(
                stated[authority].get(key, "").strip().casefold() != x.strip().casefold() for key, x in names.items()
            ):
                message = f"its classes differ from those in {authority}; correct one, or give the right YAML as --data"
                raw.error("conflicting_names", path, message)
        elif names:
            spelt = raw.declare([class_name(name) for name in names.values()])
            settings.name_lists[os.path.dirname(path)] = path, dict(zip(names, spelt, strict=True))

    for path, document in list(documents.items())[:1]:
        settings.has_keypoints = "kpt_shape" in document
        _read_yaml_splits(raw, folder, path, document)
    if not raw.listed_splits:
        split_lists.read_lists(raw, folder)
    return settings
