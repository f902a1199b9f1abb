"""Simulated flights with known litter, for the survey tests and benchmark."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

from mmfloat.datasets.scenes import CLASSES
from mmfloat.geo.pose import POSE_FIELDS, Pose
from mmfloat.inference.outputs import DETECTION_COLUMNS, detection_rows
from mmfloat.media.tables import table_writer
from mmfloat.ops.detections import Detections
from mmfloat.survey.photo import Photo

METRES_PER_DEGREE = 111_000


@dataclass(frozen=True)
class Flight:
    """Back and forth over a rectangle, looking down. Its geometry is written apart from `ground`, which it tests."""

    lines: int = 6
    photos_per_line: int = 15
    objects_per_photo: float = 20
    overlap: float = 0.7
    height: float = 30
    size_wh: tuple[int, int] = (4000, 2250)
    interval: float = 2.5  # seconds
    gps_error: float = 2.0
    yaw_error: float = 1.0  # degrees
    height_error: float = 0.3
    current: tuple[float, float] = (0.15, 0.05)  # m/s east and north
    shear: float = 0.2  # the share by which the current differs between the first line and the last
    scatter: float = 0.005  # each object's own speed, in m/s
    recall: float = 1.0
    classes: int = 3
    lat_lon: tuple[float, float] = (10.0, 20.0)

    def fly(self, seed: int = 0) -> tuple[list[Photo], list[np.ndarray]]:
        """The photos as recorded, and for each of them the true identity of each detection."""
        rng, (width, height) = np.random.default_rng(seed), self.size_wh
        focal = 0.58 * width
        across, along = np.array(self.size_wh) * self.height / focal
        steps = np.array([across, along]) * (1 - self.overlap)
        extent = steps * (self.lines - 1, self.photos_per_line - 1)
        drift = np.multiply(self.current, self.lines * self.photos_per_line * self.interval * (1 + self.shear))
        low, high = -across - drift.clip(min=0), extent + across - drift.clip(max=0)
        count = round(np.prod(high - low) / (across * along) * self.objects_per_photo)
        start, labels = rng.uniform(low, high, (count, 2)), rng.integers(self.classes, size=count)
        pace = 1 + self.shear * (start[:, :1] / max(extent[0], 1) - 0.5).clip(-0.5, 0.5)
        velocity = pace * self.current + rng.normal(0, self.scatter, (count, 2))

        photos, truth = [], []
        for number in range(self.lines * self.photos_per_line):
            line, step = divmod(number, self.photos_per_line)
            camera = steps * (line, self.photos_per_line - 1 - step if line % 2 else step)
            offsets = start + velocity * (number * self.interval) - camera
            pixels = offsets * ((-1, 1) if line % 2 else (1, -1)) * focal / self.height + (width / 2, height / 2)
            seen = np.flatnonzero(
                (pixels[:, 0] > 15) & (pixels[:, 0] < width - 15) & (abs(pixels[:, 1] - height / 2) < height / 2 - 15)
            )
            seen = seen[rng.random(len(seen)) < self.recall]
            centres = pixels[seen] + rng.uniform(-3, 3, (len(seen), 2))
            found = Detections(np.hstack([centres - 12, centres + 12]), rng.uniform(0.4, 0.9, len(seen)), labels[seen])
            east, north = (camera + rng.normal(0, self.gps_error, 2)) / METRES_PER_DEGREE
            lat, lon = self.lat_lon[0] + north, self.lat_lon[1] + east / math.cos(math.radians(self.lat_lon[0]))
            yaw, level = rng.normal([180 * (line % 2), self.height], [self.yaw_error, self.height_error]).tolist()
            pose = Pose(float(lat), float(lon + 180) % 360 - 180, level, yaw, -90, 0, focal)
            time = datetime(2026, 6, 1, 10) + timedelta(seconds=number * self.interval)
            photos.append(
                Photo(f"{number:05}.jpg", None, self.size_wh, time, vars(pose).copy(), pose, detections=found)
            )
            truth.append(seen)
        return photos, truth


def write_tables(photos: Sequence[Photo], folder: Path, classes: Sequence[str] = CLASSES) -> list[str]:
    """The options that give `mmfloat survey` these photos' poses and detections."""
    poses, detections = folder / "poses.csv", folder / "detections.csv"
    with table_writer(poses, ("image", "time", *POSE_FIELDS)) as add:
        add([photo.name, photo.time, *(photo.recorded[key] for key in POSE_FIELDS)] for photo in photos)
    with table_writer(detections, DETECTION_COLUMNS) as add:
        add(row for photo in photos for row in detection_rows(photo.name, photo.detections, classes))
    return ["--poses", str(poses), "--detections", str(detections)]
