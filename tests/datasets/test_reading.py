import json
import unicodedata
from pathlib import Path

import numpy as np
import pytest

from mmfloat.datasets.formats.reading import inspect_data, read_data
from mmfloat.datasets.labels import ANY_CLASS
from mmfloat.errors import UserError
from tests.datasets import samples
from tests.datasets.samples import CLASSES, EXPECTED, LAYOUTS, boxes_of, contents, picture, voc_xml, write

BOX = [("bottle", (10, 20, 50, 60))]
HEADER = "filename,class,xmin,ymin,xmax,ymax\n"
every_layout = pytest.mark.parametrize("layout", LAYOUTS)


def only_boxes(root="d", **options):
    data = read_data(root, **options)
    (image,) = data.images
    return boxes_of(data, image)


@every_layout
def test_the_same_labels_in_every_layout_give_identical_boxes(layout, tmp_path):
    root = tmp_path / "río 河 test set"
    layout(root)
    data = read_data(root)
    assert (list(data.classes), contents(data)) == (CLASSES, EXPECTED)


@every_layout
def test_what_editors_and_systems_add_changes_nothing(layout, tmp_path):
    layout(tmp_path)
    for path in [path for path in tmp_path.rglob("*") if path.is_file()]:
        if path.suffix.lower() not in (".jpg", ".png"):
            gap = b"\r\n" if path.name in ("classes.txt", "obj.names") else b" \r\n\r\n"
            path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", gap) + b"\r\n\r\n")
        for litter in (f"._{path.name}", ".DS_Store", "Thumbs.db", f"__MACOSX/{path.name}"):
            write(path.parent / litter, b"\x00\x05\x16\x07\xff")
    write(tmp_path / "notes.json", '{"by": "me"}')
    (tmp_path / "loop").symlink_to(tmp_path)
    data = read_data(tmp_path)
    assert (list(data.classes), contents(data)) == (CLASSES, EXPECTED)


@pytest.mark.parametrize(
    ("layout", "file", "names"),
    [
        (samples.coco, "annotations/instances_val2017.json", "c"),
        (samples.yolo, "data.yaml", "abc"),
        (samples.voc, "Annotations/a.xml", "a"),
        (samples.csv_per_split, "val_labels.csv", "c"),
    ],
)
def test_a_label_file_can_be_given_instead_of_the_folder(layout, file, names, tmp_path):
    layout(tmp_path)
    assert {name: boxes for name, (_, boxes) in contents(read_data(file)).items()} == {n: EXPECTED[n][1] for n in names}


@pytest.mark.parametrize(
    "text",
    [
        "Survey of 3 May\n\nFile Name;Class;X Min;Y Min;X Max;Y Max\na.jpg;bottle;10,0;20,00;50;60\n;;;;;\n",
        "sep=,\nYMAX,XMAX,YMIN,XMIN,LABEL,IMAGE,,\n60,50,20,10,bottle,a.jpg,,\n",
        'image, class, x1, y1, x2, y2\n"C:\\photos\\A.JPG", "bottle", "10,0", 20, 50, 6e1,\n',
        "image\tclass\tcx\tcy\twidth\theight\na\tbottle\t30\t40\t40\t40\n",
        "filename,class,left,top,width,height\na.jpg,bottle,10,20,40,40\n",
        "filename,class,xmin,ymin,xmax,ymax,width,height\na.jpg,bottle,10,20,50,60,40,40\n",
        f"{HEADER}{HEADER}a.jpg,bottle,10,20,50,60\r",
    ],
)
def test_csv_as_people_save_it(text):
    picture("d/images/a.jpg")
    write("d/labels.csv", text)
    assert only_boxes() == BOX


@pytest.mark.parametrize(
    "row",
    ["0\t0.15  0.4 0.2 0.4", "0,0.15,0.4,0.2,0.4,", "0;0,15;0,4;0,2;0,4", "0 0,15 0,4 0,2 0,4", "0.0 1.5e-1 .4 .2 .4"],
)
def test_yolo_rows_as_people_save_them(row):
    picture("d/a.jpg")
    write("d/a.txt", row)
    assert only_boxes() == [("class_0", BOX[0][1])]


def test_yolo_names_stay_text_and_keypoints_are_not_polygons():
    picture("d/a.jpg")
    write("d/a.txt", "0 0.15 0.4 0.2 0.4 0.9 0.9 2 0.8 0.8 2")
    write("d/data.yaml", "names: [no, 1.50]\nkpt_shape: [2, 3]")
    assert (read_data("d").classes, only_boxes()) == (("no", "1.50"), [("no", BOX[0][1])])


def test_voc_as_tools_write_it():
    picture("d/a.jpg")
    rotation = "<attributes><attribute><name>rotation</name><value>{}</value></attribute></attributes>"
    part = "<part><name>cap</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>"
    box = [("塑料 &amp; bag", ("10.5", "30", "50,5", " 50 "))]
    write("d/a.xml", voc_xml(box, extra=rotation.format("0.0") + part + "<difficult>Unspecified</difficult>"))
    assert only_boxes() == [("塑料 & bag", (10.5, 30, 50.5, 50))]
    write(
        "d/a.xml",
        ('<?xml version="1.0" encoding="GB2312"?>' + voc_xml(box, extra=rotation.format(90))).encode("gb2312"),
    )
    assert only_boxes() == [("塑料 & bag", (20.5, 20, 40.5, 60))]


def test_accents_match_however_they_are_composed():
    picture("d/" + unicodedata.normalize("NFD", "río.jpg"))
    write("d/labels.csv", HEADER + unicodedata.normalize("NFC", "río.jpg,bottle,10,20,50,60"))
    assert only_boxes() == BOX


def test_class_names_that_differ_only_in_case_or_spaces_are_one_class():
    picture("d/a.jpg")
    write("d/a.xml", voc_xml([(name, BOX[0][1]) for name in ("plastic bag", "Plastic  Bag ", "plastic bag")]))
    assert read_data("d").classes == ("plastic bag",)


def test_visdrone_and_its_ignore_regions():
    rows = "10,20,40,40,1,4,0,0,\n0,0,30,30,0,0,0,0\n5,5,9,9,1,11,0,0\n50,50,9,9,0,3,0,0\n"
    for name in ("train", "val", "test-dev"):
        picture(f"d/VisDrone2019-DET-{name}/images/0001.jpg")
        write(f"d/VisDrone2019-DET-{name}/annotations/0001.txt", rows)
    picture("d/VisDrone2019-DET-test-challenge/images/0002.jpg")
    data = read_data("d")
    assert (data.format, list(data.splits), len(data.classes)) == ("visdrone", ["train", "val", "test"], 10)
    for split, (image,) in data.splits.items():
        assert split in image.path and boxes_of(data, image) == [("car", BOX[0][1])]
        assert image.labels[image.ignored].tolist() == [ANY_CLASS] * 3


def test_crowds_and_difficult_objects_are_ignore_regions():
    for folder in ("coco", "voc"):
        picture(f"{folder}/a.jpg")
    write("coco/l.json", samples.coco_document({"a.jpg": BOX}).replace('"bbox"', '"iscrowd": 1, "bbox"'))
    write("voc/a.xml", voc_xml(BOX, extra="<difficult>1</difficult>"))
    assert [read_data(folder).images[0].ignored.tolist() for folder in ("coco", "voc")] == [[True], [True]]


def test_overhanging_boxes_are_clipped_and_empty_ones_dropped_on_record():
    picture("d/a.jpg")
    write("d/labels.csv", HEADER + "a.jpg,bottle,-3,20,50,104\na.jpg,bottle,9,9,9,30\n")
    assert only_boxes() == [("bottle", (0, 20, 50, 100))]
    assert [(p.kind, p.line) for p in read_data("d").problems] == [("clipped_box", 2), ("empty_box", 3)]


ENTITY = '<!DOCTYPE a [<!ENTITY x SYSTEM "classes.txt">]>' + voc_xml([("&x;", BOX[0][1])])
GOOD_ROW = "0 0.5 0.5 0.1 0.1\n"


@pytest.mark.parametrize(
    ("file", "text", "line", "words"),
    [
        ("a.txt", GOOD_ROW + "2 0.5 0.5 0.1 0.1", 2, "out of range"),
        ("a.txt", "-1 0.5 0.5 0.1 0.1", 1, "not a whole number"),
        ("a.txt", "\n0 100 50 20 20", 2, "looks like pixels"),
        ("a.txt", "0 0.5 nan 0.1 0.1", 1, "NaN"),
        ("a.txt", "0 0.1 0.1 0.2 0.2 nan 0.3", 1, "NaN"),
        ("a.txt", "0 0.5 0.5 0.1 0.1 0.87", 1, "not 5 numbers"),
        ("a.txt", "bottle 0.5 0.5 0.1 0.1", 1, "all numbers"),
        ("a.txt", GOOD_ROW.encode("utf-16"), None, "UTF-8"),
        ("a.txt", "1,1,5,5,1,12,0,0", 1, "0 to 11"),
        ("gone.txt", GOOD_ROW, None, "no image 'gone'"),
        ("a.xml", ENTITY, None, "entities"),
        ("a.xml", voc_xml(BOX)[:-20], 2, "not valid XML"),
        ("a.xml", voc_xml([("bottle", (50, 20, 10, 60))]), 2, "negative size"),
        ("a.xml", voc_xml([("bottle", (1, "", 10, 60))]), 2, "<bndbox>"),
        ("a.xml", voc_xml([("bottle", (300, 20, 350, 60))]), 2, "outside the 200x100 image"),
        ("a.xml", voc_xml(BOX, size=(400, 200)), None, "for a 400x200 image"),
        ("a.xml", "<annotations><image/></annotations>", None, "lacks a field"),
        ("l.csv", HEADER + "a.jpg,bottle,1,2,3,x", 2, "must be numbers"),
        ("l.csv", HEADER + "a.jpg,bottle,1,2,3,", 2, "must be numbers"),
        ("l.csv", HEADER + "a.jpg,bottle,1,5,2,5,30,40", 2, "more fields"),
        ("l.csv", HEADER + 'a.jpg,bottle,1,2,"1,234",9', 2, "thousands"),
        ("l.csv", HEADER + "a.jpg,bottle,0.1,0.2,0.3,0.4", 2, "in pixels"),
        ("l.csv", HEADER + "a.jpg,,1,2,3,4", 2, "no class"),
        ("l.csv", "image,class,x,y,w,h\na.jpg,bottle,10,20,5,5", 1, "do not say where"),
        ("l.json", samples.coco_document({"a.jpg": [("bottle", (1, 2, float("inf"), 4))]}), None, "infinite"),
    ],
)
def test_bad_labels_name_their_file_line_and_cause(file, text, line, words):
    picture("d/a.jpg")
    write("d/classes.txt", "bottle\ncan\n")
    write(f"d/{file}", text)
    (error,) = inspect_data("d").errors
    assert (Path(error.file).name, error.line) == (file, line) and words in error.message
    with pytest.raises(UserError, match=file):
        read_data("d")


def test_two_images_for_one_label_file_are_refused():
    picture("d/a.jpg"), picture("d/a.png"), write("d/a.txt", GOOD_ROW)
    with pytest.raises(UserError, match=r"either of two images.*a\.jpg.*a\.png"):
        read_data("d")


def test_a_missing_image_is_not_replaced_by_its_namesake_in_another_split():
    picture("d/images/train/1.jpg")
    write("d/labels/train/1.txt", GOOD_ROW), write("d/labels/val/1.txt", "0 0.2 0.2 0.1 0.1")
    with pytest.raises(UserError, match="image that is missing"):
        read_data("d")
    picture("d/images/val/1.jpg")
    assert [Path(images[0].path).parent.name for images in read_data("d").splits.values()] == ["train", "val"]


def test_name_lists_that_disagree_are_refused(tmp_path):
    samples.yolo(tmp_path)
    write("labels/monday/classes.txt", "plastic bag\nbottle")
    with pytest.raises(UserError, match="classes differ"):
        read_data(".")
    assert contents(read_data("data.yaml")) == EXPECTED


def test_two_formats_in_one_folder_must_agree():
    picture("d/a.jpg"), write("d/a.xml", voc_xml(BOX)), write("d/a.txt", samples.yolo_rows(BOX))
    assert only_boxes() == BOX
    write("d/a.txt", GOOD_ROW)
    with pytest.raises(UserError, match="--format"):
        read_data("d")
    assert only_boxes(format="voc") == BOX


def test_mostly_unlabelled_images_need_a_decision():
    for number in range(60):
        picture(f"d/{number}.png", size=(8, 8))
    write("d/0.txt", GOOD_ROW)
    with pytest.raises(UserError, match="59 images have no labels"):
        read_data("d")
    assert [len(read_data("d", unlabelled=choice).images) for choice in ("skip", "negative")] == [1, 60]


def test_classes_are_merged_renamed_and_selected_by_name(tmp_path):
    samples.coco(tmp_path)
    merged = read_data(".", rename={"bottle": "litter", "plastic bag": "litter"})
    assert merged.object_counts(merged.images) == {"litter": 3}
    chosen = read_data(".", rename={"plastic bag": "bag"}, classes=["bag"])
    assert chosen.object_counts(chosen.images) == {"bag": 2} and "1 boxes of 'bottle'" in chosen.problems[0].message
    with pytest.raises(UserError, match="Did you mean 'bottle'"):
        read_data(".", classes=["botle"])


def test_a_declared_class_without_boxes_is_kept():
    picture("d/a.jpg"), write("d/l.json", samples.coco_document({"a.jpg": BOX}))
    assert list(read_data("d").classes) == CLASSES


@every_layout
def test_damaged_label_files_never_crash_the_reader(layout, tmp_path):
    layout(tmp_path)
    rng = np.random.default_rng(0)
    files = [path for path in sorted(tmp_path.rglob("*.*")) if path.suffix.lower() not in (".jpg", ".png")]
    for _ in range(60):
        path = files[rng.integers(len(files))]
        sound = path.read_bytes()
        at = rng.integers(len(sound) + 1)
        noise = [b"", b"\n", b",", b'"', b"-", b"1e999", b"\x00", b"\xff", b"[", b"null", b" "][rng.integers(11)]
        path.write_bytes(sound[:at] + noise + sound[at + rng.integers(4) :])
        try:
            data = inspect_data(tmp_path)
        except UserError as error:
            assert str(tmp_path) in str(error)
        else:
            for image in data.images:
                assert (image.boxes[:, 2:] > image.boxes[:, :2]).all() and (image.boxes <= samples.SIZE * 2).all()
            json.dumps([str(problem) for problem in data.problems])
        path.write_bytes(sound)


def files(listing):
    """Pictures where the value is None, and text otherwise."""
    for path, text in listing.items():
        picture(f"d/{path}") if text is None else write(f"d/{path}", text)


def names_by_split(data):
    return {split: [data.name_of(image) for image in images] for split, images in data.splits.items()}


@pytest.mark.parametrize("given", ["d", "d/data.yaml", "elsewhere/river.yaml"])
def test_a_data_yaml_limits_what_is_read(given):
    for folder in ("train", "train_old", "val"):
        files({f"images/{folder}/{folder}.jpg": None, f"labels/{folder}/{folder}.txt": GOOD_ROW})
    files({"runs/predict/b.jpg": None, "runs/predict/labels/b.txt": "7 0.5 0.5 0.1 0.1 0.9"})
    files({"data.yaml": "train: images/train\nval: images/val\nnames: [bottle]", "compose.yml": "a: 1\n---\nb: 2"})
    write("elsewhere/river.yaml", "train: ../d/images/train\nval: ../d/images/val\nnames: [bottle]")
    data = read_data(given)
    assert names_by_split(data) == {"train": ["images/train/train.jpg"], "val": ["images/val/val.jpg"]}
    assert sum(problem.kind == "not_in_a_split" for problem in data.problems) == 2


@pytest.mark.parametrize(
    "listing",
    [
        {"day1/1.jpg": None, "day2/2.jpg": None, "day2/1.txt": GOOD_ROW},
        {"images/train/1.jpg": None, "images/val/2.jpg": None, "labels/val/1.txt": GOOD_ROW},
        {"f1/1.jpg": None, "f2/2.jpg": None, "l.json": samples.coco_document({"f2/1.jpg": BOX})},
        {"f1/1.jpg": None, "f1/2.jpg": None, "l.json": samples.coco_document({"f2/1.jpg": BOX, "f1/2.jpg": BOX})},
        {"train/1.jpg": None, "val/2.jpg": None, "val.csv": HEADER + "1.jpg,bottle,1,2,3,4"},
    ],
)
def test_a_namesake_elsewhere_never_stands_in_for_a_missing_image(listing):
    files(listing)
    assert [problem.kind for problem in inspect_data("d").errors] == ["missing_image"]


@pytest.mark.parametrize(
    "listing",
    [
        {"images/a.jpg": None, "preview.jpg": None, "l.csv": HEADER + "a.jpg,bottle,10,20,50,60"},
        {"photos/x/a.jpg": None, "Annotations/a.xml": voc_xml(BOX), "Annotations/stray.png": None},
        {"x/a.jpg": None, "y/a.jpg": None, "l.csv": f"folder,{HEADER}y,a.jpg,bottle,10,20,50,60"},
        {"images/a b.jpg": None, "l.json": samples.coco_document({"/data/local-files/?d=images/a%20b.jpg": BOX})},
        {"a.jpg": None, "a.xml": voc_xml(BOX).replace("annotation", "Annotation")},
        {"a.jpg": None, "l.csv": "image,name,type,left (px),top (px),w,h\na.jpg,Anna,bottle,10,20,40,40"},
    ],
)
def test_more_ordinary_folders(listing):
    files(listing)
    assert only_boxes() == BOX


@pytest.mark.parametrize(
    ("rows", "right"),
    [("1.010;2,5", 1010), ("1.010;2.5", 1.01), ("1,010;2", 1.01), ("1 010;2", 1010), ("1.010;2", None)],
)
def test_thousands_are_told_from_decimals_by_the_rest_of_the_file(rows, right):
    picture("d/a.jpg", size=(1200, 50))
    write("d/l.csv", f"image;class;xmin;ymin;xmax;ymax\na.jpg;bottle;0;0;{rows}\n")
    if right is None:
        assert "thousands" in inspect_data("d").errors[0].message
    else:
        assert only_boxes()[0][1][2] == right


def test_cvat_rotation_in_coco():
    document = samples.coco_document({"a.jpg": [("bottle", (60, 45, 140, 55))]})
    files({"a.jpg": None, "l.json": document.replace('"bbox"', '"attributes": {"rotation": 90}, "bbox"')})
    assert only_boxes() == [("bottle", (95, 10, 105, 90))]


@pytest.mark.parametrize(
    "other",
    [{"2.csv": "b.jpg,bottle,1,2,3,4"}, {"2.csv": f"score,{HEADER}1,b.jpg,bottle,1,2,3,4"}, {"b.txt": GOOD_ROW}],
)
def test_images_whose_labels_were_not_read_are_no_negatives(other):
    files({"a.jpg": None, "b.jpg": None, "1.csv": HEADER + "a.jpg,bottle,10,20,50,60", **other})
    data = read_data("d", format="csv")
    assert names_by_split(data) == {"all": ["a.jpg"]} and data.problems


@pytest.mark.parametrize(
    ("listing", "words"),
    [
        ({"l.csv": f'{HEADER[:-1]},note\na.jpg,x,1,2,3,4,"oops\na.jpg,x,5,6,7,8,\n'}, "not closed"),
        ({"l.csv": f"{HEADER[:-1]},ignore\na.jpg,x,1,2,3,4,WAHR"}, "use 1 or 0"),
        ({"l.csv": HEADER + "a.jpg,x,1,2,30,40\nb.jpg,x,0.5,0.5,1.02,0.9", "b.jpg": None}, "like fractions"),
        ({"a.txt": GOOD_ROW, "obj.names": "bottle", "voc.names": "aeroplane"}, "classes differ"),
        ({"a.txt": "3 0.5 0.5 0.1 0.1", "data.yaml": "nc: 1"}, "out of range"),
        ({"a.xml": voc_xml([("bag", BOX[0][1])]), "old.json": samples.coco_document({"a.jpg": BOX})}, "they differ"),
    ],
)
def test_what_could_be_read_two_ways_is_refused(listing, words):
    files({"a.jpg": None, **listing})
    with pytest.raises(UserError, match=words):
        read_data("d")


def test_an_unlabelled_test_file_and_images_in_no_split_are_reported():
    files({"train/a.jpg": None, "test/b.jpg": None, "train.json": samples.coco_document({"a.jpg": BOX})})
    files({"test_nogt.json": samples.coco_document({"b.jpg": []})})
    assert list(read_data("d").splits) == ["train"]
    files({"train/a.xml": voc_xml(BOX), "batch2/c.jpg": None, "batch2/c.xml": voc_xml(BOX)})
    assert "not_in_a_split" in [problem.kind for problem in read_data("d", format="voc").problems]


def test_unnamed_ids_keep_their_places_and_a_class_can_become_an_ignore_region():
    files({"a.jpg": None, "a.txt": GOOD_ROW + "2 0.2 0.2 0.1 0.1"})
    assert read_data("d").classes == ("class_0", "class_1", "class_2")
    data = read_data("d", rename={"class_2": "ignored"})
    assert (data.classes, data.images[0].ignored.tolist()) == (("class_0", "class_1"), [False, True])
