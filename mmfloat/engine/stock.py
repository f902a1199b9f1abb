"""Stock configs of MMYOLO and MMDetection on mmengine's own runner, with the options of mmfloat's commands."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.device import get_device
from mmengine.dist import barrier, is_main_process
from mmengine.registry import RUNNERS, init_default_scope
from mmengine.runner import Runner

from mmfloat.datasets.audit.training_splits import with_training_splits
from mmfloat.datasets.formats.coco_index import write_coco_index
from mmfloat.datasets.formats.reading import read_data
from mmfloat.engine.config.dotted import assign, lookup
from mmfloat.engine.mmdet_api import load_local_checkpoint
from mmfloat.engine.run_data import READING_KEYS, SPLITTING_KEYS
from mmfloat.errors import UserError, building
from mmfloat.inference.stock_checkpoints import class_names, long_side_of
from mmfloat.inference.torch_files import weights_in
from mmfloat.media.drawing import dataset_meta
from mmfloat.models.build import components, refuse_unfit, with_classes
from mmfloat.ops.placement import SIZE_STEP, round_up
from mmfloat.upstream.ranks import adapt_to_cpu_ranks, use_device

# Settings of mmfloat's runner that the stock one has nothing like, and the options that set them.
_OWN_ONLY = {"train_cfg.minutes": "--minutes", "train_cfg.compile": "--compile", "tile_scale": "--tile-scale"}
_SIZE_KEYS = ("img_scale", "scale", "border", "size", "crop_size", "img_size", "width", "height", "random_size_range")
_LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")


def _innermost_dataset(loader: dict) -> dict:
    dataset = loader["dataset"]
    while "dataset" in dataset:
        dataset = dataset["dataset"]
    return dataset


def _use_data(cfg: Config, options: Mapping[str, Any], split: str | None) -> None:
    """Any format, by way of COCO files in the work folder. `split` is the one to test."""
    if "root" not in options:
        raise UserError("With a stock config, the options for reading data need --data.")
    data = read_data(**{key: options[key] for key in READING_KEYS if key in options})
    if not split and ("train" in data.splits or "val" not in data.splits):
        data = with_training_splits(data, **{key: options[key] for key in SPLITTING_KEYS if key in options})[0]
    scored = split or "val"
    cfg.model, folder = with_classes(cfg.model, len(data.classes)), Path(cfg.work_dir, "labels").resolve()
    for loader, name in zip(_LOADERS, ("train" if "train" in data.splits else scored, scored, scored), strict=True):
        if not cfg.get(loader):
            continue
        labels, dataset = folder / f"{name}.json", _innermost_dataset(cfg[loader])
        if "Coco" not in str(dataset["type"]):
            raise UserError(f"--data needs a config with a COCO data set, but '{loader}' has a {dataset['type']}.")
        if is_main_process():
            folder.mkdir(parents=True, exist_ok=True)
            write_coco_index(labels, data.split(name), data.classes)
        dataset.update(data_root="", ann_file=str(labels), data_prefix={"img": ""}, metainfo=dataset_meta(data.classes))
        for metric in components(cfg.get(loader.replace("dataloader", "evaluator"))):
            if "ann_file" in metric:
                metric["ann_file"] = str(labels)
    barrier()


def _resize(cfg: Config, long_side: int) -> None:
    before = long_side_of(cfg.get("test_dataloader"))
    if long_side % SIZE_STEP or not before:
        raise UserError(f"--img-size needs a multiple of {SIZE_STEP}, and a test pipeline that resizes to one size.")

    def scaled(side: int) -> int:
        # A negative one is a border of half a mosaic's side.
        return -scaled(-2 * side) // 2 if side < 0 else round_up(side * long_side / before)

    steps = components([cfg.get(key) for key in (*_LOADERS, "custom_hooks")] + [cfg.model.get("data_preprocessor")])
    # A step can be one object in several pipelines.
    for step in {id(step): step for step in steps}.values():
        for key in step.keys() & set(_SIZE_KEYS):
            if step[key]:
                step[key] = scaled(step[key]) if isinstance(step[key], int) else tuple(map(scaled, step[key]))


def _set_epochs(cfg: Config, epochs: int) -> None:
    """With what MMYOLO's configs work out from their length: the rate's schedule, and the end of mosaics."""
    if cfg.get("param_scheduler") or not lookup(cfg, "train_cfg.max_epochs"):
        raise UserError(
            "This config's schedule is written for its own length, so --epochs would cut it off. Change both in the "
            "config, or only the length with '--cfg-options train_cfg.max_epochs=N'."
        )
    before, cfg.train_cfg.max_epochs = cfg.train_cfg.max_epochs, epochs
    for hook in components([cfg.get("default_hooks"), cfg.get("custom_hooks")]):
        for key in hook.keys() & {"max_epochs", "total_epochs"}:
            hook[key] = epochs
        if "switch_epoch" in hook:
            hook["switch_epoch"] = epochs - min(before - hook["switch_epoch"], epochs // 2)


def stock_settings(cfg: Config, options: Mapping[str, Any], flags: Mapping[str, Any]) -> Config:
    """`options` are --cfg-options, which apply as in MMYOLO. `flags` are by the names of mmfloat's settings."""
    flags = dict(flags)
    if refused := [flag for name, flag in _OWN_ONLY.items() if flags.pop(name, None)]:
        raise UserError(f"{cfg.filename} is a stock config, which has nothing like {refused[0]}.")
    cfg.merge_from_dict(dict(options))
    cfg.work_dir = flags.pop("work_dir", cfg.get("work_dir") or str(Path("work_dirs", Path(cfg.filename).stem)))
    cfg.launcher = flags.pop("launcher", cfg.get("launcher", "none"))
    use_device(flags.pop("device", "auto"), cfg.launcher)
    adapt_to_cpu_ranks(cfg)

    split = flags.pop("val_dataloader.dataset.split", None)
    data = {name.removeprefix("data."): flags.pop(name) for name in list(flags) if name.startswith("data.")}
    if data or split:
        _use_data(cfg, data, split)
    if "img_scale" in flags:
        _resize(cfg, flags.pop("img_scale"))
    if "train_cfg.max_epochs" in flags:
        _set_epochs(cfg, flags.pop("train_cfg.max_epochs"))
    if (amp := flags.pop("optim_wrapper.mixed_precision", None)) is not None:
        if amp and get_device() != "cuda":
            raise UserError("With a stock config, --amp needs a GPU.")
        cfg.optim_wrapper.type = "AmpOptimWrapper" if amp else "OptimWrapper"
    if "train_dataloader.batch_size" in flags and lookup(cfg, "optim_wrapper.optimizer.batch_size_per_gpu"):
        cfg.optim_wrapper.optimizer.batch_size_per_gpu = flags["train_dataloader.batch_size"]
    if isinstance(flags.get("resume"), str):
        flags |= {"load_from": flags["resume"], "resume": True}
    elif flags.get("resume") and Path(cfg.work_dir, "last_checkpoint").exists():
        flags["load_from"] = None  # mmengine would resume from that file instead
    for name, value in flags.items():
        assign(cfg, name, value, may_create=True)
    return cfg


def build_stock_runner(cfg: Config) -> Runner:
    with building(f"The runner of {cfg.filename}"):
        init_default_scope(cfg.get("default_scope", "mmyolo"))
        return RUNNERS.build(cfg) if "runner_type" in cfg else Runner.from_cfg(cfg)


def train_stock(cfg: Config, overwrite: bool) -> None:
    folder = Path(cfg.work_dir)
    if (folder / "last_checkpoint").exists() and not (overwrite or cfg.get("resume")):
        raise UserError(
            f"{folder} already holds a run's checkpoints. Choose another --work-dir, continue that run with --resume, "
            "or replace them with --overwrite."
        )
    if (folder / Path(cfg.filename).name).resolve() == Path(cfg.filename).resolve() and "_base_" in cfg.text:
        raise UserError(f"mmengine would write its full config over {cfg.filename}. Choose another --work-dir.")
    cfg.default_hooks = {"first_batches": {"type": "mmyolo.FirstBatchesHook"}, **(cfg.get("default_hooks") or {})}
    runner = build_stock_runner(cfg)
    with building(f"The data of {cfg.filename}"):
        runner.train_loop  # noqa: B018  (which builds it)
    runner.train()


def test_stock(cfg: Config, checkpoint: Path, more_metrics: list) -> tuple[Runner, dict[str, Any]]:
    cfg.load_from, cfg.resume = str(checkpoint), False
    runner, loaded = build_stock_runner(cfg), load_local_checkpoint(str(checkpoint), "cpu")
    refuse_unfit(getattr(runner.model, "module", runner.model), weights_in(loaded), checkpoint)
    with building(f"The data of {cfg.filename}"):
        classes = list(runner.test_dataloader.dataset.metainfo["classes"])
    if class_names(loaded) not in ([], classes):
        raise UserError(
            f"{checkpoint} has the classes {class_names(loaded)}, but the data has {classes}, in this order."
        )
    runner.test_evaluator.metrics += more_metrics
    return runner, runner.test()
