"""Where a camera was, and how it pointed."""

from dataclasses import dataclass

from mmfloat.geo.lens import Lens


@dataclass(frozen=True)
class Pose:
    lat: float
    lon: float
    height: float  # in metres
    yaw: float  # degrees clockwise from north
    pitch: float  # 0 looks at the horizon, and -90 straight down
    roll: float  # clockwise, as seen from behind the camera
    focal_px: float
    lens: Lens | None = None


POSE_FIELDS = ("lat", "lon", "height", "yaw", "pitch", "roll", "focal_px")
# What a photo may lack, and the option that gives it.
_LACKS = {
    "height": ("height above take-off", "--height"),
    "yaw": ("heading", "--poses with 'yaw'"),
    "pitch": ("camera pitch", "--pitch (-90 is straight down)"),
    "focal_px": ("focal length that fits it (it may be cropped or zoomed)", "--poses with 'focal_35mm'"),
}


def pose_or_problem(recorded: dict[str, float], water_level: float, lens: Lens | None = None) -> Pose | str:
    """Nothing is assumed but a level camera."""
    if "lat" not in recorded or "lon" not in recorded:
        return "no GPS position; give --poses with 'lat' and 'lon'"
    if (recorded["lat"], recorded["lon"]) == (0, 0) or abs(recorded["lat"]) > 90 or abs(recorded["lon"]) > 360:
        return "no GPS fix; give --poses with 'lat' and 'lon'"
    if missing := [lack for name, lack in _LACKS.items() if name not in recorded]:
        return f"no {', no '.join(what for what, _ in missing)}; give {' and '.join(how for _, how in missing)}"
    if (height := recorded["height"] - water_level) <= 0:
        return "the camera is not above the water level; give --water-level"
    return Pose(**{"roll": 0.0, **recorded, "height": height}, lens=lens)
