"""YOLOv8n by the HSH paper's recipe in each trainer. Each prints an event for every batch."""

import itertools
import json
import time
from pathlib import Path
from typing import Any

EVENT = "EVENT "
BATCH, EPOCHS = 8, 300
_steps = itertools.count()


def report(most_steps: int) -> None:
    print(f"\n{EVENT}{time.time()}", flush=True)
    if next(_steps) == most_steps:
        raise SystemExit


def ultralytics(folder: str, size: int, steps: int, threads: int | None, channels_last: bool = False) -> None:
    """Tuned, if given `threads`: with a cache in memory and all the cores. It allows channels-last only on a GPU."""
    import torch
    from ultralytics import YOLO

    model = YOLO("yolov8n.yaml")
    if threads:
        model.add_callback("on_train_start", lambda _: torch.set_num_threads(threads))
    if channels_last:
        model.add_callback("on_train_start", lambda trainer: trainer.model.to(memory_format=torch.channels_last))
    model.add_callback("on_train_batch_end", lambda _: report(steps))
    # Its check of AMP and its plots would download files.
    options = {"plots": False, "pretrained": False, "amp": False, "val": False, "cache": "ram" if threads else False}
    model.train(
        data=f"{folder}/yolo/data.yaml", imgsz=size, batch=BATCH, epochs=EPOCHS, project=f"{folder}/runs", **options
    )


def _train_with_events(runner: Any, steps: int) -> None:
    from mmengine.hooks import Hook

    class Events(Hook):
        def after_train_iter(self, *arguments: Any, **named: Any) -> None:
            report(steps)

    runner.register_hook(Events())
    runner.train()


def mmfloat(folder: str, size: int, steps: int, precision: str) -> None:
    from mmfloat.engine.config.loading import load_config
    from mmfloat.engine.runner import FloatRunner

    settings: dict[str, Any] = {
        "data.root": f"{folder}/coco",
        "work_dir": f"{folder}/runs/{precision}",
        "img_scale": size,
    }
    settings |= {"optim_wrapper.mixed_precision": False} if precision == "float32" else {}
    _train_with_events(FloatRunner.from_cfg(load_config("ablations/hsh/a_yolov8n", settings)), steps)


def mmyolo(folder: str, size: int, steps: int) -> None:
    from mmengine import Config
    from mmengine.runner import Runner

    from mmfloat.upstream import prepare

    prepare()
    Path(path := f"{folder}/stock.py").write_text("_base_ = 'mmyolo::yolov8/yolov8_n_syncbn_fast_8xb16-500e_coco.py'\n")
    cfg = Config.fromfile(path)
    labels = json.loads(Path(folder, "coco/annotations/instances_train.json").read_bytes())
    classes = [category["name"] for category in labels["categories"]]
    for loader, split in ((cfg.train_dataloader, "train"), (cfg.val_dataloader, "val")):
        loader.update(num_workers=2, pin_memory=False)
        place = {"ann_file": f"annotations/instances_{split}.json", "data_prefix": {"img": f"images/{split}/"}}
        loader.dataset.update(data_root=f"{folder}/coco", metainfo={"classes": classes}, **place)
        loader.dataset.pipeline = [step for step in loader.dataset.pipeline if step["type"] != "mmdet.Albu"]
        for step in loader.dataset.pipeline:
            sizes = {"img_scale": (size, size), "scale": (size, size), "border": (-size // 2, -size // 2)}
            step.update({key: value for key, value in sizes.items() if key in step})
    cfg.train_dataloader.batch_size = BATCH
    cfg.model.bbox_head.head_module.num_classes = cfg.model.train_cfg.assigner.num_classes = len(classes)
    cfg.val_evaluator.ann_file = f"{folder}/coco/annotations/instances_val.json"
    cfg.train_cfg.update(max_epochs=EPOCHS, val_interval=1)
    cfg.work_dir = f"{folder}/runs/mmyolo"
    _train_with_events(Runner.from_cfg(cfg), steps)
