"""Ultralytics and SAHI, as the detection benchmark calls them. Each function runs in a process of its own."""

import time
from pathlib import Path
from typing import Any


def prepare(network: str, folder: str) -> list[str]:
    """The PyTorch file and its OpenVINO export. The weights are untrained, which spares the peer all work in NMS."""
    from ultralytics import YOLO
    from ultralytics.nn.tasks import DetectionModel

    model: Any = YOLO(f"{network}.yaml")
    path = Path(folder, f"{network}.pt")
    model.model = DetectionModel(f"{network}.yaml", nc=1, verbose=False)
    model.model.args, model.model.task, model.ckpt = {}, "detect", {}
    model.save(path)
    return [str(path), YOLO(path).export(format="openvino", imgsz=(576, 1024))]


def predict(model: str, source: str, threads: int | None = None, warm_up: bool = True) -> float:
    """Seconds an image."""
    import torch
    from ultralytics import YOLO

    detector, size = YOLO(model, task="detect"), 1024 if model.endswith(".pt") else (576, 1024)
    if warm_up:
        detector.predict(min(Path(source).iterdir()), imgsz=size, verbose=False)
    if threads:  # after the first call, which sets its own
        torch.set_num_threads(threads)
    started = time.perf_counter()
    count = sum(1 for _ in detector.predict(source, imgsz=size, stream=True, verbose=False))
    return (time.perf_counter() - started) / count


def sliced(model: str, photos: list[str], threshold: float, threads: int, merging: dict) -> tuple[float, list]:
    """SAHI around an mmfloat network on PyTorch: seconds a photo, and each photo's rows of box and score."""
    import torch
    from sahi.models.base import DetectionModel
    from sahi.predict import get_sliced_prediction
    from sahi.prediction import ObjectPrediction
    from sahi.utils.compatibility import fix_full_shape_list, fix_shift_amount_list

    from mmfloat import Detector

    class Network(DetectionModel):
        def load_model(self) -> None:
            self.model = Detector(model, backend="torch", tile=False, score_threshold=threshold, max_detections=300)

        def perform_inference(self, image: Any) -> None:
            self._original_predictions = self.model(image)

        def _create_object_prediction_list_from_original_predictions(
            self, shift_amount_list: Any = None, full_shape_list: Any = None
        ) -> None:
            found = self._original_predictions
            shifts: Any = fix_shift_amount_list(shift_amount_list)
            shapes: Any = fix_full_shape_list(full_shape_list)
            place = {"shift_amount": shifts[0], "full_shape": shapes[0], "category_name": "litter"}
            rows = zip(found.boxes.tolist(), found.scores.tolist(), strict=True)
            self._object_prediction_list_per_image = [
                [ObjectPrediction(box, 0, score=score, **place) for box, score in rows]
            ]

    network = Network(confidence_threshold=threshold, device="cpu")
    torch.set_num_threads(threads)
    network.model(photos[0])
    started = time.perf_counter()
    results = [
        get_sliced_prediction(photo, network, slice_height=1024, slice_width=1024, verbose=0, **merging)
        for photo in photos
    ]
    seconds = (time.perf_counter() - started) / len(photos)
    return seconds, [
        [[*map(float, each.bbox.to_xyxy()), each.score.value] for each in result.object_prediction_list]
        for result in results
    ]


def count_objects(model: str, video: str, line: list[list[int]], most_frames: int) -> float:
    """ObjectCounter's seconds a frame, with decoding."""
    import cv2
    from ultralytics import solutions

    size = 1024 if model.endswith(".pt") else (576, 1024)
    counter = solutions.ObjectCounter(model=model, region=line, imgsz=size, show=False, verbose=False)
    capture = cv2.VideoCapture(video)
    counter(capture.read()[1])
    started = time.perf_counter()
    for _ in range(most_frames):
        counter(capture.read()[1])
    return (time.perf_counter() - started) / most_frames
