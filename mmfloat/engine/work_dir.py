"""The files of a run's folder, and not losing them."""

import shutil
from contextlib import suppress
from pathlib import Path

from mmfloat.errors import UserError

CHECKPOINT = "checkpoint.pth"
METRICS = "metrics.json"
MATCHES = "matches.npz"
SPLIT = "split.json"
FIRST_BATCHES = "train_batches.jpg"
MODELS = BEST, LAST = "best.safetensors", "last.safetensors"
RESULTS = (CHECKPOINT, METRICS, *MODELS, MATCHES, SPLIT)
# Marks a run that has not reached its first checkpoint, and so has nothing to lose.
FIRST_EPOCH = ".first_epoch"
# Where an overwritten run's results wait until the new run has finished.
REPLACED = "replaced"


def results_in(folder: Path) -> list[str]:
    return [name for name in RESULTS if (folder / name).exists()]


def refuse_to_replace(folder: Path, checkpoint: Path | None) -> None:
    """Refuses a run that would replace results in `folder` that it does not continue."""
    has_checkpoint = (folder / CHECKPOINT).exists()
    never_saved = (folder / FIRST_EPOCH).exists() and not has_checkpoint
    if never_saved or (checkpoint and checkpoint.resolve() == (folder / CHECKPOINT).resolve()):
        return
    if present := results_in(folder):
        continuing = "continue that run with --resume, " if has_checkpoint else ""
        raise UserError(
            f"{folder} already holds a run's results ({', '.join(present)}). Choose another --work-dir, "
            f"{continuing}or replace them with --overwrite."
        )


def prepare(folder: Path, checkpoint: Path | None) -> None:
    """Leaves in `folder` only results that belong to the run about to start."""
    if checkpoint and checkpoint.resolve().parent == folder.resolve():
        return
    # A finished run that already waits there is worth more than one that was itself cut short.
    is_worth_keeping = (folder / METRICS).exists() or not results_in(folder / REPLACED)
    for name in results_in(folder):
        if is_worth_keeping:
            (folder / REPLACED).mkdir(exist_ok=True)
            (folder / name).replace(folder / REPLACED / name)
        else:
            (folder / name).unlink()
    if checkpoint is None:
        (folder / FIRST_EPOCH).touch()
        return
    for earlier in filter(Path.exists, map(checkpoint.with_name, MODELS)):
        shutil.copyfile(earlier, folder / earlier.name)


def drop_replaced(folder: Path) -> None:
    for name in results_in(folder / REPLACED):
        (folder / REPLACED / name).unlink()
    with suppress(OSError):  # there is none, or the user has put something there
        (folder / REPLACED).rmdir()
