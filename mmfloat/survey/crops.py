"""A picture of each object and its surroundings, from as few photos as possible, since decoding is slow."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from mmfloat.media.images import ImageError, read_image
from mmfloat.reports.crops import MAX_CROPS, SIDE, crop_jpeg, data_url, surroundings
from mmfloat.survey.photo import Photo
from mmfloat.survey.results import Survey
from mmfloat.threads import available_threads, prefetched

MAX_THREADS = 8


class Crop(NamedTuple):
    url: str
    photo: Photo  # that it was cut from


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


def object_crops(survey: Survey) -> dict[int, Crop]:
    """By object id, for the best-scoring objects."""

    def cut(job: tuple[int, dict[int, int]]) -> dict[int, Crop]:
        photo, boxes, crops = survey.photos[job[0]], survey.sightings.found.boxes, {}
        with suppress(ImageError):
            whole = None if photo.map_view else read_image(str(photo.path))
            # From the top down, as a map's file is stored.
            for number, row in sorted(job[1].items(), key=lambda item: boxes[item[1], 1]):
                left, top, right, bottom = rect = surroundings(boxes[row], photo.size_wh)
                if photo.map_view:
                    pixels = photo.map_view.raster.read(rect, (SIDE, SIDE))[0]
                elif whole is not None:
                    pixels = whole[top:bottom, left:right]
                crops[number] = Crop(data_url(crop_jpeg(pixels, rect, boxes[row])), photo)
        return crops

    parts = prefetched(cut, _chosen_rows(survey), min(available_threads(), MAX_THREADS))
    return {number: crop for part in parts for number, crop in part.items()}
