"""One small data set, written by hand in every format, as each format's own tools lay it out."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

SIZE = (200, 100)
CLASSES = ["bottle", "plastic bag"]
# Per image: its split, and each box's class and corners.
LABELS = {
    "a": ("train", [("bottle", (10, 20, 50, 60)), ("plastic bag", (100, 10, 180, 90))]),
    "b": ("train", []),
    "c": ("val", [("plastic bag", (20, 40, 60, 50))]),
}
EXPECTED = {name: (split, sorted(boxes)) for name, (split, boxes) in LABELS.items()}


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Path(path)


def picture(path, size=SIZE, seed=None, **options):
    """Blotches that depend on `seed`, or else on the path."""
    rng = np.random.default_rng(list(str(path).encode()) if seed is None else seed)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    blotches = Image.fromarray(rng.integers(40, 200, (12, 16, 3), np.uint8))
    blotches.resize(size, Image.Resampling.BICUBIC).save(path, **options)
    return Path(path)


def voc_xml(boxes, size=SIZE, filename="", extra=""):
    objects = "".join(
        f"\n<object><name>{name}</name>{extra}<bndbox><xmin>{x1}</xmin><ymin>{y1}</ymin>"
        f"<xmax>{x2}</xmax><ymax>{y2}</ymax></bndbox></object>"
        for name, (x1, y1, x2, y2) in boxes
    )
    sizes = f"<size><width>{size[0]}</width><height>{size[1]}</height><depth></depth></size>"
    return f"<annotation><filename>{filename}</filename><path>C:\\old\\{filename}</path>{sizes}{objects}\n</annotation>"


def yolo_rows(boxes, classes=CLASSES):
    return "".join(
        f"{classes.index(name)} {(x1 + x2) / 400} {(y1 + y2) / 200} {(x2 - x1) / 200} {(y2 - y1) / 100}\n"
        for name, (x1, y1, x2, y2) in boxes
    )


def coco_document(images, ids=None, size=SIZE):
    ids = ids or {"bottle": 1, "plastic bag": 2}
    return json.dumps(
        {
            "images": [
                {"id": n, "file_name": name, "width": size[0], "height": size[1]} for n, name in enumerate(images)
            ],
            "annotations": [
                {"image_id": n, "category_id": ids[name], "bbox": [x1, y1, x2 - x1, y2 - y1]}
                for n, boxes in enumerate(images.values())
                for name, (x1, y1, x2, y2) in boxes
            ],
            "categories": [{"id": key, "name": name} for name, key in ids.items()],
        }
    )


def of_split(wanted):
    return {name: boxes for name, (split, boxes) in LABELS.items() if split == wanted}


def coco(root):
    for split, ids in (("train", {"plastic bag": 7, "bottle": 0}), ("val", {"plastic bag": 1, "bottle": 2})):
        images = {picture(root / f"{split}2017/{name}.jpg").name: boxes for name, boxes in of_split(split).items()}
        write(root / f"annotations/instances_{split}2017.json", coco_document(images, ids))


def roboflow_coco(root):
    for split, folder in (("train", "train"), ("val", "valid")):
        images = {picture(root / folder / f"{name}.jpg").name: boxes for name, boxes in of_split(split).items()}
        document = json.loads(coco_document(images))
        children = [category | {"supercategory": "litter"} for category in document["categories"]]
        document["categories"] = [{"id": 0, "name": "litter", "supercategory": "none"}, *children]
        write(root / folder / "_annotations.coco.json", json.dumps(document))


def voc(root):
    for name, (_, boxes) in LABELS.items():
        picture(root / f"JPEGImages/{name}.JPG")
        write(root / f"Annotations/{name}.xml", voc_xml(boxes, filename="a.JPG"))
    picture(root / "SegmentationClass/a.png")
    for name, text in {"train": "a\nb\n", "val": "c\n", "trainval": "a\nb\nc\n", "bottle_train": "a 1\nb -1\n"}.items():
        write(root / f"ImageSets/Main/{name}.txt", text)


def labelimg_voc(root):
    for name, (split, boxes) in LABELS.items():
        picture(root / split / f"{name}.png")
        if boxes:
            write(root / split / f"{name}.xml", voc_xml(boxes, size=(0, 0)))


def yolo(root):
    for name, (split, boxes) in LABELS.items():
        home = {"train": "monday", "val": "friday"}[split]
        picture(root / f"images/{home}/{name}.jpg")
        write(root / f"labels/{home}/{name}.txt", yolo_rows(boxes))
    names = "names:\n  0: bottle\n  1: plastic bag\n"
    write(root / "data.yaml", f"path: /content/gone\ntrain: images/monday\nval: [images/friday]\ntest:\n{names}")


def roboflow_yolo(root):
    for name, (split, boxes) in LABELS.items():
        home = root / {"train": "train", "val": "valid"}[split]
        picture(home / f"images/{name}.jpg")
        polygons = (
            f"{CLASSES.index(label)} {x1 / 200} {y2 / 100} {(x1 + x2) / 400} {y1 / 100} {x2 / 200} {y2 / 100}\n"
            for label, (x1, y1, x2, y2) in boxes
        )
        write(home / f"labels/{name}.txt", "".join(polygons))
    write(root / "README.roboflow.txt", "Exported with 3 images.\n")
    write(root / "data.yaml", f"train: ../train/images\nval: ../valid/images\nnc: 2\nnames: {CLASSES}\n")


def labelimg_yolo(root):
    for name, (split, boxes) in LABELS.items():
        classes = CLASSES if split == "train" else CLASSES[::-1]
        picture(root / split / f"{name}.jpg")
        write(root / split / "classes.txt", "\n".join(classes))
        if boxes:
            write(root / split / f"{name}.txt", yolo_rows(boxes, classes))


def darknet(root):
    for name, (_, boxes) in LABELS.items():
        picture(root / f"obj/{name}.jpg")
        write(root / f"obj/{name}.txt", yolo_rows(boxes))
    write(root / "obj.names", "\n".join(CLASSES))
    write(root / "train.txt", "data/obj/a.jpg\ndata/obj/b.jpg\n")
    write(root / "valid.txt", "data\\obj\\c.jpg\n")


def csv_per_split(root):
    for split in ("train", "val"):
        rows = ["class,filename,height,width,xmax,xmin,ymax,ymin"]
        for name, boxes in of_split(split).items():
            picture(root / split / f"{name}.jpg")
            rows += [f"{label},{name}.jpg,100,200,{x2}.0,{x1}.0,{y2}.0,{y1}.0" for label, (x1, y1, x2, y2) in boxes]
        write(root / f"{split}_labels.csv", "\n".join(rows))


def csv_with_split_column(root):
    rows = ["label_name,bbox_x,bbox_y,bbox_width,bbox_height,image_name,split"]
    for name, (split, boxes) in LABELS.items():
        picture(root / f"{name}.jpg")
        cells = [f"{label},{x1},{y1},{x2 - x1},{y2 - y1}" for label, (x1, y1, x2, y2) in boxes] or [",,,,"]
        rows += [f"{cell},{name}.jpg,{split}" for cell in cells]
    write(root / "labels.csv", "\n".join(rows))


LAYOUTS = [
    *(coco, roboflow_coco, voc, labelimg_voc, yolo, roboflow_yolo, labelimg_yolo, darknet),
    *(csv_per_split, csv_with_split_column),
]


def boxes_of(data, image):
    rows = zip(image.object_labels, image.object_boxes.round(5).tolist(), strict=True)
    return sorted((data.classes[label], tuple(box)) for label, box in rows)


def contents(data):
    return {
        Path(image.path).stem: (split, boxes_of(data, image))
        for split, images in data.splits.items()
        for image in images
    }
