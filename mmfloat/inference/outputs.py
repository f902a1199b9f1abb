"""What `mmfloat detect` writes: tables, annotated pictures and label files, each as the frames arrive."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from mmfloat.datasets.labels import UNSPLIT, LabelledData, LabelledImage
from mmfloat.errors import UserError
from mmfloat.media.drawing import draw_detections
from mmfloat.media.finding import RESULTS_MARK
from mmfloat.media.frames import Frame
from mmfloat.media.images import read_header, read_image
from mmfloat.media.kinds import Kind
from mmfloat.media.sources import Source, folder_of_names
from mmfloat.media.tables import table_writer
from mmfloat.ops.detections import Detections
from mmfloat.threads import available_threads, prefetched

if TYPE_CHECKING:
    from mmfloat.inference.detector import Detector

DETECTIONS, IMAGES, PICTURES, LABELS = "detections.csv", "images.csv", "pictures", "labels"
DETECTOR, SOURCES, UNFINISHED = "detector.json", "sources.json", "unfinished"
SOURCES_VERSION = 1
DETECTION_COLUMNS = ("image", "class", "score", "x1", "y1", "x2", "y2")
IMAGE_COLUMNS = ("image", "width", "height", "seconds", "tiles", "detections", "problem")


def check_folder(out: Path, sources: Sequence[Source], pictures: bool, labels: bool, overwrite: bool) -> bool:
    """Whether it holds an earlier run's tables or pictures. Only those may be replaced, and only with `overwrite`."""
    if labels and (out / LABELS).exists():
        raise UserError(f"{out / LABELS} exists, and may hold corrected labels. Choose another --out.")
    for source in sources if labels else ():
        if source.kind is Kind.MAP:
            read_header(source.path)  # which refuses one that is too large for a data set
    drawn = out / PICTURES
    ours = (drawn / RESULTS_MARK).exists()
    if pictures and drawn.exists() and not ours:
        raise UserError(f"{drawn} exists, and mmfloat did not write it. Choose another --out.")
    present = [name for name in (DETECTIONS, IMAGES) if (out / name).exists()] + ([PICTURES] if ours else [])
    if present and not overwrite:
        raise UserError(
            f"{out} already holds {', '.join(present)}. Choose another --out, or add --overwrite or --resume."
        )
    for folder in (drawn, out / UNFINISHED):
        is_ours, place = (folder / RESULTS_MARK).exists(), folder.resolve()
        if is_ours and any(Path(source.path).resolve().is_relative_to(place) for source in sources):
            raise UserError(f"{folder} would be replaced, but it holds some of the sources. Choose another --out.")
    return bool(present)


def start_beside(out: Path) -> Path:
    """The folder for results that are to replace those in `out` once they are complete."""
    folder = out / UNFINISHED
    if (folder / RESULTS_MARK).exists():
        shutil.rmtree(folder)
    folder.mkdir()
    return results_folder(folder)


def take_over(out: Path, names: Sequence[str] = (PICTURES, LABELS, DETECTOR, SOURCES, DETECTIONS, IMAGES)) -> None:
    """Earlier folders of pictures go even if there are no new ones, since they would show other results."""
    folder = out / UNFINISHED
    for name in names:
        if name != LABELS and (out / name / RESULTS_MARK).exists():
            (out / name).rename(folder / f"old_{name}")
        if (folder / name).exists():
            (folder / name).replace(out / name)
    shutil.rmtree(folder)


def results_folder(path: Path) -> Path:
    """Made and marked, so that its pictures are never taken for a user's."""
    path.mkdir(exist_ok=True)
    (path / RESULTS_MARK).touch()
    return path


def detection_rows(name: str, found: Detections, classes: Sequence[str]) -> Iterator[list]:
    columns = found.labels.tolist(), found.scores.round(4).tolist(), found.boxes.round(2).tolist()
    for label, score, box in zip(*columns, strict=True):
        yield [name, classes[label], score, *box]


@contextmanager
def table_writers(out: Path, classes: Sequence[str]) -> Iterator[Callable[[Frame], Frame]]:
    """A frame's row in images.csv follows its detections, so it shows that they are complete."""
    with (
        table_writer(out / DETECTIONS, DETECTION_COLUMNS) as boxes,
        table_writer(out / IMAGES, IMAGE_COLUMNS) as images,
    ):

        def add(frame: Frame) -> Frame:
            boxes(detection_rows(frame.name, frame.detections, classes))
            seconds = None if frame.seconds is None else round(frame.seconds, 3)
            counts = (None, None) if frame.error else (frame.tiles, len(frame.detections))
            images([[frame.name, *(frame.size_wh or (None, None)), seconds, *counts, frame.error]])
            return frame

        yield add


def with_tables(frames: Iterable[Frame], out: Path, classes: Sequence[str]) -> Iterator[Frame]:
    with table_writers(out, classes) as add:
        yield from map(add, frames)


def sources_record(
    command: str, named: Sequence[Any], sources: Sequence[Source], detector: "Detector | None", **options: Any
) -> dict[str, Any]:
    """What `mmfloat review` needs to find the pictures, and to make the results again."""

    def plain(value: Any) -> Any:
        return (
            os.path.abspath(os.path.expanduser(value)) if isinstance(value, os.PathLike) else np.array(value).tolist()
        )

    return {
        "format_version": SOURCES_VERSION,
        "command": command,
        "sources": [os.path.abspath(os.path.expanduser(each)) for each in named],
        "folder": folder_of_names(sources[0].path, sources[0].name) if sources else None,
        "model": plain(detector.path) if detector else None,
        "options": {name: plain(value) for name, value in options.items() if value is not None},
    }


def with_pictures(frames: Iterable[Frame], out: Path, classes: Sequence[str]) -> Iterator[Frame]:
    """`pictures/NAME.jpg` or `.mp4`, where NAME keeps its own suffix so that a.png and a.jpg stay two."""
    folder = results_folder(out / PICTURES)

    def target(name: str, suffix: str) -> Path:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        return folder / (name + suffix)

    def draw(frame: Frame) -> tuple[Frame, Image.Image | None]:
        if frame.error:
            return frame, None
        found = frame.detections
        if frame.raster:
            picture = Image.fromarray(frame.raster.overview[..., :3])
            found = replace(found, boxes=found.boxes * picture.width / frame.raster.size_wh[0])
        else:
            picture = Image.fromarray(read_image(str(frame.path)) if frame.pixels is None else frame.pixels)
        draw_detections(picture, found, classes)
        if frame.seconds is not None:
            return frame, picture
        picture.save(target(frame.name, ".jpg"), quality=90)
        return frame, None

    video: Any = None
    playing = None
    with ExitStack() as open_video:
        for frame, picture in prefetched(draw, frames, min(available_threads(), 4)):
            if frame.path != playing:
                open_video.close()
            if picture and frame.path != playing:
                from mmfloat.media.video import FRAME_MARK
                from mmfloat.media.video_writing import VideoWriter

                video, playing = (
                    VideoWriter(target(frame.name.rpartition(FRAME_MARK)[0], ".mp4"), picture.size),
                    frame.path,
                )
                open_video.callback(video.close)
            if picture:
                video.write(np.asarray(picture), frame.seconds)
            yield frame


def with_labels(frames: Iterable[Frame], out: Path, classes: Sequence[str], format: str, root: Path) -> Iterator[Frame]:
    """A data set with copies of the images, for labelling tools and `mmfloat train`. It is written at the end."""
    from mmfloat.datasets.formats.writing import write_complete

    images = []
    with tempfile.TemporaryDirectory(prefix=".frames", dir=out) as stills:
        for frame in frames:
            if frame.size_wh and not frame.error:
                path = str(frame.path)
                if frame.seconds is not None:
                    from mmfloat.media.video import moments_from

                    pixels = next(moments_from(path, frame.seconds))[1]() if frame.pixels is None else frame.pixels
                    still = Path(stills, frame.name.replace("#", "_") + ".jpg")
                    still.parent.mkdir(parents=True, exist_ok=True)
                    Image.fromarray(pixels).save(path := str(still), quality=95)
                found = frame.detections
                images.append(
                    LabelledImage(path, *frame.size_wh, found.boxes, found.labels, np.zeros(len(found), bool))
                )
            yield frame
        if images:
            write_complete(LabelledData(root, format, tuple(classes), {UNSPLIT: images}), format, out / LABELS)
            (out / LABELS / RESULTS_MARK).touch()
