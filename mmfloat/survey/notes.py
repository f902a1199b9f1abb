"""What a reader of a survey's counts should know."""

import numpy as np
import shapely

from mmfloat.geo.references import coarseness_note
from mmfloat.survey.results import Survey

# The list and the count agree if they are within this share, or this number.
AGREEING_SHARE, AGREEING_OBJECTS = 0.1, 1.5


def _on_the_list(survey: Survey) -> str | None:
    total, listed, each = survey.count().total, len(survey.objects), survey.sightings
    if abs(listed - total) <= max(AGREEING_SHARE * total, AGREEING_OBJECTS):
        return None
    distant = sum(not each.weights[litter.rows].any() for litter in survey.objects)
    if listed < total:
        cause = (
            "Things that lay close together in different photos were taken for one, or the photos' positions are off."
        )
    elif distant > (listed - total) / 2:
        cause = f"{distant:,} of those were too far from the camera to count."
    else:
        cause = (
            "The count is what a photo shows of each place on average. The list has all that any photo showed: also "
            "what drifted through, what most photos missed, and each photo's own false alarms."
        )
    return f"The count is {total:,.0f}, but the map and the waypoints list {listed:,} objects. {cause}"


def notes_on(survey: Survey) -> list[str]:
    placed, covered = [survey.photos[index] for index in survey.footprints], [visit.covered for visit in survey.visits]
    notes = [coarseness_note(photo.name, photo.map_view.resolution) for photo in placed if photo.map_view]
    if resolutions := [view.resolution for photo in placed if photo.pose and (view := photo.view)]:
        notes.append(coarseness_note("This flight", float(np.median(resolutions))))
    if len(covered) > 1 and shapely.union_all(covered).area < 0.95 * shapely.area(covered).sum():
        notes.append(
            f"The photos are from {len(covered)} visits, some to the same water. The total and the area are summed "
            "over them, and each has its own row. Hot spots are from the latest visit to each place."
        )
    if doubtful := sum(photo.is_fix_doubtful for photo in placed):
        notes.append(
            f"The positions of {doubtful:,} photos are doubtful: the camera marked its GPS fix as void. Some drones do "
            "so for every photo. Check on the map that they lie where you flew."
        )
    if (untimed := sum(not photo.time for photo in placed)) and len(placed) > 1:
        notes.append(f"Photos without a time ({untimed:,}) are merged as if no time had passed between them.")
    return list(filter(None, [*notes, _on_the_list(survey)]))
