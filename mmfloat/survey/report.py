"""The survey as one page that needs no network."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mmfloat.geo.ground import MIN_DEPRESSION_DEGREES
from mmfloat.media.drawing import CLASS_COLOURS, class_colour
from mmfloat.reports.pages import write_page
from mmfloat.survey.crops import MAX_CROPS, object_crops
from mmfloat.survey.mapping import COUNTED_RANGE, HOT_SPOT_METRES, Survey
from mmfloat.survey.outputs import properties
from mmfloat.survey.photo import CORRECTED, DOUBTFUL, Photo

PAGE = Path(__file__).parent / "page"
MAX_PERIODS, MAX_TABLE_ROWS = 60, 5000
_PERIODS = {
    "second": "%Y-%m-%d %H:%M:%S",
    "minute": "%Y-%m-%d %H:%M",
    "hour": "%Y-%m-%d %H:00",
    "day": "%Y-%m-%d",
    "month": "%Y-%m",
}


def over_time(photos: Sequence[Photo]) -> tuple[str, list[tuple[str, int, float]]]:
    """The shortest period that gives a readable table, and for each such period its photos and their mean count."""
    for period, pattern in _PERIODS.items():  # noqa: B007
        counts = defaultdict(list)
        for photo in photos:
            if photo.time and photo.searched:
                counts[photo.time.strftime(pattern)].append(len(photo.detections))
        if len(counts) <= MAX_PERIODS:
            break
    return period, [(start, len(values), sum(values) / len(values)) for start, values in counts.items()]


def _map_data(survey: Survey) -> dict[str, Any]:
    centre = next(iter(survey.footprints.values()))[0, 0]

    def lat_lon(lon_lat: Any) -> list:
        """Longitudes run on past 180, so that a survey on the antimeridian stays in one piece."""
        lon, lat = np.transpose(lon_lat)
        return np.stack([lat, (lon - centre + 180) % 360 - 180 + centre], -1).round(7).tolist()

    crops = object_crops(survey)
    return {
        "footprints": [
            [lat_lon(corners), survey.photos[index].heading_check] for index, corners in survey.footprints.items()
        ],
        "objects": [
            properties(survey, litter) | {"at": lat_lon([litter.lon, litter.lat]), "crop": crops.get(litter.id)}
            for litter in survey.objects
        ],
        "hotSpots": [lat_lon([spot["lon"], spot["lat"]]) for spot in survey.hot_spots],
        "colours": [[name, class_colour(label)] for label, name in enumerate(survey.classes)],
    }


def write_report(survey: Survey, path: Path, title: str, source: str, base_map: bool) -> None:
    """`source` says where the detections came from."""
    period, periods = over_time(survey.photos)
    times = [photo.time for photo in survey.photos if photo.time]
    write_page(
        path,
        PAGE / "report.html",
        title=title,
        source=source,
        base_map=base_map,
        survey=survey,
        summary=survey.summary(),
        times=times[:1] + times[-1:],
        period=period,
        periods=periods,
        flagged=[photo for photo in survey.photos if photo.heading_check in (CORRECTED, DOUBTFUL)],
        map=_map_data(survey) | {"baseMap": base_map} if survey.footprints else None,
        colours=CLASS_COLOURS,
        limits={
            "rows": MAX_TABLE_ROWS,
            "crops": MAX_CROPS,
            "range": COUNTED_RANGE,
            "cell": HOT_SPOT_METRES,
            "horizon": MIN_DEPRESSION_DEGREES,
        },
    )
