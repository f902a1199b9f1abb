"""What each maker's drones record, in mmfloat's terms. The names are those in ExifTool's tables."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

from mmfloat.geo.lens import Lens
from mmfloat.geo.xmp import Xmp

# The shapes that cameras take photos in. Any other has been cropped.
SENSOR_SHAPES = (4 / 3, 3 / 2, 16 / 9, 5 / 4)
# In metres. A receiver that claims less than this has corrections. As OpenDroneMap does, its claim is doubled.
RTK_ERROR, LEAST_ERROR = 0.5, 0.05
# On longer lenses, DJI's 35 mm equivalent may include a digital zoom or not.
DJI_WIDE_MM = 30


@dataclass(frozen=True)
class Camera:
    """What EXIF says of it."""

    model: str
    stored_wh: tuple[int, int]
    taken_wh: tuple[float, float] | None  # before any resizing, if an editor has left that tag
    focal_35mm: float | None
    zoom: float


@dataclass(frozen=True)
class Record:
    """Angles are those of `Pose`, for the stored pixels."""

    lat: float | None = None
    lon: float | None = None
    height: float | None = None  # above take-off
    yaw: float | None = None
    pitch: float | None = None
    roll: float | None = None
    focal_px: float | None = None
    lens: Lens | None = None
    gps_error: float | None = None
    is_fix_doubtful: bool = False


def focal_from_35mm(millimetres: float, size_wh: tuple[int, int]) -> float:
    """In pixels. The equivalent refers to the whole sensor's diagonal, and a frame wider than 3:2 is a crop of 4:3."""
    long, short = max(size_wh), min(size_wh)
    return millimetres / math.hypot(36, 24) * math.hypot(long, long * 3 / 4 if long > 1.6 * short else short)


def _shape(size_wh: tuple[float, float]) -> float:
    return max(size_wh) / max(min(size_wh), 1e-9)


def _plain_focal(camera: Camera) -> float | None:
    """None for a crop, which has lost its centre, and for a fisheye. It leaves out a digital zoom."""
    shapes = [_shape(camera.taken_wh)] if camera.taken_wh else SENSOR_SHAPES
    is_whole = all(
        any(math.isclose(_shape(camera.stored_wh), shape, rel_tol=0.01) for shape in each)
        for each in (shapes, SENSOR_SHAPES)
    )
    if not (is_whole and camera.focal_35mm and camera.focal_35mm >= 14):
        return None
    return focal_from_35mm(camera.focal_35mm, camera.stored_wh)


def _calibration_scale(camera: Camera, centre_xy: tuple[float, float]) -> float | None:
    """The photo's pixels for one of the calibration's, or None if that is of another frame: a crop, or another lens."""
    (long, short), shape = sorted(camera.stored_wh, reverse=True), _shape(camera.stored_wh)
    keeps_a_side = math.isclose(long, 2 * max(centre_xy), rel_tol=0.03) or math.isclose(
        short, 2 * min(centre_xy), rel_tol=0.01
    )
    if keeps_a_side and any(math.isclose(shape, each, rel_tol=0.003) for each in SENSOR_SHAPES[:3]):
        return 1.0  # the camera's own other shapes are cut around the centre
    return long / (2 * max(centre_xy)) if math.isclose(shape, _shape(centre_xy), rel_tol=0.04) else None


def _rtk_error(*claimed: float | None) -> float | None:
    error = max(each or 0 for each in claimed)
    return max(2 * error, LEAST_ERROR) if 0 < error < RTK_ERROR else None


def _any_maker(xmp: Xmp, camera: Camera) -> Record:
    """Pix4D's tags, which many write. Their angles are those of an aircraft whose camera looks straight down."""
    is_pinhole = camera.zoom == 1 and xmp.get("ModelType", "").lower() != "fisheye"
    record = Record(
        height=xmp.number("AboveGroundAltitude"),
        focal_px=_plain_focal(camera) if is_pinhole else None,
        gps_error=_rtk_error(xmp.number("GPSXYAccuracy")),
    )
    if None in (angles := [xmp.number(name) for name in ("Yaw", "Pitch", "Roll")]):
        return record
    from scipy.spatial.transform import Rotation

    turn = Rotation.from_euler("ZYX", angles, degrees=True) * Rotation.from_euler("Y", -90, degrees=True)
    with warnings.catch_warnings(action="ignore"):  # straight down, any share of the turn may be called roll
        yaw, pitch, roll = turn.as_euler("ZYX", degrees=True).tolist()
    return replace(record, yaw=yaw, pitch=pitch, roll=roll)


def _dji_optics(xmp: Xmp, camera: Camera) -> tuple[float | None, Lens | None]:
    focal, x, y = (xmp.number(f"Calibrated{name}") for name in ("FocalLength", "OpticalCenterX", "OpticalCenterY"))
    # The flag is 1 where the camera has undone the distortion itself.
    dewarp = xmp.numbers("DewarpData") if xmp.number("DewarpFlag") != 1 else []
    has_lens = len(dewarp) == 9 and dewarp[0] > 0
    if camera.zoom > 1 or not (has_lens or (focal and x and y)):
        plain = _plain_focal(camera) if camera.zoom == 1 or (camera.focal_35mm or 0) <= DJI_WIDE_MM else None
        return plain and plain * camera.zoom, None
    width, height = camera.taken_wh or camera.stored_wh
    if not (scale := _calibration_scale(camera, (x or width / 2, y or height / 2))):
        return None, None
    if not has_lens:
        return focal and focal * scale, None
    focal_x, focal_y, right, down, k1, k2, p1, p2, k3 = dewarp
    return focal_x * scale, Lens((k1, k2, k3), (p1, p2), (right / focal_x, down / focal_x), focal_y / focal_x)


def _dji(xmp: Xmp, camera: Camera) -> Record:
    yaw, pitch, roll = (xmp.number(f"Gimbal{name}Degree") for name in ("Yaw", "Pitch", "Roll"))
    if not (yaw or pitch or roll):  # as a Mini 2 writes, wherever it looks
        yaw, pitch = xmp.number("FlightYawDegree"), None
    return Record(
        xmp.number("GpsLatitude", "Latitude"),
        xmp.number("GpsLongitude", "GpsLongtitude", "Longitude"),
        xmp.number("RelativeAltitude"),
        yaw,
        pitch,
        roll,
        *_dji_optics(xmp, camera),
        gps_error=_rtk_error(xmp.number("RtkStdLon"), xmp.number("RtkStdLat")) if xmp.number("RtkFlag") != 0 else None,
        is_fix_doubtful=xmp.get("GpsStatus", "").lower() == "invalid",
    )


def _autel(xmp: Xmp, camera: Camera) -> Record:
    """Newer firmware has DJI's tags, and older Pix4D's."""
    if "GimbalPitchDegree" not in xmp:
        return _any_maker(xmp, camera)
    record = _dji(xmp, camera)
    return record if camera.zoom == 1 else replace(record, focal_px=None)


def _parrot(xmp: Xmp, camera: Camera) -> Record:
    record = _any_maker(xmp, camera)
    if "CameraPitchDegree" in xmp:
        yaw, pitch, roll = (xmp.number(f"Camera{name}Degree") for name in ("Yaw", "Pitch", "Roll"))
        return replace(record, yaw=yaw, pitch=pitch, roll=roll)
    # These look ahead through a fisheye, but record the aircraft's angles, and the height of a short-range sensor.
    return Record(yaw=xmp.number("Yaw")) if camera.model.lower().startswith(("disco", "bebop")) else record


def _skydio(xmp: Xmp, camera: Camera) -> Record:
    yaw, pitch, roll = (xmp.number(f"CameraOrientationNED/{name}") for name in ("Yaw", "Pitch", "Roll"))
    # The NED position's height is above the sea, and the FLU one's above the start.
    height = xmp.number("CameraPositionFLU/Z", "VehiclePositionFLU/Z")
    record = Record(xmp.number("Latitude"), xmp.number("Longitude"), height, yaw, pitch, roll)
    focal_x, focal_y, x, y = (
        xmp.number(f"Calibrated{name}/{axis}") for name in ("FocalLength", "OpticalCenter") for axis in "XY"
    )
    if not (focal_x and focal_y and x and y):
        return replace(record, focal_px=_any_maker(xmp, camera).focal_px)
    if camera.zoom > 1 or not (scale := _calibration_scale(camera, (x, y))):
        return record
    k1, k2, k3 = [*xmp.numbers("DewarpData"), 0, 0, 0][:3]
    centre = (x - camera.stored_wh[0] / 2 / scale) / focal_x, (y - camera.stored_wh[1] / 2 / scale) / focal_x
    return replace(record, focal_px=focal_x * scale, lens=Lens((k1, k2, k3), (0, 0), centre, focal_y / focal_x))


_READERS: dict[str, Callable[[Xmp, Camera], Record]] = {"autel": _autel, "parrot": _parrot, "skydio": _skydio}


def read_record(make: str, xmp: Xmp, camera: Camera) -> Record:
    """Editors drop the maker's name, and DJI's cameras go by several, so its tags count too."""
    by_tags = _skydio if "CameraOrientationNED" in xmp else _parrot if "CameraPitchDegree" in xmp else _any_maker
    is_djis = xmp.keys() & {"GimbalPitchDegree", "RelativeAltitude"} or "dji" in make.lower()
    reader = next((each for name, each in _READERS.items() if name in make.lower()), _dji if is_djis else by_tags)
    record = reader(xmp, camera)
    is_panorama = xmp.keys() & {"ProjectionType", "FullPanoWidthPixels"}
    return replace(record, focal_px=None, lens=None) if is_panorama else record
