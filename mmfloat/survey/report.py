"""The survey as one page that needs no network."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from mmfloat.geo.ground import MIN_DEPRESSION_DEGREES
from mmfloat.geo.references import COUNTED_RANGE
from mmfloat.media.drawing import CLASS_COLOURS, class_colour
from mmfloat.reports.crops import MAX_CROPS, layer_url
from mmfloat.reports.pages import write_page
from mmfloat.survey.crops import object_crops
from mmfloat.survey.hot_spots import HOT_SPOT_METRES
from mmfloat.survey.imagery import DENSITY_COLOURS, MapFrame, density_layer, mosaic
from mmfloat.survey.photo import CORRECTED, DOUBTFUL
from mmfloat.survey.results import LitterObject, Survey
from mmfloat.survey.timeline import timelines

PAGE = Path(__file__).parent / "page"
MAX_TABLE_ROWS, MAX_PRINTED_OBJECTS, MAX_DOTS = 5000, 200, 10_000


def _rings(shapes: Any) -> list[np.ndarray]:
    return [shapely.get_coordinates(ring) for ring in shapely.get_rings(shapely.get_parts(shapes))]


def _map(survey: Survey, ranked: list[LitterObject], base_map: bool) -> dict[str, Any]:
    """What the still map shows, and under 'data' what the script needs besides."""
    frame, labels = MapFrame.of(survey), np.array([survey.classes.index(litter.class_name) for litter in ranked], int)
    places = np.reshape([(litter.lon, litter.lat) for litter in ranked], (-1, 2))
    spots = np.reshape([(spot["lon"], spot["lat"]) for spot in survey.hot_spots], (-1, 2))
    areas = [frame.plane.degrees(ring) for ring in _rings(np.array(list(survey.areas.values()), object))]
    (density, top), dots = density_layer(survey, frame), frame.pixels(places[:MAX_DOTS]).round().astype(int)
    scale_metres = 10 ** math.floor(math.log10(max(frame.size_wh[0] * frame.metres_per_pixel / 2, 1)))

    def on_map(lon_lat: np.ndarray) -> list:
        return frame.lat_lon(lon_lat).round(7).tolist()

    outlines = [
        [
            on_map(frame.plane.degrees(shapely.get_coordinates(shape.convex_hull))),
            photo.heading_check == DOUBTFUL or photo.is_fix_doubtful,
        ]
        for index, shape in survey.footprints.items()
        if (photo := survey.photos[index]).pose
    ]
    return {
        "size": frame.size_wh,
        "imagery": layer_url(mosaic(survey, frame)),
        "density": layer_url(density),
        "top_density": top,
        "ramp": DENSITY_COLOURS.tolist(),
        "area_rings": [" ".join(map(str, frame.pixels(ring).round().astype(int).ravel())) for ring in areas],
        "dots": [
            (class_colour(label), "".join(f"M{x} {y}h0" for x, y in dots[labels[:MAX_DOTS] == label].tolist()))
            for label in np.unique(labels).tolist()
        ],
        "dot_size": 0.5 if len(ranked) > 1000 else 1,
        "spots": frame.pixels(spots).round().tolist(),
        "scale_metres": scale_metres,
        "scale_pixels": round(scale_metres / frame.metres_per_pixel),
        "data": {
            "bounds": frame.lon_lat(np.array([(0, 0), frame.size_wh]))[:, ::-1].tolist(),
            "objects": [
                {"id": litter.id, "label": label, "at": at}
                for litter, label, at in zip(ranked, labels.tolist(), on_map(places), strict=True)
            ],
            "classes": [[name, class_colour(label)] for label, name in enumerate(survey.classes)],
            "footprints": outlines,
            "areas": list(map(on_map, areas)),
            "hotSpots": on_map(spots),
            "baseMap": base_map,
        },
    }


def write_report(
    survey: Survey, path: Path, title: str, source: str, base_map: bool, review: dict[str, Any] | None
) -> None:
    """`source` says where the detections came from."""
    times, crops = [photo.time for photo in survey.photos if photo.time], object_crops(survey)
    ranked = sorted(survey.objects, key=lambda litter: -litter.score)
    write_page(
        path,
        PAGE / "report.html",
        title=title,
        source=source,
        base_map=base_map,
        review=review,
        survey=survey,
        summary=survey.summary(),
        times=[f"{time:%Y-%m-%d %H:%M %Z}".strip().removesuffix(" 00:00") for time in times[:1] + times[-1:]],
        left_out=survey.left_out,
        cameras=[] if survey.footprints else timelines(survey.photos),
        flagged=[photo for photo in survey.photos if photo.heading_check in (CORRECTED, DOUBTFUL)],
        map=_map(survey, ranked, base_map) if survey.footprints else None,
        cards=[(litter, crops.get(litter.id)) for litter in ranked[:MAX_CROPS]],
        colours=CLASS_COLOURS,
        limits={
            "rows": MAX_TABLE_ROWS,
            "printed": MAX_PRINTED_OBJECTS,
            "range": COUNTED_RANGE,
            "circle": HOT_SPOT_METRES,
            "horizon": MIN_DEPRESSION_DEGREES,
        },
    )
