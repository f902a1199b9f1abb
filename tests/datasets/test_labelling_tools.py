"""What labelling tools write, and whether they can open what mmfloat writes."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml

from mmfloat.datasets.formats.reading import read_data
from mmfloat.errors import UserError
from tests.datasets import samples
from tests.datasets.samples import coco_document, picture, voc_xml, write
from tests.helpers import edit_json


def boxes_in(root="d", warnings=()):
    data = read_data(root)
    assert [problem.kind for problem in data.problems] == list(warnings)
    return {
        Path(image.path).name: [
            (data.classes[label], *box)
            for label, box in zip(image.object_labels, image.object_boxes.round(3).tolist(), strict=True)
        ]
        for image in data.images
    }


def test_labelme():
    picture("d/a.jpg"), picture("d/b.jpg")
    shapes = [
        {"label": "can", "points": [[50, 60], [10, 20]], "shape_type": "rectangle"},  # drawn from the bottom right
        {"label": "lid", "points": [[100, 50], [106, 58]], "shape_type": "circle"},
        {"label": "bag", "points": [[120, 10], [130, 10], [125, 30]], "shape_type": "polygon", "group_id": 1},
        {"label": "bag", "points": [[140, 20], [150, 20], [145, 40]], "shape_type": "polygon", "group_id": 1},
        {"label": "can", "points": [[5, 5]], "shape_type": "point"},
    ]
    for name, drawn in (("a", shapes), ("b", [])):
        size = {"imageWidth": 200, "imageHeight": 100}
        write(f"d/{name}.json", json.dumps({"shapes": drawn, "imagePath": f"..\\old\\{name}.jpg", **size}))
    expected = [("can", 10, 20, 50, 60), ("lid", 90, 40, 110, 60), ("bag", 120, 10, 150, 40)]
    assert boxes_in(warnings=["shape_without_box"]) == {"a.jpg": expected, "b.jpg": []}
    os.truncate("d/a.json", 60)
    with pytest.raises(UserError, match=r"a\.json.*not valid JSON"):
        read_data("d")


STUDIO_SIZE = {"original_width": 200, "original_height": 100}
# 40 by 10 px, hinged at (100, 20) and turned a quarter clockwise.
TURNED = {"x": 50, "y": 20, "width": 20, "height": 10, "rotation": 90, "rectanglelabels": ["can"]}


@pytest.mark.parametrize("file", ["ab12cd34-my_river_1.jpg", "my river (1).jpg"])
@pytest.mark.parametrize("minimal", [False, True])
def test_label_studio(file, minimal):
    picture(f"d/images/{file}"), picture("d/images/later.jpg")
    url, results = (
        "/data/upload/3/ab12cd34-my_river_1.jpg",
        [{"type": "rectanglelabels", **STUDIO_SIZE, "value": TURNED}],
    )
    wrong = [{**results[0], "value": TURNED | {"x": 10}}]
    tasks = [
        {
            "data": {"photo": url},
            "predictions": [{"result": wrong}],
            "annotations": [{"result": results}, {"result": wrong, "was_cancelled": True}],
        },
        {"data": {"photo": "/data/local-files/?d=x/later.jpg"}, "annotations": []},
    ]
    if minimal:
        tasks = [{"photo": url, "label": [TURNED | STUDIO_SIZE], "annotation_id": 1}, tasks[1]["data"]]
    write("d/export.json", json.dumps(tasks))
    assert boxes_in(warnings=["unlabelled_left_out"]) == {file: [("can", 90, 20, 100, 60)]}


def test_cvats_xml_for_images_and_for_video():
    meta = "<meta><job><labels><label><name>can</name></label><label><name>bag</name></label></labels></job></meta>"
    box = 'xtl="80" ytl="40" xbr="120" ybr="50"'
    picture("d/images/a.jpg"), picture("d/images/b.jpg")
    write(
        "d/annotations.xml",
        f"""<?xml version="1.0"?><annotations>{meta}<image name="a.jpg" width="200" height="100">
        <box label="bag" {box} rotation="90"/><polygon label="can" points="1,2;30,4;5,60"/><tag label="can"/>
        <mask label="can" left="150" top="10" width="20" height="30" rle="1, 2"/>
        <ellipse label="can" cx="50" cy="50" rx="20" ry="10"/></image><image name="b.jpg"/></annotations>""",
    )
    expected = [("bag", 95, 25, 105, 65), ("can", 1, 2, 30, 60), ("can", 150, 10, 170, 40), ("can", 30, 40, 70, 60)]
    assert boxes_in() == {"a.jpg": expected, "b.jpg": []} and read_data("d").classes == ("can", "bag")

    picture("v/images/frame_000007.PNG"), picture("v/images/frame_000008.PNG")
    track = f'<track label="can"><box frame="7" outside="0" {box}/><box frame="8" outside="1" {box}/></track>'
    write("v/annotations.xml", f"<annotations>{meta}{track}</annotations>")
    assert boxes_in("v", ["unlabelled_negative"]) == {
        "frame_000007.PNG": [("can", 80, 40, 120, 50)],
        "frame_000008.PNG": [],
    }


@pytest.mark.parametrize(
    ("folder", "row"), [("labelTxt", "100 10 140.5 50 100 90 60 50 can 0"), ("labels", "0 .5 .1 .7025 .5 .5 .9 .3 .5")]
)
def test_roboflows_oriented_boxes(folder, row):
    picture("d/train/images/a.jpg"), picture("d/train/images/b.jpg")
    write(f"d/train/{folder}/a.txt", row), write(f"d/train/{folder}/b.txt", "")
    write("d/data.yaml", "train: ../train/images\nval:\ntest: null\nnames: [can]")
    assert boxes_in() == {"a.jpg": [("can", 60, 10, 140.5, 90)], "b.jpg": []}


@pytest.mark.parametrize(
    "row",
    [
        "0 .5 .5 .1 .1 0.87 1",
        "0 .5 .5 .1 .1 0.87 12",
        "0 .5 .5 .1 .1 .9 0\n0 .2 .2 .1 .1 .9 -1",
        "0 .1 .1 .3 .1 .3 .3 .1 .3 0.9 1",
    ],
)
def test_a_trackers_rows_are_no_outlines(row):
    picture("d/a.jpg"), write("d/a.txt", row)
    with pytest.raises(UserError, match="a score and a track id"):
        read_data("d")


@pytest.mark.parametrize("named", ["a.jpg", "a.png"])
def test_a_voc_file_takes_the_picture_that_it_names(named):
    picture("d/a.jpg"), picture("d/a.png"), write("d/a.xml", voc_xml([("can", (1, 2, 30, 40))], filename=named))
    assert boxes_in(warnings=["unlabelled_left_out"]) == {named: [("can", 1, 2, 30, 40)]}


def test_cvats_lists_for_each_class_are_no_splits():
    picture("d/JPEGImages/a.jpg"), write("d/Annotations/a.xml", voc_xml([("can", (1, 2, 30, 40))]))
    for name, text in {
        "Main/default": "a",
        "Main/can_default": "a  1",
        "Main/bag_default": "a -1",
        "Main/x_default": "",
        "Action/default": "a 1",
        "Layout/default": "a",
    }.items():
        write(f"d/ImageSets/{name}.txt", text)
    assert len(boxes_in()) == 1 and list(read_data("d").splits) == ["default"]


@pytest.mark.parametrize("from_cvat", [True, False])
def test_a_mask_with_iscrowd_does_not_vanish_unsaid(from_cvat):
    picture("d/a.jpg"), write("d/a.json", coco_document({"a.jpg": [("bottle", (1, 2, 30, 40))]}))
    mask = {"iscrowd": 1, "segmentation": {"counts": [], "size": [100, 200]}} | (
        {"attributes": {"occluded": False}} if from_cvat else {}
    )
    edit_json("d/a.json", lambda document: document["annotations"][0].update(mask))
    assert boxes_in(warnings=[] if from_cvat else ["crowd_mask"]) == {
        "a.jpg": [("bottle", 1, 2, 30, 40)] if from_cvat else []
    }


@pytest.mark.parametrize("split", ["", "train", "val"])
@pytest.mark.parametrize("format", ["yolo", "voc", "csv"])
def test_what_other_tools_insist_on_does_not_change_the_splits(cli, format, split):
    picture(f"d/{split}/a b.jpg"), write(f"d/{split}/a b.xml", voc_xml([("=can", (1, 2, 30, 40))]))
    cli("data", "convert", "d", "--to", format, "--out", "o")
    assert boxes_in("o") == boxes_in("d") and list(read_data("o").splits) == [split or "all"]
    if format == "yolo":
        settings = yaml.safe_load(Path("o/data.yaml").read_text())
        assert all(Path("o", settings[key], "a b.jpg").exists() for key in ("train", "val"))


DATUMARO = """
import json, sys, datumaro
found = {}
for folder in sys.argv[1:]:
    data = datumaro.Dataset.import_from(folder, folder.partition("_")[0].replace("coco", "coco_instances"))
    names = data.categories()[datumaro.AnnotationType.label]
    found[folder] = [
        (item.media.data is not None, [(names[x.label].name, *x.points) for x in item.annotations
         if x.type.name == "bbox"])
        for item in sorted(data, key=lambda item: item.id)
    ]
print(json.dumps(found))
"""


@pytest.mark.skipif(not os.environ.get("MMFLOAT_TEST_DATUMARO"), reason="MMFLOAT_TEST_DATUMARO is not set")
def test_cvats_own_reader_opens_what_is_written(cli):
    samples.coco(Path("split"))
    for name, (_, boxes) in samples.LABELS.items():
        picture(f"unsplit/{name} x.jpg"), write(f"unsplit/{name} x.xml", voc_xml(boxes))
    folders = [f"{format}_{source}" for format in ("coco", "voc", "yolo") for source in ("split", "unsplit")]
    for folder in folders:
        cli("data", "convert", folder.partition("_")[2], "--to", folder.partition("_")[0], "--out", folder)
    command = [os.environ["MMFLOAT_TEST_DATUMARO"], "-c", DATUMARO, *folders]
    found = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    for folder in folders:
        items = found[folder][: len(samples.LABELS)]
        for (has_picture, boxes), (_, expected) in zip(items, samples.LABELS.values(), strict=True):
            boxes.sort()
            assert has_picture and [box[0] for box in boxes] == [name for name, _ in expected], folder
            np.testing.assert_allclose([box[1:] for box in boxes], [box for _, box in expected], atol=1e-3)
