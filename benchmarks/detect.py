"""Detection beside Ultralytics and SAHI, on the same files in one run. Needs requirements/benchmarks.txt."""

import argparse
import json
import os
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import MMFLOAT, call_of, in_process, print_table, timed
from mmfloat import Detector
from mmfloat.datasets.formats.reading import read_data
from mmfloat.datasets.labels import LabelledImage
from mmfloat.evaluation.scoring import evaluate
from mmfloat.inference.model_info import SHIPPED_MODEL, read_info
from mmfloat.ops.detections import Detections
from mmfloat.threads import available_threads

PEERS = "benchmarks.peers"
REPEATS = 10  # of the frames, in the folder that `mmfloat detect` is timed on
MOSAIC_WH, MOSAICS, MOSAIC_FLOOR = (4000, 2250), 3, 0.02


def write_frames(images: list[LabelledImage], folder: Path) -> None:
    for name in ("once", "repeated"):
        (folder / name).mkdir()
    for number, image in enumerate(images):
        frame = folder / "once" / f"{number}.jpg"
        Image.open(image.path).resize((1920, 1080), Image.Resampling.LANCZOS).save(frame, quality=90)
        for repeat in range(REPEATS):
            os.link(frame, folder / "repeated" / f"{repeat}_{frame.name}")


def write_mosaics(images: list[LabelledImage], folder: Path) -> list[LabelledImage]:
    """Four by four frames, each near the size that the network knows, so that seams cross their objects."""
    mosaics, cell = [], np.floor_divide(MOSAIC_WH, 4)
    for number in range(MOSAICS):
        picture, boxes = Image.new("RGB", MOSAIC_WH), []
        for place, image in enumerate(images[number * 16 : number * 16 + 16]):
            corner = cell * (place % 4, place // 4)
            picture.paste(
                Image.open(image.path).resize(cell.tolist(), Image.Resampling.LANCZOS), tuple(corner.tolist())
            )
            boxes.append(image.boxes * np.tile(cell / (image.width, image.height), 2) + np.tile(corner, 2))
        picture.save(path := folder / f"mosaic{number}.jpg", quality=92)
        joined = np.concatenate(boxes)
        mosaics.append(
            LabelledImage(str(path), *MOSAIC_WH, joined, np.zeros(len(joined), int), np.zeros(len(joined), bool))
        )
    return mosaics


def python_calls(model: str, photos: list[str], tile: bool | None = None) -> float:
    detector = Detector(model, tile=tile)
    detector(photos[0])
    started = time.perf_counter()
    for photo in photos:
        detector(photo)
    return (time.perf_counter() - started) / len(photos)


def compare_speed(models: dict[str, Path], folder: Path) -> None:
    once, threads = folder / "once", available_threads()
    files = {name: in_process(PEERS, "prepare", name, folder) for name in ("yolov8n-p2", "yolov8n", "yolo26n-p2")}
    peers = {
        "YOLOv8n-P2, default": (files["yolov8n-p2"][0], once),
        f"YOLOv8n-P2, {threads} threads": (files["yolov8n-p2"][0], once, threads),
        "YOLOv8n, OpenVINO": (files["yolov8n"][1], once),
        "YOLO26n-P2, OpenVINO": (files["yolo26n-p2"][1], once),
    }
    seconds = {name: in_process(PEERS, "predict", *arguments) for name, arguments in peers.items()}
    rows = [[f"Ultralytics {name}", f"{value * 1e3:.1f}", *[""] * len(peers)] for name, value in seconds.items()]
    starts = {
        f"Ultralytics {name}": min(
            timed(*call_of(PEERS, "predict", peers[name][0], once / "0.jpg", None, False))[0] for _ in range(2)
        )
        for name in ("YOLOv8n-P2, default", "YOLO26n-P2, OpenVINO")
    }
    fastest_start = min(starts.values())
    for name, model in models.items():
        command = (*MMFLOAT, "detect", "--model", model, "--out", folder / "out", "--overwrite", "--json")
        starts[f"mmfloat detect, {name}"] = min(timed(*command, once / "0.jpg")[0] for _ in range(3))
        whole, text = timed(*command, folder / "repeated")
        summary = json.loads(text)
        ours = {
            f"mmfloat detect, {name}, {summary['backend']}": whole / summary["images"],
            f"Detector()(photo), {name}": in_process(
                "benchmarks.detect", "python_calls", model, sorted(once.iterdir())
            ),
        }
        rows += [
            [how, f"{value * 1e3:.1f}", *(f"{peer / value:.2f}x" for peer in seconds.values())]
            for how, value in ours.items()
        ]
    print_table(["1920x1080 JPEG files", "ms an image", *(f"Against {name}" for name in peers)], rows)
    starts["mmfloat --help"] = timed(*MMFLOAT, "--help")[0]
    print_table(
        ["One photo, new process", "s", "Of the faster peer's time"],
        ([name, f"{value:.2f}", f"{value / fastest_start:.2f}"] for name, value in starts.items()),
    )


def compare_tiling(model: Path, mosaics: list[LabelledImage]) -> None:
    """Speed at the model's own threshold, and accuracy at a low one."""
    paths, threshold, threads = (
        [mosaic.path for mosaic in mosaics],
        read_info(model).score_threshold,
        available_threads(),
    )

    def score(found: list[Detections]) -> str:
        return f"{evaluate(mosaics, ['litter'], found, max_detections=10_000).metrics['mAP']:.3f}"

    ours = in_process("benchmarks.detect", "python_calls", model, paths, True)
    rows = [
        [
            "mmfloat",
            f"{ours:.2f}",
            "",
            score(list(map(Detector(model, score_threshold=MOSAIC_FLOOR, tile=True), paths))),
        ]
    ]
    nms = {"postprocess_type": "NMS", "postprocess_match_metric": "IOU"}
    for name, count, merging in (("its defaults, 1 thread", 1, {}), (f"NMS, {threads} threads", threads, nms)):
        seconds = in_process(PEERS, "sliced", model, paths[:1], threshold, count, merging)[0]
        tables = map(np.array, in_process(PEERS, "sliced", model, paths, MOSAIC_FLOOR, threads, merging)[1])
        found = [Detections(table[:, :4], table[:, 4], np.zeros(len(table), int)) for table in tables]
        rows.append([f"SAHI, {name}", f"{seconds:.2f}", f"{seconds / ours:.1f}x", score(found)])
    print_table(["4000x2250, HSH, 1024 px tiles", "s a photo", "mmfloat's speed-up", "mAP50-95"], rows)


def compare_backends(models: dict[str, Path], data: str) -> None:
    ways = [("torch", "float32"), ("openvino", "float32"), ("onnxruntime", "float32"), ("openvino", "bfloat16")]
    ways += [("openvino", "int8"), ("onnxruntime", "int8")]

    def score(model: Path, backend: str, precision: str) -> str:
        if precision == "int8":  # as its check measured, since `eval` refuses one that failed
            return f"{record['mAP_int8'][backend]:.4f}" if (record := read_info(model).int8) else ""
        options = "--backend", backend, "--precision", precision
        return (
            f"{json.loads(timed(*MMFLOAT, 'eval', '--json', '--data', data, '--model', model, *options)[1])['mAP']:.4f}"
        )

    print_table(
        ["mAP50-95", *models], ([", ".join(way), *(score(model, *way) for model in models.values())] for way in ways)
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="Jakarta, or other 16:9 frames of one class")
    parser.add_argument("--hsh", required=True, type=Path, help="a trained YOLOv8-HSH model file")
    parser.add_argument("--model", type=Path, default=SHIPPED_MODEL, help="default: the shipped one")
    parser.add_argument("--parts", nargs="+", choices=("speed", "tiling", "backends"))
    args = parser.parse_args()
    models, images = {"mmfloat_n": args.model, "HSH": args.hsh}, read_data(args.data).split("val")
    parts = args.parts or ("speed", "tiling", "backends")
    with tempfile.TemporaryDirectory() as folder:
        if "speed" in parts:
            write_frames(images, Path(folder))
            compare_speed(models, Path(folder))
        if "tiling" in parts:
            compare_tiling(args.hsh, write_mosaics(images, Path(folder)))
    if "backends" in parts:
        compare_backends(models, args.data)


if __name__ == "__main__":
    main()
