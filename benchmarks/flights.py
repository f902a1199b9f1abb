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
    """Back and forth over a rectangle; with an `overlap` of 1, a fixed camera.

    Its geometry is written apart from `ground`, which it tests.
    """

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
    eddies: float = 0.0  # m/s, at which each object circles with a radius of its own
    raft: int = 0  # further objects, within a few metres of the middle
    pitch: float = -90
    recall: float = 1.0
    false_alarms: float = 0.0  # in a photo that looks straight down; their identity is -1
    classes: int = 3
    lat_lon: tuple[float, float] = (10.0, 20.0)

    @property
    def focal(self) -> float:
        return 0.58 * self.size_wh[0]

    @property
    def found_per_hectare(self) -> float:
        """The truth that a survey should give."""
        hectares = math.prod(self.size_wh) * (self.height / self.focal) ** 2 / 10_000
        return (self.objects_per_photo * self.recall + self.false_alarms) / hectares

    def _pixels(self, offsets: np.ndarray) -> np.ndarray:
        """Of places to the right of the camera and ahead of it."""
        (right, ahead), cos, sin = offsets.T, math.cos(math.radians(self.pitch)), -math.sin(math.radians(self.pitch))
        depth = (ahead * cos + self.height * sin).clip(min=1e-6)
        seen = np.column_stack([right, self.height * cos - ahead * sin]) / depth[:, None]
        return seen * self.focal + np.divide(self.size_wh, 2)

    def fly(self, seed: int = 0) -> tuple[list[Photo], list[np.ndarray]]:
        """The photos as recorded, and for each of them the true identity of each detection."""
        rng, focal = np.random.default_rng(seed), self.focal
        across, along = np.array(self.size_wh) * self.height / focal
        steps = np.array([across, along]) * (1 - self.overlap)
        extent = steps * (self.lines - 1, self.photos_per_line - 1)
        drift = np.multiply(self.current, self.lines * self.photos_per_line * self.interval * (1 + self.shear))
        reach = across if self.pitch == -90 else 3.5 * self.height
        low, high = -reach - drift.clip(min=0), extent + reach - drift.clip(max=0)
        count = round(np.prod(high - low) / (across * along) * self.objects_per_photo)
        start, labels = rng.uniform(low, high, (count, 2)), rng.integers(self.classes, size=count + self.raft)
        start = np.vstack([start, rng.normal(extent / 2, 1.5, (self.raft, 2))])
        pace = 1 + self.shear * (start[:, :1] / max(extent[0], 1) - 0.5).clip(-0.5, 0.5)
        velocity = pace * self.current + rng.normal(0, self.scatter, start.shape)
        others = np.random.default_rng([seed, 1])
        radii, phases = others.uniform(3, 15, len(start)), others.uniform(0, 2 * math.pi, len(start))

        photos, truth = [], []
        for number in range(self.lines * self.photos_per_line):
            line, step = divmod(number, self.photos_per_line)
            camera = steps * (line, self.photos_per_line - 1 - step if line % 2 else step)
            offsets = start + velocity * (number * self.interval) - camera
            if self.eddies:
                angles = phases + self.eddies * number * self.interval / radii
                offsets += radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
            alarms = others.uniform(
                -reach, reach, (others.poisson(self.false_alarms * 4 * reach**2 / across / along), 2)
            )
            pixels = self._pixels(np.vstack([offsets, alarms]) * (-1 if line % 2 else 1))
            seen = np.flatnonzero(((pixels > 15) & (pixels < np.subtract(self.size_wh, 15))).all(1))
            seen = seen[(rng.random(len(seen)) < self.recall) | (seen >= len(start))]
            centres, seen = pixels[seen] + rng.uniform(-3, 3, (len(seen), 2)), np.where(seen < len(start), seen, -1)
            found = Detections(np.hstack([centres - 12, centres + 12]), rng.uniform(0.4, 0.9, len(seen)), labels[seen])
            east, north = (camera + rng.normal(0, self.gps_error, 2)) / METRES_PER_DEGREE
            lat, lon = self.lat_lon[0] + north, self.lat_lon[1] + east / math.cos(math.radians(self.lat_lon[0]))
            yaw, level = rng.normal([180 * (line % 2), self.height], [self.yaw_error, self.height_error]).tolist()
            pose = Pose(float(lat), float(lon + 180) % 360 - 180, level, yaw, self.pitch, 0, focal)
            time = datetime(2026, 6, 1, 10) + timedelta(seconds=number * self.interval)
            recorded = {name: getattr(pose, name) for name in POSE_FIELDS}
            photos.append(Photo(f"{number:05}.jpg", None, self.size_wh, time, recorded, pose, detections=found))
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
