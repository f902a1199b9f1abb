import errno
import os
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from mmfloat.media.video import read_video, sample_frames
from mmfloat.media.video_writing import VideoWriter

RATE = 5
_NOISE = np.random.default_rng(0).integers(0, 24, (96, 160, 3), np.uint8)


def picture(number):
    """Its grey tells its number, and its top left corner is white."""
    pixels = np.roll(_NOISE, number, 1) + np.uint8(20 + 4 * number)
    pixels[:24, :24] = 255
    return pixels


def number_of(pixels):
    return round((pixels[40:].mean() - 31.5) / 4)


def clip(path, format=None, frames=40, codec="libx264", times=None, prepare=lambda stream: None, **options):
    with av.open(path, "w", format) as container:
        stream = container.add_stream(codec, RATE, options | ({"qp": "10"} if codec == "libx264" else {}))
        stream.bit_rate, stream.codec_context.qmax = 10**7, 3 if codec != "libx264" else 69
        stream.width, stream.height, stream.pix_fmt = 160, 96, "yuvj420p" if codec == "mjpeg" else "yuv420p"
        prepare(stream)
        for number in range(frames):
            frame = av.VideoFrame.from_ndarray(picture(number), format="rgb24")
            frame.pts, frame.time_base = times[number] if times else number, Fraction(1, RATE)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def read(path):
    frames = list(read_video(path, path, 1))
    return [frame for frame in frames if not frame.error], [frame.error for frame in frames if frame.error]


KINDS = [
    ("a.mp4", "libx264"),
    ("a.mkv", "libx264"),
    ("a.ts", "libx264"),
    ("a.avi", "mjpeg"),
    ("a.avi", "mpeg4"),
    ("a.mov", "mjpeg"),
]


@pytest.mark.parametrize(
    ("path", "codec"),
    [
        *KINDS,
        ("a.flv", "libx264"),
        ("a.h264", "libx264"),
        ("a.asf", "wmv2"),
        ("a.asf", "libx264"),
        ("a.avi", "libx264"),
    ],
)
def test_a_whole_video_has_all_its_frames_and_no_problem(path, codec):
    frames, problems = read(clip(path, codec=codec, g="5"))
    assert not problems and [number_of(frame.pixels) for frame in frames] == list(range(40))
    np.testing.assert_allclose(np.diff([frame.seconds for frame in frames]), 1 / RATE, atol=0.01)


@pytest.mark.parametrize(("path", "codec"), KINDS)
def test_the_search_goes_on_after_damage_which_is_named(path, codec):
    content = bytearray(Path(clip(path, codec=codec, g="5")).read_bytes())
    content[len(content) // 3 : len(content) // 3 + len(content) // 8] = bytes(len(content) // 8)
    Path(path).write_bytes(content)
    frames, problems = read(path)
    assert problems and all("damaged" in problem for problem in problems)
    assert 15 < len(frames) < 40 and number_of(frames[-1].pixels) == 39
    if not path.endswith(".avi"):  # which has no times of its own
        for frame in frames:
            number = number_of(frame.pixels)
            assert (frame.name, frame.seconds) == (f"{path}#{number}", pytest.approx(number / RATE))


@pytest.mark.parametrize(
    ("path", "codec"), [("a.avi", "mjpeg"), ("a.avi", "mpeg4"), ("a.mkv", "libx264"), ("a.flv", "libx264")]
)
def test_half_a_video_is_named_as_cut_off(path, codec):
    os.truncate(clip(path, codec=codec, g="5"), os.path.getsize(path) // 2)
    frames, problems = read(path)
    assert 0 < len(frames) < 30 and "cut off" in problems[-1] and "to 8." in problems[-1]


@pytest.mark.parametrize("path", ["a.mp4", "a.mkv", "a.avi"])
def test_a_cameras_pauses_are_no_damage_and_annotated_copies_keep_them(cli, path):
    times = [0, 1, 2, 50, 51, 300]
    cli("detect", clip(path, frames=6, times=times, bf="0"), "--out", "out", "--pictures")
    for file in (path, f"out/pictures/{path}.mp4"):
        frames, problems = read(file)
        assert not problems and [frame.seconds * RATE for frame in frames] == pytest.approx(times)


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_frames_are_stretched_turned_and_mirrored_as_a_player_shows_them(degrees, mirrored):
    def prepare(stream):
        stream.codec_context.sample_aspect_ratio = Fraction(3, 2)
        stream.set_display_rotation(degrees, hflip=mirrored)

    (frame,), _ = read(clip("a.mp4", frames=1, prepare=prepare))
    expected = np.zeros((96, 240), bool)
    expected[:24, :36] = True
    expected = np.rot90(expected, degrees // 90)[:, :: -1 if mirrored else 1]
    assert ((frame.pixels[..., 0] > 150) != expected).mean() < 0.005


def test_samples_are_spread_over_a_video():
    assert [number_of(pixels) for pixels in sample_frames(clip("a.mp4", g="5", sc_threshold="0"), 4)] == [0, 10, 20, 30]


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs a device that is always full")
def test_a_video_that_does_not_fit_on_the_disk_is_an_error():
    with pytest.raises(OSError) as caught:
        writer = VideoWriter(Path("/dev/full"), (160, 96))
        writer.write(picture(0), 0)
        writer.close()
    assert caught.value.errno == errno.ENOSPC
