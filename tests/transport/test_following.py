"""Counts on simulated detections, which have crowds, misses, dives, glints and rocks."""

from pathlib import Path

import numpy as np
import pytest

from benchmarks.rivers import River
from mmfloat.transport import run_count
from mmfloat.transport.camera import MotionCheck
from mmfloat.transport.flow import Flow
from mmfloat.transport.results import Record, Transport
from mmfloat.transport.water import Water


def counted(river, rate, with_line=True):
    footage = river.film(rate, seed=7)
    line = footage.line if with_line else None
    return footage, run_count(None, "out", detections=footage.write(Path()), line=line).summary()


@pytest.mark.parametrize(
    ("river", "rate", "tolerance"),
    [
        (River(0.5, 200, seconds=60), 25, 0.05),
        (River(4, 35, 0.3, seconds=40), 5, 0.05),
        (River(0.5, 90, 0.4), 5, 0.05),
        (River(4, 270, seconds=60), 1, 0.15),
        (River(0.5, 180), 1, 0.15),
        (River(0.5, glints=40, rocks=25, seconds=60), 5, 0.1),
        (River(1, eddy=3, seconds=60), 5, 0.05),
        (River(2, turns_at=55, seconds=70), 5, 0.05),
    ],
)
def test_the_net_count(river, rate, tolerance):
    footage, summary = counted(river, rate)
    assert summary["total"] == pytest.approx(footage.downstream - footage.upstream, rel=tolerance)
    assert summary["seconds"] == river.seconds
    assert (summary["upstream"] > 5) == (river.turns_at < river.seconds)


@pytest.mark.parametrize("rate", [25, 1])
def test_rocks_and_glints_alone_count_nothing(rate):
    summary = counted(River(0, glints=6, rocks=8, seconds=40), rate)[1]
    assert summary["downstream"] == summary["upstream"] == 0


@pytest.mark.parametrize("degrees", [0, 90, 215])
def test_the_default_line_lies_across_the_flow(degrees):
    footage, summary = counted(River(2, degrees, seconds=40), 5, with_line=False)
    x1, y1, x2, y2 = summary["line"]
    assert abs(np.cos(np.arctan2(y2 - y1, x2 - x1) - np.radians(degrees))) < 0.1
    assert summary["total"] == pytest.approx(footage.downstream, rel=0.08)


def test_the_flow_is_found_among_wrong_steps():
    def true(xy):
        return np.column_stack([150 - 100 * (xy[:, 1] / 360 - 1) ** 2, xy[:, 0] / 64])

    rng = np.random.default_rng(0)
    xy, tried = rng.random((600, 2)) * (1280, 720), rng.uniform(0.1, 0.9, (50, 2)) * (1280, 720)
    velocities = true(xy) + rng.normal(0, 6, xy.shape)
    velocities[::5] = rng.uniform(-400, 400, (120, 2))
    assert np.abs(Flow.fit(xy, velocities, (1280, 720)).at(tried)[:, :2] - true(tried)).max() < 10


def transport_of(seconds):
    kinds = [("label", int), ("sign", int), *((name, float) for name in ("seconds", "weight", "size_m"))]
    crossings = np.zeros(len(seconds), [*kinds, ("speed_m_s", float), ("speed_px_s", float)])
    crossings["seconds"], crossings["sign"], crossings["weight"] = seconds, 1, 1
    return Transport(Record("", "", ["litter"], (9, 9), None, [], observed=[[0, 1800]]), crossings)


def test_the_interval_is_poissons_unless_litter_comes_in_bursts():
    # Garwood's limits for 10 events are 4.795 and 18.390.
    assert transport_of(np.arange(10) * 100).summary()["per_hour_interval"] == pytest.approx([9.59, 36.78], abs=0.01)
    rng, holds = np.random.default_rng(0), []
    for _ in range(200):
        bursts = rng.uniform(0, 1800, rng.poisson(30))
        low, high = transport_of(np.repeat(bursts, rng.poisson(8, len(bursts)))).summary()["per_hour_interval"]
        holds.append(low < 2 * 30 * 8 < high)
    assert np.mean(holds) > 0.88


def test_a_shifted_scene_is_a_moved_camera_and_flowing_water_is_not():
    rng = np.random.default_rng(0)
    scene = rng.integers(0, 255, (100, 170, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    still, flowing = scene[:720, :1280], scene[:720, :1280].copy()
    flowing[200:560] = scene[200:560, 60:1340]
    check = MotionCheck()
    frames = still, flowing, still, scene[33:753, 21:1301], scene[33:753, 21:1301], np.zeros_like(still), still
    assert [check.has_moved(frame, np.zeros((0, 4))) for frame in frames] == [
        False,
        False,
        False,
        True,
        False,
        False,
        False,
    ]


def pixels_of(points):
    """A camera 5 m up that looks north and 30 degrees down, with a focal length of 1,000 px."""
    east, north, up = (points - (0, 0, 5)).T
    depth, below = north * np.cos(np.pi / 6) - up / 2, -north / 2 - up * np.cos(np.pi / 6)
    return np.column_stack([640 + 1000 * east / depth, 360 + 1000 * below / depth])


@pytest.mark.parametrize(("heights", "level"), [([0] * 5, None), ([0.4, 1.2, 0.1, 0.8, 0.5], 100)])
def test_control_points_give_metres_on_the_water(heights, level):
    points = np.column_stack([[-3, 3, 5, -5, 1], [6, 7, 14, 15, 10], heights]).astype(float)
    rows = np.hstack([pixels_of(points), points + np.array([500_000, 4_000_000, 100])])
    np.savetxt("points.csv", rows, "%.3f", ";", header="X;Y;Easting;Northing;Up", comments="")
    water = Water.from_points(Path("points.csv"), (1280, 720), level)
    assert water.distance(*pixels_of(np.array([[-2.0, 8, 0], [1, 12, 0]]))) == pytest.approx(5, abs=0.01)


def test_surveyed_markers_give_a_streams_width(real_data):
    water = Water.from_points(real_data / "video" / "geul_points.csv", (1920, 1080), 138.27)
    # The second and fourth markers stand within 0.3 m of the water, 6.6 m apart.
    assert water.distance(np.array([436, 372]), np.array([922, 186])) == pytest.approx(6.6, rel=0.15)
