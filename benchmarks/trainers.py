"""YOLOv8n by the HSH paper's recipe in each trainer. Each prints an event for every batch and validation."""

import json
import time
from pathlib import Path
from typing import Any

EVENT = "EVENT "
SIZE, BATCH, EPOCHS = 1024, 8, 300


def report(mean_ap: float | None = None) -> None:
    print(f"\n{EVENT}{json.dumps({'time': time.time(), 'mAP': mean_ap})}", flush=True)


def ultralytics(folder: str, threads: int | None) -> None:
    """Tuned, if given `threads`: with a cache in memory and all the cores."""
    import torch
    from ultralytics import YOLO

    model = YOLO("yolov8n.yaml")
    if threads:
        model.add_callback("on_train_start", lambda _: torch.set_num_threads(threads))
    model.add_callback("on_train_batch_end", lambda _: report())
    model.add_callback("on_fit_epoch_end", lambda trainer: report(trainer.metrics["metrics/mAP50-95(B)"]))
    # Its check of AMP and its plots would download files.
    options = {
        "plots": False,
        "pretrained": False,
        "amp": torch.cuda.is_available(),
        "cache": "ram" if threads else False,
    }
    model.train(
        data=f"{folder}/yolo/data.yaml", imgsz=SIZE, batch=BATCH, epochs=EPOCHS, project=f"{folder}/runs", **options
    )


def _train_with_events(runner: Any, key: str) -> None:
    from mmengine.hooks import Hook

    class Events(Hook):
        def after_train_iter(self, *arguments: Any, **named: Any) -> None:
            report()

        def after_val_epoch(self, runner: Any, metrics: Any = None) -> None:
            report(metrics[key])

    runner.register_hook(Events())
    runner.train()


def mmfloat(folder: str) -> None:
    from mmfloat.engine.config.loading import load_config
    from mmfloat.engine.runner import FloatRunner

    settings = {"data.root": f"{folder}/coco", "work_dir": f"{folder}/runs/mmfloat"}
    _train_with_events(FloatRunner.from_cfg(load_config("ablations/hsh/a_yolov8n", settings)), "mAP")


def mmyolo(folder: str) -> None:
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
            sizes = {"img_scale": (SIZE, SIZE), "scale": (SIZE, SIZE), "border": (-SIZE // 2, -SIZE // 2)}
            step.update({key: value for key, value in sizes.items() if key in step})
    cfg.train_dataloader.batch_size = BATCH
    cfg.model.bbox_head.head_module.num_classes = cfg.model.train_cfg.assigner.num_classes = len(classes)
    cfg.val_evaluator.ann_file = f"{folder}/coco/annotations/instances_val.json"
    cfg.train_cfg.update(max_epochs=EPOCHS, val_interval=1)
    cfg.work_dir = f"{folder}/runs/mmyolo"
    _train_with_events(Runner.from_cfg(cfg), "coco/bbox_mAP")
