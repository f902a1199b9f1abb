"""A survey's photo: where it was taken, how the camera pointed, and what was found in it."""

from dataclasses import dataclass, field, fields
from datetime import datetime

from mmfloat.ops.detections import Detections

UNVERIFIED, VERIFIED, CORRECTED, DOUBTFUL = "unverified", "verified", "corrected", "doubtful"


@dataclass(frozen=True)
class Pose:
    lat: float
    lon: float
    height: float  # in metres
    yaw: float  # degrees clockwise from north
    pitch: float  # 0 looks at the horizon, and -90 straight down
    roll: float  # clockwise, as seen from behind the camera
    focal_px: float


POSE_FIELDS = tuple(each.name for each in fields(Pose))


@dataclass(eq=False)
class Photo:
    name: str
    path: str | None = None
    size_wh: tuple[int, int] = (0, 0)
    time: datetime | None = None
    recorded: dict[str, float] = field(default_factory=dict)  # what is known of the pose, height above take-off
    pose: Pose | None = None  # with the height above the water
    problem: str | None = None  # why it has no pose, or was not searched
    searched: bool = True
    heading: str = UNVERIFIED
    detections: Detections = field(default_factory=Detections.empty)

    @property
    def placed_pose(self) -> Pose:
        assert self.pose
        return self.pose


def pose_or_problem(recorded: dict[str, float], water_level: float) -> Pose | str:
    """Nothing is assumed but a level camera."""
    if "lat" not in recorded or "lon" not in recorded:
        return "no GPS position"
    if (recorded["lat"], recorded["lon"]) == (0, 0) or abs(recorded["lat"]) > 90 or abs(recorded["lon"]) > 360:
        return "no GPS fix"
    lacking = {
        "height": "height above take-off",
        "yaw": "heading",
        "pitch": "camera pitch",
        "focal_px": "usable focal length",
    }
    if missing := [words for name, words in lacking.items() if name not in recorded]:
        return f"no {', '.join(missing)}"
    if (height := recorded["height"] - water_level) <= 0:
        return "the camera is not above the water level"
    return Pose(**{"roll": 0.0, **recorded, "height": height})
