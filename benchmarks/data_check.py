"""Time and memory of reading labels and of `mmfloat data check`, as a data set grows.

    python benchmarks/data_check.py --images 25000 50000 100000

Each size is generated in a temporary folder, with ten boxes an image. The images are small, so that the figures
show the cost of the checks and not of decoding photos.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from mmfloat.datasets.formats import coco
from mmfloat.datasets.labels import LabelledImage
from mmfloat.media.typesetting import markdown_table

SIZE = (96, 64)
BOXES = 10
CLASSES = ("bottle", "plastic bag", "can")
FORMATS = ("coco", "yolo", "voc", "csv")
# Reading as training does it, and how much of that the label files take before any image is opened.
READ = """
import sys, time
from mmfloat.datasets.formats import reading
root, format = sys.argv[1:]
reader, started = reading.READERS[format], time.perf_counter()
parse = reader.read
def timed(*arguments):
    raw = parse(*arguments)
    print(time.perf_counter() - started)
    return raw
reader.read = timed
print(sum(len(image.boxes) for image in reading.read_data(root, format=format).images))
"""


def generate(root: Path, count: int) -> None:
    """The same labels in each of FORMATS, around one folder of images."""
    rng = np.random.default_rng(0)
    for folder in ("images", "labels", "xml"):
        (root / folder).mkdir()
    images, table = [], ["filename,class,xmin,ymin,xmax,ymax"]
    for number in range(count):
        name = f"{number:07}"
        blotches = Image.fromarray(rng.integers(256, size=(12, 16, 3), dtype=np.uint8))
        blotches.resize(SIZE, Image.Resampling.BILINEAR).save(root / "images" / f"{name}.jpg")
        corners, labels = rng.integers(0, 40, (BOXES, 2)), rng.integers(len(CLASSES), size=BOXES)
        boxes = np.hstack([corners, corners + rng.integers(4, 24, (BOXES, 2))])
        images.append(LabelledImage(f"{name}.jpg", *SIZE, boxes.astype(float), labels, np.zeros(BOXES, bool)))
        rows, objects = [], []
        for label, (x1, y1, x2, y2) in zip(labels.tolist(), boxes.tolist(), strict=True):
            shares = np.divide([(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1], SIZE * 2)
            rows.append("{} {:.6f} {:.6f} {:.6f} {:.6f}\n".format(label, *shares))
            corner_tags = f"<xmin>{x1}</xmin><ymin>{y1}</ymin><xmax>{x2}</xmax><ymax>{y2}</ymax>"
            tags = f"<name>{CLASSES[label]}</name><pose>Unspecified</pose><truncated>0</truncated>"
            objects.append(f"<object>{tags}<difficult>0</difficult><bndbox>{corner_tags}</bndbox></object>\n")
            table.append(f"{name}.jpg,{CLASSES[label]},{x1},{y1},{x2},{y2}")
        (root / "labels" / f"{name}.txt").write_text("".join(rows))
        size = "<size><width>{}</width><height>{}</height></size>".format(*SIZE)
        (root / "xml" / f"{name}.xml").write_text(f"<annotation>{size}{''.join(objects)}</annotation>")
    (root / "labels.csv").write_text("\n".join(table))
    coco.write_file(root / "labels.json", CLASSES, images, [image.path for image in images])


def measure(*arguments: str) -> tuple[float, float, str]:
    """A new Python process's seconds, peak memory in MB (on Linux), and output."""
    started = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed:\n{output}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024, output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--images", type=int, nargs="+", default=[25_000, 50_000, 100_000])
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    parser.add_argument("--generate", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.generate:
        return generate(args.generate, args.images[0])

    rows = []
    for count in args.images:
        with tempfile.TemporaryDirectory() as root, tempfile.TemporaryDirectory() as out:
            # In a process of its own, since children inherit their parent's peak memory.
            measure(__file__, "--generate", root, "--images", str(count))
            for format in args.formats:
                read_seconds, _, output = measure("-c", READ, root, format)
                parse_seconds, boxes = map(float, output.split())
                assert boxes == count * BOXES
                options = ("--format", format, "--out", f"{out}/{format}")
                seconds, peak, _ = measure("-m", "mmfloat", "data", "check", root, *options)
                times = (f"{each:.1f}" for each in (parse_seconds, read_seconds, seconds))
                rows.append([format, f"{count:,}", *times, f"{peak:.0f}"])
    headings = ["Format", "Images", "Labels parsed, s", "Read with image headers, s", "Whole check, s", "Its peak, MB"]
    print(markdown_table(headings, rows))


if __name__ == "__main__":
    main()
