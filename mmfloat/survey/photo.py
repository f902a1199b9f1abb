"""A survey's photo: where it was taken, how the camera pointed, and what was found in it."""

from dataclasses import dataclass, field
from datetime import datetime

from mmfloat.geo.pose import Pose
from mmfloat.geo.tags import read_tags
from mmfloat.media.images import ImageError
from mmfloat.ops.detections import Detections

UNVERIFIED, VERIFIED, CORRECTED, DOUBTFUL = "unverified", "verified", "corrected", "doubtful"

# Matching two photos takes the square of this in memory.
MAX_DETECTIONS_PER_PHOTO = 3000


@dataclass(frozen=True, eq=False)
class Photo:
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

    @property
    def placed_pose(self) -> Pose:
        assert self.pose
        return self.pose


def read_photo(name: str, path: str) -> Photo:
    try:
        return Photo(name, path, *read_tags(path))
    except ImageError as error:
        return Photo(name, path, problem=error.cause, searched=False)
