"""Results whose truth is known, and a review of them through its web application."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from PIL import Image

from mmfloat.files import write_json
from mmfloat.inference.outputs import table_writers
from mmfloat.media.frames import Frame
from mmfloat.review.app import create_app
from mmfloat.review.review import Review
from mmfloat.review.teaching import Teacher
from tests.helpers import detected

# Each photo has the first two, of which the detector misses the second, and it reports a rock.
SEEN, MISSED, ROCK = [40, 50, 60, 70], [300, 100, 320, 120], [400, 200, 420, 220]


def detect_results(count=4, name="litter", shift=0, out="found"):
    Path("photos").mkdir(exist_ok=True), Path(out).mkdir(exist_ok=True)
    pixels = np.full((256, 512, 3), 70, np.uint8)
    for x1, y1, x2, y2 in (SEEN, MISSED):
        pixels[y1:y2, x1:x2] = 255, 40, 40
    with table_writers(Path(out), [name]) as add:
        for number in range(count):
            pixels[0, 0] = number  # since training drops copies of what is kept aside
            Image.fromarray(pixels).save(f"photos/{number}.png")
            found = detected(np.add([SEEN, ROCK], shift), [0.9 - number / 100, 0.3 + number / 100])
            add(Frame(f"{number}.png", size_wh=(512, 256), detections=found))
    photos = str(Path("photos").resolve())
    write_json(Path(out, "sources.json"), {"command": "detect", "folder": photos, "sources": [photos]})
    return out


def opened(folder, photos=None):
    review = Review(Path(folder), photos and Path(photos))
    client = create_app(review, Teacher(review)).test_client()

    def ask(path, status=200, **body):
        response = client.post(f"/api/{path}", json=body) if body else client.get(f"/api/{path}")
        assert response.status_code == status, response.text
        return response.json

    def mark(job, number, boxes_of, finished=True):
        place = ask(f"{job}/{number}")
        marks = [{"box": box, "class": "litter"} if isinstance(box, list) else box for box in boxes_of(place)]
        return ask(f"{job}/{number}", marks=marks, finished=finished, after=place["after"])

    return SimpleNamespace(review=review, client=client, ask=ask, mark=mark)


@contextmanager
def served(*arguments):
    command = [sys.executable, "-m", "mmfloat", "review", *map(str, arguments), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip(), process
        finally:
            process.kill()
