"""A small picture of each object, from as few photos as possible, since decoding them is most of a report's time."""

import base64
import heapq
import io
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from PIL import Image

from mmfloat.datasets.images import ImageError, read_image, resized
from mmfloat.datasets.prefetch import prefetched
from mmfloat.inference.pipeline import available_threads
from mmfloat.ops.boxes import centres, sides
from mmfloat.survey.mapping import Survey

SIDE, QUALITY, CONTEXT, MIN_PIXELS = 72, 65, 1.6, 24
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


def _encoded(pixels: np.ndarray, box: np.ndarray) -> str:
    extent = np.array(pixels.shape[1::-1])
    side = int(min(max(sides(box).max() * CONTEXT, MIN_PIXELS), *extent))
    left, top = (centres(box) - side / 2).clip(0, extent - side).astype(int)
    file = io.BytesIO()
    crop = resized(pixels[top : top + side, left : left + side], (min(side, SIDE),) * 2)
    Image.fromarray(crop).save(file, "JPEG", quality=QUALITY, optimize=True)
    return base64.b64encode(file.getvalue()).decode()


def object_crops(survey: Survey) -> dict[int, str]:
    """JPEG files in base64, by object id."""

    def cut(job: tuple[int, dict[int, int]]) -> dict[int, str]:
        try:
            pixels = read_image(str(survey.photos[job[0]].path))
        except ImageError:
            return {}
        return {number: _encoded(pixels, survey.sightings.found.boxes[row]) for number, row in job[1].items()}

    parts = prefetched(cut, _chosen_rows(survey), min(available_threads(), MAX_THREADS))
    return {number: crop for part in parts for number, crop in part.items()}
