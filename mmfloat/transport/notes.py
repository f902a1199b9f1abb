"""What a reader of a count should know about it."""

from collections.abc import Iterator
from datetime import timedelta

from mmfloat.transport.looks import MOST_IN_A_LOOK
from mmfloat.transport.results import Record

# Fewer sightings of an object than this, on average, mean that many objects had too few to be followed.
FEW_SIGHTINGS = 4
MIN_FOLLOWED_SHARE, ENOUGH_DETECTIONS = 0.4, 50


def when(record: Record, seconds: float) -> str:
    moment = timedelta(seconds=int(seconds))
    return f"{record.start + moment:%Y-%m-%d %H:%M:%S}" if record.start else str(moment)


def notes_on(record: Record, speed: float | None, misfit_px: float | None) -> Iterator[str]:
    if record.is_by_density:
        yield (
            f"The frames are too far apart to follow objects, so the rate is their density times the speed that was "
            f"given, {speed:g} m/s. It is as wrong as that speed, and glints that were taken for litter add to it."
        )
    elif speed:
        yield "Objects could be followed, so the speed that was given was not used."
    if record.moves:
        again = f", and {len(record.moves) - 1:,} more times" if record.moves[1:] else ""
        yield (
            f"The camera seems to have moved at {when(record, record.moves[0])}{again}. Counting went on, but the line "
            "may no longer lie where it did, and things on the banks may have crossed it."
        )
    if record.tracks and record.followed / record.tracks < FEW_SIGHTINGS:
        yield (
            f"An object was seen only {record.followed / record.tracks:.1f} times on average, and one that is seen "
            "once cannot be counted. The count is low; more frames a second or a wider view would mend that."
        )
    if record.moving >= ENOUGH_DETECTIONS and record.followed < MIN_FOLLOWED_SHARE * record.moving:
        yield (
            f"Only {record.followed:,} of {record.moving:,} detections on the water could be followed. The others are "
            "glints and foam, or objects that pass too fast for these frames, and were not counted."
        )
    if record.crowded:
        yield (
            f"Frames with over {MOST_IN_A_LOOK} detections, of which the surest were followed: {record.crowded:,}. "
            "If those are litter, the count is low."
        )
    if record.line is None:
        yield "Nothing was seen to float past, so there is no flow to lay a line across."
    if len(record.recordings) > 1 and not record.start:
        yield "Not every clip has a time in its name or its tags, so they are laid end to end in order of name."
    if record.overlapping:
        yield (
            f"Clips that start before the one before them ends: {len(record.overlapping):,}, such as "
            f"{record.overlapping[0]}. They were taken to follow it. Remove any that are copies."
        )
    if misfit_px is not None and misfit_px > 5:
        yield f"The control points fit to {misfit_px:.0f} pixels, so lengths and speeds are rough."
