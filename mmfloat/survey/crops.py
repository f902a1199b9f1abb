"""A small picture of each object, from as few photos as possible, since decoding them is most of a report's time."""

import heapq
from collections import defaultdict
from collections.abc import Iterator

from mmfloat.media.images import ImageError, read_image
from mmfloat.reports.crops import encoded_crop
from mmfloat.survey.mapping import Survey
from mmfloat.threads import available_threads, prefetched

# The best-scoring objects get one. This many make a page of about 30 MB.
MAX_CROPS = 20_000
MAX_THREADS = 8


def _chosen_rows(survey: Survey) -> Iterator[tuple[int, dict[int, int]]]:
    """Photos, each with the sighting to cut for some objects. Greedily, the one that shows the most that are left."""
    shown: dict[int, dict[int, int]] = defaultdict(dict)
    for litter in heapq.nlargest(MAX_CROPS, survey.objects, key=lambda each: each.score):
        for row in litter.rows:
            shown[int(survey.sightings.photos[row])][litter.id] = row
    waiting = [(-len(rows), photo) for photo, rows in shown.items()]
    heapq.heapify(waiting)
    done: set[int] = set()
    while waiting:
        count, photo = heapq.heappop(waiting)
        rows = {number: row for number, row in shown[photo].items() if number not in done}
        if len(rows) == -count:
            done.update(rows)
            yield photo, rows
        elif rows:
            heapq.heappush(waiting, (-len(rows), photo))


def object_crops(survey: Survey) -> dict[int, str]:
    """JPEG files in base64, by object id."""

    def cut(job: tuple[int, dict[int, int]]) -> dict[int, str]:
        try:
            pixels = read_image(str(survey.photos[job[0]].path))
        except ImageError:
            return {}
        return {number: encoded_crop(pixels, survey.sightings.found.boxes[row]) for number, row in job[1].items()}

    parts = prefetched(cut, _chosen_rows(survey), min(available_threads(), MAX_THREADS))
    return {number: crop for part in parts for number, crop in part.items()}
