"""Detection beside Ultralytics and SAHI, on the same files in one run. Needs requirements/benchmarks.txt."""

import argparse
import json
import os
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.harness import MMFLOAT, call_of, in_process, name_the_cpu, print_table, timed
from mmfloat import Detector
from mmfloat.datasets.formats.reading import read_data
from mmfloat.datasets.labels import LabelledImage
from mmfloat.evaluation.scoring import evaluate
from mmfloat.inference.model_info import SHIPPED_MODEL, read_info
from mmfloat.ops.detections import Detections
from mmfloat.threads import available_threads

PEERS = "benchmarks.peers"
PEER_NETWORKS, PARTS = ("yolov8n", "yolo11n", "yolo26n", "yolo26n-p2"), ("speed", "start", "tiling", "backends")
REPEATS = 10  # of the frames, in the folder that `mmfloat detect` is timed on
MOSAIC_WH, MOSAICS, MOSAIC_FLOOR = (4000, 2250), 3, 0.02


def write_frames(images: list[LabelledImage], folder: Path, size_wh: tuple[int, int]) -> Path:
    for name in ("once", "repeated") if not (folder := folder / str(size_wh[1])).exists() else ():
        (folder / name).mkdir(parents=True)
    for number, image in enumerate(images):
        if not (frame := folder / "once" / f"{number}.jpg").exists():
            Image.open(image.path).resize(size_wh, Image.Resampling.LANCZOS).save(frame, quality=90)
            for repeat in range(REPEATS):
                os.link(frame, folder / "repeated" / f"{repeat}_{frame.name}")
    return folder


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


def our_speeds(name: str, model: Path, out: Path, frames: Path, options: Sequence[str]) -> dict[str, float]:
    """Seconds an image of the whole command, and of each further one, which is what the peers' warm loops time."""
    command = (*MMFLOAT, "detect", "--model", model, "--out", out, "--overwrite", "--json", *options)
    (few_seconds, few), (seconds, many) = (timed(*command, frames / part) for part in ("once", "repeated"))
    few_images, summary = json.loads(few)["images"], json.loads(many)
    label = f"mmfloat detect, {name}, {summary['backend']}"
    further = (seconds - few_seconds) / (summary["images"] - few_images)
    return {f"{label}, whole": seconds / summary["images"], f"{label}, warm": further}


def compare_speed(models: dict[str, Path], folder: Path, frames: Path, options: Sequence[str], rounds: int) -> None:
    """The contenders take turns, since a machine's speed drifts. The peers' slow defaults run only once."""
    once, threads, is_large = frames / "once", available_threads(), int(frames.name) >= 2 * 576
    peers: dict[str, tuple] = {}
    seconds = defaultdict(list)
    for name in PEER_NETWORKS:
        weights, export = in_process(PEERS, "prepare", name, folder)
        peers[f"{name}, OpenVINO, queued, int8"] = "queued", export, once, True, is_large, threads
        if name in ("yolov8n", "yolo26n") and not is_large:
            seconds[f"{name}, its defaults"].append(in_process(PEERS, "predict", weights, once))
            peers[f"{name}, its OpenVINO export"] = "predict", export, once
            peers[f"{name}, OpenVINO, queued"] = "queued", export, once, False, is_large, threads
    for model in models.values():  # which leaves each converted and compiled in the cache
        timed(*MMFLOAT, "detect", once, "--model", model, "--out", folder / "out", "--overwrite", *options)
    for _ in range(rounds):
        for name, arguments in peers.items():
            seconds[name].append(in_process(PEERS, *arguments))
        for name, model in models.items():
            for label, value in our_speeds(name, model, folder / "out", frames, options).items():
                seconds[label].append(value)
    fastest = min(np.median(seconds[name]) for name in peers)
    rows = (
        [name, f"{np.median(each) * 1e3:.1f}", f"{np.ptp(each) * 1e3:.1f}", f"{fastest / np.median(each):.2f}x"]
        for name, each in seconds.items()
    )
    print_table([f"JPEG files, {frames.name} px high", "ms an image", "Spread", "Against the fastest peer"], rows)


def compare_starts(models: dict[str, Path], folder: Path, frames: Path) -> None:
    photos, (weights, export) = sorted((frames / "once").iterdir()), in_process(PEERS, "prepare", "yolo26n", folder)
    commands: dict[str, tuple] = {
        f"Ultralytics, {Path(x).name}": call_of(PEERS, "predict", x, photos[0], None, False) for x in (weights, export)
    }
    for name, model in models.items():
        commands[f"mmfloat detect, {name}"] = (
            *MMFLOAT,
            "detect",
            photos[0],
            "--model",
            model,
            "--out",
            folder / "out",
            "--overwrite",
        )
    commands["mmfloat --help"] = *MMFLOAT, "--help"
    rows = [[name, f"{min(timed(*command)[0] for _ in range(3)):.2f}"] for name, command in commands.items()]
    for name, model in models.items():
        rows.append(
            [
                f"Detector()(photo), {name}, warm",
                f"{in_process('benchmarks.detect', 'python_calls', model, photos):.4f}",
            ]
        )
    print_table(["One photo", "s"], rows)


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
    parser.add_argument("--hsh", type=Path, help="a trained YOLOv8-HSH model file, which 'tiling' needs")
    parser.add_argument("--model", type=Path, default=SHIPPED_MODEL, help="default: the shipped one")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--rounds", type=int, default=3, help="of which 'speed' gives the median")
    parser.add_argument("--avx2", action="store_true", help="cap the instructions, as on most laptops")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs", "benchmark"), help="for the peers' files")
    args = parser.parse_args()
    name_the_cpu(args.avx2)
    models, images = (
        {"mmfloat_n": args.model, "fast": Path("fast")} | ({"HSH": args.hsh} if args.hsh else {}),
        read_data(args.data).split("val"),
    )
    folder, options = args.work_dir, ["--backend", "openvino"] if args.avx2 else []
    folder.mkdir(parents=True, exist_ok=True)
    if "speed" in args.parts:
        compare_speed(models, folder, write_frames(images, folder, (1920, 1080)), options, args.rounds)
        compare_speed(
            {name: models[name] for name in ("mmfloat_n", "fast")},
            folder,
            write_frames(images, folder, (3840, 2160)),
            options,
            args.rounds,
        )
    if "start" in args.parts:
        compare_starts(models, folder, write_frames(images, folder, (1920, 1080)))
    if "tiling" in args.parts and args.hsh:
        compare_tiling(args.hsh, write_mosaics(images, folder))
    if "backends" in args.parts:
        compare_backends({name: path for name, path in models.items() if name != "fast"}, args.data)


if __name__ == "__main__":
    main()
