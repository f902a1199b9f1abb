"""Ultralytics and SAHI, as the detection benchmark calls them. Each function runs in a process of its own."""

import time
from pathlib import Path
from typing import Any


def prepare(network: str, folder: str) -> list[str]:
    """The PyTorch file and its OpenVINO export. The weights are untrained, which spares the peer all work in NMS."""
    from ultralytics import YOLO
    from ultralytics.nn.tasks import DetectionModel

    path, export = Path(folder, f"{network}.pt"), Path(folder, f"{network}_openvino_model")
    if not export.exists():
        model: Any = YOLO(f"{network}.yaml")
        model.model = DetectionModel(f"{network}.yaml", nc=1, verbose=False)
        model.model.args, model.model.task, model.ckpt = {}, "detect", {}
        model.save(path)
        YOLO(path).export(format="openvino", imgsz=(576, 1024))
    return [str(path), str(export)]


def _canvas(path: Path, shrinks: bool) -> Any:
    import cv2

    pixels = cv2.imread(str(path), cv2.IMREAD_REDUCED_COLOR_2 if shrinks else cv2.IMREAD_COLOR)
    return cv2.resize(pixels, (1024, 576))[None]  # type: ignore[arg-type]


def queued(export: str, source: str, int8: bool, shrinks: bool, threads: int) -> float:
    """Seconds an image at the best that a user could make of an export: in OpenVINO's queue, with bytes for input and
    decoding alongside, and at half size if `shrinks`. Boxes are not even read, which flatters it."""
    from mmfloat.inference.runtimes import import_runtime
    from mmfloat.threads import prefetched

    ov, files = import_runtime("openvino"), sorted(Path(source).iterdir())
    core, path = ov.Core(), next(Path(export).glob("yolo*.xml"))
    # Not in the export's folder, from which Ultralytics loads any model that it finds.
    if int8 and not (path := Path(f"{export}_int8.xml")).exists():
        nncf, model = import_runtime("nncf"), core.read_model(next(Path(export).glob("yolo*.xml")))
        samples = nncf.Dataset([_canvas(each, shrinks).transpose(0, 3, 1, 2).astype("f") / 255 for each in files[:4]])
        ov.save_model(nncf.quantize(model, samples, subset_size=4), path)
    steps = ov.preprocess.PrePostProcessor(core.read_model(path))
    steps.input().tensor().set_element_type(ov.Type.u8).set_layout(ov.Layout("NHWC"))
    steps.input().model().set_layout(ov.Layout("NCHW"))
    steps.input().preprocess().convert_element_type(ov.Type.f32).scale(255.0)
    settings = {"NUM_STREAMS": threads, "INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
    queue = ov.AsyncInferQueue(core.compile_model(steps.build(), "CPU", settings), 2 * threads)
    for chosen in (files[:4], files):
        started = time.perf_counter()
        for canvas in prefetched(lambda each: _canvas(each, shrinks), chosen, threads):
            queue.start_async([canvas])
        queue.wait_all()
    return (time.perf_counter() - started) / len(files)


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
