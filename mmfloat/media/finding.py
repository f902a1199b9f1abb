"""Walking a folder for the user's own files."""

import os
from collections import defaultdict

# These mark a folder of results, whose pictures and JSON files are no data unless it is given itself.
RESULTS_MARK = ".mmfloat_results"
_RUN_FILES = {"checkpoint.pth", "last.safetensors", RESULTS_MARK}
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found")


def holds_results(folder: str) -> bool:
    return os.path.basename(folder) == "work_dirs" or any(os.path.exists(os.path.join(folder, n)) for n in _RUN_FILES)


def _refuse_unreadable(error: OSError) -> None:
    """Passing over a folder would silently lose its images."""
    raise error


def _worth_entering(parent: str, name: str) -> bool:
    if name.startswith(".") or name in (*_SYSTEM_FOLDERS, "work_dirs"):
        return False
    path = os.path.join(parent, name)
    # A link to a folder above would never end.
    return not (
        os.path.islink(path) and (os.path.realpath(parent) + os.sep).startswith(os.path.realpath(path) + os.sep)
    )


def files_by_suffix(root: str) -> dict[str, list[str]]:
    """Paths by lower-case suffix, sorted, without hidden files, results, and what systems leave behind."""
    found: dict[str, list[str]] = defaultdict(list)
    for folder, subfolders, names in os.walk(root, onerror=_refuse_unreadable, followlinks=True):
        if folder != root and _RUN_FILES & set(names):
            subfolders.clear()
            continue
        subfolders[:] = sorted(name for name in subfolders if _worth_entering(folder, name))
        for name in sorted(names):
            if not name.startswith("."):
                found[os.path.splitext(name)[1].lower()].append(os.path.join(folder, name))
    return found
