"""A survey's photo: where it was taken, how the camera pointed, and what was found in it."""

import math
from dataclasses import dataclass, field
from datetime import UTC, datetime

from mmfloat.geo.lens import Lens
from mmfloat.geo.pose import Pose
from mmfloat.geo.references import CameraView, Georeference, MapView
from mmfloat.geo.tags import DATE_PATTERN, read_tags, time_in
from mmfloat.media.images import ImageError
from mmfloat.media.rasters import Raster
from mmfloat.ops.detections import Detections

UNVERIFIED, VERIFIED, CORRECTED, DOUBTFUL = "unverified", "verified", "corrected", "doubtful"


@dataclass(frozen=True, eq=False)
class Photo:
    """Or an orthomosaic, which has a `map_view` in place of a pose."""

    name: str
    path: str | None = None
    size_wh: tuple[int, int] = (0, 0)
    time: datetime | None = None
    recorded: dict[str, float] = field(default_factory=dict)  # what is known of the pose, height above take-off
    pose: Pose | None = None  # with the height above the water
    problem: str | None = None  # why it has no pose, or was not searched
    searched: bool = True
    heading_check: str = UNVERIFIED
    detections: Detections = field(default_factory=Detections.empty)
    lens: Lens | None = None
    gps_error: float | None = None  # in metres, if it is known to be small
    is_fix_doubtful: bool = False
    map_view: MapView | None = None

    @property
    def placed_pose(self) -> Pose:
        assert self.pose
        return self.pose

    @property
    def view(self) -> Georeference | None:
        return None if self.problem else CameraView(self.pose, self.size_wh) if self.pose else self.map_view

    @property
    def seconds(self) -> float:
        """NaN if unknown. A time without a zone is taken as it stands, whatever this machine's zone is."""
        return self.time.replace(tzinfo=self.time.tzinfo or UTC).timestamp() if self.time else math.nan


def read_photo(name: str, path: str) -> Photo:
    try:
        return Photo(name, path, **read_tags(path)._asdict())
    except ImageError as error:
        return Photo(name, path, problem=error.cause, searched=False)


def read_map(name: str, path: str) -> Photo:
    """Its date is the one in its name, since its tags have that of its processing."""
    try:
        view = MapView(Raster(path))
    except ImageError as error:
        return Photo(name, path, problem=error.cause, searched=False)
    time = time_in(name) or time_in(name, pattern=DATE_PATTERN)
    return Photo(name, path, view.size_wh, time, map_view=view)
