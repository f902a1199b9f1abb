"""What the names of files and folders say."""

import os
import re
import unicodedata
from functools import lru_cache

_SPLIT_WORDS = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
    "trainval": "trainval",
}
LABEL_FOLDER = re.compile(r"(labels?|annotations?|anns?|xmls?)([-_ ].*)?", re.IGNORECASE)
IMAGE_FOLDER = re.compile(r"(jpeg)?images?|imgs?", re.IGNORECASE)


@lru_cache(maxsize=4096)
def split_named_by(relative_path: str) -> str | None:
    """The split that the innermost telling part of a path names, as in 'images/val2017' or 'instances_train.json'."""
    for part in reversed(re.split(r"[/\\]", relative_path)):
        for word in reversed(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", part)):
            if word.lower() in _SPLIT_WORDS:
                return _SPLIT_WORDS[word.lower()]
    return None


def fold(name: str) -> str:
    """Names differ between systems in case, separators and how accents are composed."""
    return unicodedata.normalize("NFC", name).replace("\\", "/").casefold()


def stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def natural_key(name: str) -> str:
    """Sorts 'row2' before 'row10'."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)
