"""mmengine's Runner, bound to a data set and fitted with mmfloat's batches, optimiser and checkpoints."""

import copy
import json
import logging
import os
import time
import uuid
from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from mmengine import Config
from mmengine.dist import all_gather_object, barrier, is_main_process
from mmengine.runner import Runner
from mmyolo.registry import DATA_SAMPLERS, DATASETS, OPTIM_WRAPPERS, RUNNERS

from mmfloat import __version__, upstream
from mmfloat.datasets.augment import TrainBatches
from mmfloat.datasets.cache import FrameCache, default_budget
from mmfloat.datasets.copies import data_digest
from mmfloat.datasets.dataset import FrameBatches
from mmfloat.datasets.describe import describe_data
from mmfloat.datasets.labels import LabelledData
from mmfloat.engine import hardware, loop, optimiser, work_dir  # noqa: F401
from mmfloat.engine.checkpoint import differences, read_checkpoint, read_weights, write_checkpoint
from mmfloat.engine.fine_tuning import StartWeights
from mmfloat.engine.hooks import false_alarms, int8, progress, results, schedules, weight_average  # noqa: F401
from mmfloat.engine.run_data import data_for_scoring, data_for_training
from mmfloat.engine.time_budget import epochs_within
from mmfloat.errors import UserError, building
from mmfloat.evaluation.scoring import Evaluation
from mmfloat.files import sole_writer, write_json
from mmfloat.inference.model_file import load_weights
from mmfloat.inference.model_info import ModelInfo
from mmfloat.models.build import build_detector, with_classes
from mmfloat.ops.views import TILE_ABOVE, WHOLE, Tiling

# mmengine's own defaults, which wait for the device in every step or pickle objects into checkpoints.
_STOCK_HOOKS = ("runtime_info", "timer", "sampler_seed", "logger", "param_scheduler", "checkpoint")
# What must be the same for a resumed run to be the same run.
_DEFINING = ("model", "img_scale", "train_dataloader", "val_dataloader", "val_evaluator", "optim_wrapper", "randomness")


def _plain(value: Any) -> Any:
    return json.loads(json.dumps(value, default=str))


@RUNNERS.register_module()
class FloatRunner(Runner):
    _has_loaded: bool

    def __init__(self, cfg: Config, data: LabelledData, training: bool) -> None:
        self.data = data
        self.history: list[dict[str, Any]] = []
        self._resume_from: Path | None = None
        self._checkpoint: dict[str, Any] | None = None
        self._start_weights: StartWeights | None = None
        self._started = time.monotonic()
        self.held_out: dict[str, list[str]] = {}
        upstream.join_process_group(cfg.get("launcher", "none"))
        hardware.reuse_freed_memory()
        cfg.model = with_classes(cfg.model, len(data.classes))
        hooks = cfg.default_hooks if training else {"logger": cfg.default_hooks.get("logger")}
        training_parts = ("train_dataloader", "train_cfg", "optim_wrapper", "custom_hooks") if training else ()
        super().__init__(
            cfg.model,
            cfg.work_dir,
            **{key: copy.deepcopy(cfg.get(key)) for key in (*training_parts, "val_dataloader", "val_evaluator")},
            val_cfg={},
            default_hooks=dict.fromkeys(_STOCK_HOOKS) | {name: hook for name, hook in hooks.items() if hook},
            launcher=cfg.get("launcher", "none"),
            log_level=cfg.get("log_level", "INFO"),
            visualizer=cfg.get("visualizer"),
            default_scope="mmyolo",
            randomness=dict(cfg.randomness),
            # mmengine keeps one logger per name, and would give two runs of the same second the same one.
            experiment_name=uuid.uuid4().hex[:8],
            cfg=cfg,
        )
        self._console.setLevel(self._console_level)

    @classmethod
    def from_cfg(
        cls, cfg: Config, overwrite: bool = False, new_length: bool = False, started: float | None = None
    ) -> Self:
        """A runner to `train()`. `cfg.resume` is a flag or a checkpoint; `new_length` lets it change the epochs.

        A timed run counts from `started`, by `time.monotonic`, or else from now.
        """
        started, cfg = started or time.monotonic(), copy.deepcopy(cfg)
        if minutes := cfg.train_cfg.get("minutes"):
            cfg.train_cfg.max_epochs = epochs_within(minutes, cfg.train_cfg.max_epochs)
        resume_from = work_dir.checkpoint_to_resume(Path(cfg.work_dir), cfg.get("resume", False), overwrite)
        checkpoint = read_checkpoint(resume_from) if resume_from else None
        data, held_out = data_for_training(cfg)
        if resume_from and checkpoint:
            data = data.with_classes_of(checkpoint["model"]["classes"], resume_from)
        start_weights = StartWeights.read(cfg.load_from) if cfg.get("load_from") and not checkpoint else None
        if start_weights and start_weights.path.resolve() in [
            Path(cfg.work_dir, n).resolve() for n in work_dir.RESULTS
        ]:
            raise UserError(
                f"This run would replace {start_weights.path}, which it starts from. Choose another --work-dir."
            )
        runner = cls(cfg, data, training=True)
        runner._resume_from, runner._checkpoint, runner._start_weights = resume_from, checkpoint, start_weights
        runner.held_out, runner._started = held_out, started
        if checkpoint:
            runner._refuse_other_run(checkpoint, new_length)
            runner._started -= checkpoint["meta"].get("seconds", 0)
        return runner

    @classmethod
    def for_scoring(cls, cfg: Config, model_file: Path, overridden: Collection[str] = ()) -> Self:
        """A runner to `val()` trained weights, at the scales they were trained for unless those are `overridden`."""
        cfg = copy.deepcopy(cfg)
        weights, info = read_weights(model_file)
        cfg.img_scale = cfg.img_scale if "img_scale" in overridden else info.img_scale
        if "tile_scale" not in overridden:
            cfg.tile_scale = cfg.get("tile_scale") and info.tile_scale
        runner = cls(cfg, data_for_scoring(cfg, info, model_file), training=False)
        load_weights(runner.detector, weights, model_file)
        runner.val_evaluator.metrics[0].fallback_threshold = info.score_threshold
        return runner

    @property
    def detector(self) -> Any:
        return self.model.module if self.distributed else self.model

    @property
    def elapsed(self) -> float:
        """Seconds, with those before a resume."""
        return time.monotonic() - self._started

    @property
    def tiling(self) -> Tiling:
        return Tiling(scale=self.cfg.tile_scale) if self.cfg.get("tile_scale") else WHOLE

    @property
    def images_per_step(self) -> int:
        return self.train_dataloader.batch_size * self.world_size

    @property
    def latest_evaluation(self) -> Evaluation:
        return self.val_evaluator.metrics[0].latest

    def model_info(self, score_threshold: float | None) -> ModelInfo:
        classes, img_scale = list(self.data.classes), self.cfg.img_scale
        tile_scale = self.cfg.get("tile_scale") or (None if self._large_images else 1.0)
        return ModelInfo(_plain(self.cfg.model), classes, img_scale, score_threshold, self.held_out, tile_scale)

    @cached_property
    def _large_images(self) -> int:
        return sum(Tiling().applies_to((image.width, image.height), self.cfg.img_scale) for image in self.data.images)

    def train(self) -> Any:
        with sole_writer(Path(self.work_dir)) if is_main_process() else nullcontext():
            return super().train()

    def build_logger(self, *args: Any, **kwargs: Any) -> Any:
        """Until the runner is built, mmengine's account of its parts goes to the log file alone."""
        logger = super().build_logger(*args, **kwargs)
        self._console = logger.handlers[0]
        self._console_level = self._console.level
        self._console.setFormatter(logging.Formatter("%(message)s"))
        self._console.setLevel(logging.ERROR)
        return logger

    def _log_env(self, env_cfg: dict) -> None:
        # mmengine's report runs compilers to ask their versions.
        self.logger.info(f"mmfloat {__version__}, torch {torch.__version__}, seed {self.seed}")

    def dump_config(self) -> None:
        """The log folder has a copy. mmengine's second one would overwrite a config kept in the work folder."""

    def build_model(self, model: dict) -> Any:
        return build_detector(model)

    def wrap_model(self, model_wrapper_cfg: dict | None, model: Any) -> Any:
        model = model.to(hardware.training_device())
        return (
            upstream.wrap_for_ranks(model, self.cfg.get("find_unused_parameters", False)) if self.distributed else model
        )

    def build_dataloader(self, dataloader: dict, seed: int | None = None, diff_rank_seed: bool = False) -> Any:
        settings = dict(dataloader, rank=self.rank, world_size=self.world_size)
        img_scale = self.cfg.img_scale
        dataset = DATASETS.build(
            {**settings.pop("dataset"), "data": self.data, "img_scale": img_scale, "tiling": self.tiling}
        )
        if "sampler" not in settings:
            return FrameBatches(dataset, **settings)
        budget = default_budget(int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
        frames = FrameCache(dataset.images, img_scale, budget, self.tiling)
        settings.pop("cache_on_device", None)
        derived = {"frames": frames, "img_scale": img_scale, "seed": seed, "max_epochs": self.cfg.train_cfg.max_epochs}
        with building("The sampler"):
            sampler = DATA_SAMPLERS.build({**settings.pop("sampler"), **derived})
            sampler.plan(0, 0)
        return TrainBatches(dataset, sampler, device=hardware.training_device(), **settings)

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        if not isinstance(optim_wrapper, dict):
            return optim_wrapper
        run = {
            "batches_per_epoch": len(self.train_dataloader),
            "epochs": self.max_epochs,
            "samples": self.train_dataloader.sampler.samples_per_epoch,
            "num_classes": len(self.data.classes),
        }
        derived = {"model": self.detector, "batch_size": self.images_per_step, "run": run}
        with building("The optimiser"):
            return OPTIM_WRAPPERS.build({**optim_wrapper, **derived})

    def build_evaluator(self, evaluator: dict) -> Any:
        return super().build_evaluator({**evaluator, "max_detections": self.cfg.model.test_cfg.max_per_img})

    def register_hook(self, hook: Any, priority: Any = None) -> None:
        with building("A hook"):
            super().register_hook(hook, priority)

    def _init_model_weights(self) -> None:
        super()._init_model_weights()
        self.detector.fit_to_run(self.train_dataloader.sampler.canvas_size, self.max_iters)

    def load_or_resume(self) -> None:
        if self._has_loaded:
            return
        self._has_loaded = True
        if self._start_weights:
            self.logger.info(self._start_weights.load_into(self.detector, self.cfg.model, self.data.classes))
        if self._train_loop is None:
            return
        if self._resume_from and (checkpoint := self._checkpoint):
            load_weights(self.detector, checkpoint["state_dict"], self._resume_from)
            self.optim_wrapper.load_state_dict(checkpoint["optimizer"])
            self.train_loop.start_at(*(checkpoint["meta"][key] for key in ("epoch", "iter", "stopped")))
            self.history = checkpoint["history"]
            self.call_hook("after_load_checkpoint", checkpoint=checkpoint)
            self._checkpoint = None
            state = "had already finished" if self.train_loop.finished else "continues"
            self.logger.info(f"The run in {self._resume_from} {state} after epoch {self.epoch}.")
        if len(epochs := set(all_gather_object(self.epoch))) > 1:
            raise UserError(f"The processes would start at the epochs {epochs}. All must see the same work folder.")
        self._start_run()

    def _start_run(self) -> None:
        batches, wrapper = self.train_dataloader, self.optim_wrapper
        minutes = self.cfg.train_cfg.get("minutes")
        length = f"{minutes:g} minutes of" if minutes else f"{self.max_epochs} epochs of {len(batches)}"
        self.logger.info(
            f"{describe_data(self.data)}\n"
            f"Run: {length} batches of {self.images_per_step} at "
            f"{batches.sampler.canvas_size} px, {type(wrapper.optimizer).__name__} every {wrapper.accumulation}, "
            f"{'bfloat16' if wrapper.mixed_precision else 'float32'} on {self.world_size} x {wrapper.device.type}"
        )
        if self._large_images and self.cfg.get("tile_scale"):
            self.logger.info(
                f"{self._large_images} images are over {TILE_ABOVE} times the input of {self.cfg.img_scale} px. "
                f"They are learnt at scale {self.cfg.tile_scale:g} and scored in tiles; see --tile-scale, --no-tile."
            )
        if not self.train_loop.finished:
            place = batches.sampler.frames.fill(batches.num_workers, barrier)
            if self.cfg.train_dataloader.get("cache_on_device") and batches.sampler.frames.move_to(batches.device):
                place = f"on {batches.device}"
            self.logger.info(f"The training frames are {place}.")
            # A damaged validation image should not wait until the first validation to stop the run.
            FrameCache(self.val_dataloader.dataset.images, self.cfg.img_scale, budget=0).check(batches.num_workers)
        if is_main_process():
            work_dir.prepare(Path(self.work_dir), self._resume_from)
            if self.held_out:
                record = Path(self.work_dir, work_dir.SPLIT)
                write_json(record, {"train": list(map(self.data.name_of, batches.dataset.images)), **self.held_out})
                self.logger.info(f"The data has no 'val' split, so one was made. It is recorded in {record}.")

    @cached_property
    def _data_key(self) -> str:
        return data_digest(self.data)

    def _defining_settings(self) -> dict[str, Any]:
        settings = _plain({key: self.cfg[key] for key in _DEFINING})
        for loader in ("train_dataloader", "val_dataloader"):
            for without_effect_on_results in ("num_workers", "cache_on_device"):
                settings[loader].pop(without_effect_on_results, None)
        settings["optim_wrapper"].pop("mixed_precision", None)
        hooks = {
            name: self.cfg.default_hooks.get(name) for name in ("param_scheduler", "drop_path", "ema", "false_alarms")
        }
        length = {"minutes": self.cfg.train_cfg.get("minutes"), "epochs": self.cfg.train_cfg.max_epochs}
        return settings | _plain(
            {"default_hooks": hooks, "data": self._data_key, "tile_scale": self.cfg.get("tile_scale"), **length}
        )

    def _refuse_other_run(self, checkpoint: dict[str, Any], new_length: bool) -> None:
        for name, before, now in differences(checkpoint["settings"], self._defining_settings()):
            if name == "data":
                raise UserError(
                    f"{self._resume_from} was trained on other images, labels or splits than {self.data.root} has now. "
                    "Resume on the same data, or start a new run from its weights with --weights MODEL."
                )
            if not (name == "epochs" and new_length and now > checkpoint["meta"]["epoch"]):
                raise UserError(
                    f"{self._resume_from} was trained with {name} = {before}, but this run has {now}. "
                    "Repeat the options that the run was started with; only --epochs may be raised."
                )

    def save_progress(self) -> None:
        if not is_main_process():
            return
        checkpoint = {
            "meta": {
                "epoch": self.epoch,
                "iter": self.iter,
                "stopped": self.train_loop.stop_training,
                "seconds": self.elapsed,
            },
            "model": asdict(self.model_info(None)),
            "settings": self._defining_settings(),
            "state_dict": dict(self.detector.state_dict()),
            "optimizer": self.optim_wrapper.state_dict(),
            "history": self.history,
        }
        self.call_hook("before_save_checkpoint", checkpoint=checkpoint)
        write_checkpoint(Path(self.work_dir, work_dir.CHECKPOINT), checkpoint)
        Path(self.work_dir, work_dir.FIRST_EPOCH).unlink(missing_ok=True)
