"""What the names of a data set's files and folders say."""

import re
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
LABEL_FOLDER = re.compile(r"(labels?|labeltxt|annotations?|anns?|xmls?)([-_ ].*)?", re.IGNORECASE)
IMAGE_FOLDER = re.compile(r"(jpeg)?images?|imgs?", re.IGNORECASE)


@lru_cache(maxsize=4096)
def split_named_by(relative_path: str) -> str | None:
    """The split that the innermost telling part of a path names, as in 'images/val2017' or 'instances_train.json'."""
    for part in reversed(re.split(r"[/\\]", relative_path)):
        for word in reversed(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", part)):
            if word.lower() in _SPLIT_WORDS:
                return _SPLIT_WORDS[word.lower()]
    return None
