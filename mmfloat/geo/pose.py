"""Where a camera was, and how it pointed."""

from dataclasses import dataclass, fields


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
