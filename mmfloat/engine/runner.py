"""mmengine's Runner, bound to a data set and fitted with mmfloat's loops."""

import copy
import logging
import uuid
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch
from mmengine import Config
from mmengine.dist import all_gather_object, barrier, broadcast, is_main_process, master_only
from mmengine.runner import Runner
from mmyolo.registry import LOOPS, RUNNERS

from mmfloat import __version__
from mmfloat.datasets.audit.describe import describe_data
from mmfloat.datasets.audit.digests import data_digest
from mmfloat.datasets.dataset import FrameBatches
from mmfloat.datasets.sampling.batches import TrainBatches
from mmfloat.datasets.sampling.frames import FrameCache
from mmfloat.engine import hardware, loaders, resuming, work_dir
from mmfloat.engine.config.checking import find_component
from mmfloat.engine.config.resolving import resolved
from mmfloat.engine.evaluators import build_evaluator, own_metric
from mmfloat.engine.fine_tuning import refuse_unused_pretraining
from mmfloat.engine.hook_choice import choose_hooks
from mmfloat.engine.identity import plain, run_identity
from mmfloat.engine.loops import FloatTrainLoop, FloatValLoop
from mmfloat.engine.optimiser import SummingOptimWrapper
from mmfloat.engine.parameter_groups import RunSize, build_for_run
from mmfloat.engine.run_data import data_for_scoring
from mmfloat.engine.scaling import AUTO, describe_scales, long_sides_as_detected, long_sides_by_labels
from mmfloat.engine.start import Start
from mmfloat.engine.state import RunState
from mmfloat.engine.time_budget import epochs_within
from mmfloat.errors import UserError, building
from mmfloat.evaluation.table import metrics_table
from mmfloat.files import sole_writer, write_json
from mmfloat.inference.model_file import read_model
from mmfloat.inference.model_info import ModelInfo, model_path
from mmfloat.inference.torch_files import write_checkpoint
from mmfloat.models.build import build_detector, for_inference, load_weights, with_classes
from mmfloat.models.detector import FloatDetector
from mmfloat.upstream.ranks import use_device, wrap_for_ranks

_PASSED_ON = ("log_level", "log_processor", "visualizer", "env_cfg", "launcher", "randomness")
_FOR_TRAINING = ("train_dataloader", "train_cfg", "optim_wrapper", "param_scheduler", "auto_scale_lr")


@RUNNERS.register_module()
class FloatRunner(Runner):
    """Build it with `from_cfg` or `for_scoring`. Hooks find the facts of the run in its `state`."""

    train_loop: FloatTrainLoop
    train_dataloader: TrainBatches
    val_dataloader: FrameBatches
    epoch: int
    iter: int
    max_epochs: int
    max_iters: int
    _has_loaded: bool

    def __init__(self, cfg: Config, start: Start, training: bool) -> None:
        self.start, self.data, self.state, self.may_overwrite = start, start.data, RunState(), False
        self._has_folder = False
        use_device(cfg.get("device", "auto"), cfg.get("launcher", "none"))
        hardware.reuse_freed_memory()
        cfg.model = with_classes(cfg.model, len(self.data.classes))
        default_hooks, custom_hooks = choose_hooks(cfg, training)
        keys = (*_PASSED_ON, "val_dataloader", "val_evaluator", *(_FOR_TRAINING if training else ()))
        super().__init__(
            cfg.model,
            cfg.work_dir,
            **{key: copy.deepcopy(cfg[key]) for key in keys if cfg.get(key) is not None},
            val_cfg={"type": FloatValLoop},
            default_hooks=default_hooks,
            custom_hooks=custom_hooks,
            resume=bool(start.resume_from),
            default_scope="mmyolo",
            # mmengine keeps one logger per name, and would give two runs of the same second the same one.
            experiment_name=uuid.uuid4().hex[:8],
            cfg=cfg,
        )
        self._console.setLevel(self._console_level)

    @classmethod
    def from_cfg(
        cls, cfg: Config, overwrite: bool = False, new_length: bool = False, started: float | None = None
    ) -> Self:
        """A runner to `train()`. `new_length` lets a resumed run change its epochs.

        A timed run counts from `started`, by `time.monotonic`, or else from now.
        """
        started, cfg = started or RunState().started, resolved(cfg)
        if not issubclass(find_component(cfg.train_cfg.type, [LOOPS]), FloatTrainLoop):
            raise UserError(f"An mmfloat config trains by epochs, so 'train_cfg.type' cannot be {cfg.train_cfg.type}.")
        if minutes := cfg.train_cfg.get("minutes"):
            cfg.train_cfg.max_epochs = epochs_within(minutes, cfg.train_cfg.max_epochs)
        if loaders.split_pipeline(cfg.train_dataloader.dataset.get("pipeline", []))[0]:
            cfg.tile_scale = None  # a stock pipeline shrinks large images whole, so they must be scored that way
        runner = cls(cfg, start := Start.read(cfg), training=True)
        runner.state.started, runner.may_overwrite = started, overwrite
        if start.resume_from:
            resuming.refuse_other_run(start.checkpoint, start.resume_from, runner.identity, new_length)
        return runner

    @classmethod
    def for_scoring(cls, cfg: Config, model_file: Path, overridden: Collection[str] = ()) -> Self:
        """A runner to `val()` trained weights, at the scales they were trained for unless those are `overridden`."""
        cfg, (weights, info) = resolved(cfg), read_model(model_file)
        cfg.img_scale = cfg.img_scale if "img_scale" in overridden else info.img_scale
        if "val_dataloader.dataset.split" not in overridden:
            cfg.val_dataloader.dataset.split = cfg.test_dataloader.dataset.get(
                "split", cfg.val_dataloader.dataset.split
            )
        cfg.val_dataloader.num_workers = cfg.test_dataloader.get("num_workers", cfg.val_dataloader.num_workers)
        cfg.model.pop("teacher", None)
        cfg.model.data_preprocessor = info.architecture.get("data_preprocessor")
        cfg.val_evaluator = cfg.get("test_evaluator") or cfg.val_evaluator
        runner = cls(cfg, Start(data_for_scoring(cfg, info, model_file)), training=False)
        load_weights(runner.detector, weights, model_file)
        if cfg.get("tile_scale") and "tile_scale" not in overridden:
            images = runner.data.split(cfg.val_dataloader.dataset.split)
            runner.long_sides = long_sides_as_detected(images, runner.detector, replace(info, img_scale=cfg.img_scale))
        own_metric(runner.val_evaluator).model_threshold = info.score_threshold
        return runner

    @property
    def detector(self) -> FloatDetector:
        return self.model.module if self.distributed else self.model

    @property
    def images_per_step(self) -> int:
        return self.cfg.train_dataloader.batch_size * self.world_size

    @cached_property
    def identity(self) -> dict[str, Any]:
        return run_identity(self.cfg, data_digest(self.data))

    @cached_property
    def long_sides(self) -> dict[str, int]:
        """By path, what each image is resized to."""
        return long_sides_by_labels(self.data, self.cfg.img_scale, self.cfg.get("tile_scale"))

    @cached_property
    def _finest_scale(self) -> float | None:
        """None if the config shows images whole whose objects ask for another scale, since the model knows no other."""
        tile_scale = self.cfg.get("tile_scale")
        if tile_scale and tile_scale != AUTO:
            return tile_scale
        return (
            1.0 if tile_scale or self.long_sides == long_sides_by_labels(self.data, self.cfg.img_scale, AUTO) else None
        )

    def model_info(self) -> ModelInfo:
        """With the threshold and the sizes of the latest validation."""
        first, *others = self.start.held_out
        return ModelInfo(
            for_inference(plain(self.cfg.model)),
            list(self.data.classes),
            self.cfg.img_scale,
            self.state.scores.get("last", {}).get("score_threshold"),
            held_out=first,
            tile_scale=self._finest_scale,
            others_held_out=others,
            sizes=self.state.sizes,
        )

    def train(self) -> Any:
        folder, weights = Path(self.work_dir), self.start.weights
        if weights and weights.path.resolve() in [(folder / name).resolve() for name in work_dir.RESULTS]:
            raise UserError(f"This run would replace {weights.path}, which it starts from. Choose another --work-dir.")
        if not self.may_overwrite:
            work_dir.refuse_to_replace(folder, self.start.resume_from)
        with ExitStack() as held:
            held.callback(self.visualizer.close)
            if is_main_process():
                held.enter_context(sole_writer(folder))
            return super().train()

    @cached_property
    def _scoring(self) -> Self:
        if not self.cfg.get("load_from"):
            raise UserError("There are no weights to test. Name them in the config's 'load_from'.")
        return self.for_scoring(self.cfg, model_path(self.cfg.load_from))

    @property
    def test_evaluator(self) -> Any:
        return self._scoring.val_evaluator

    def test(self) -> dict[str, Any]:
        """Scores the config's `load_from`, as MMYOLO's tools ask for it."""
        metrics = self._scoring.val()
        self.logger.info(metrics_table(metrics))
        return metrics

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

    @master_only
    def dump_config(self) -> None:
        """To the log folder. mmengine's copy would overwrite a config that is kept in the work folder."""
        Config({key: value for key, value in self.cfg.items() if key != "resume"}).dump(Path(self.log_dir, "config.py"))

    def build_visualizer(self, visualizer: Any = None) -> Any:
        # One with a name would be shared by all the runs of a process.
        with building("The visualizer"):
            return super().build_visualizer(visualizer and {**visualizer, "name": self.experiment_name})

    def build_model(self, model: dict) -> Any:
        return build_detector(model)

    def wrap_model(self, model_wrapper_cfg: dict | None, model: Any) -> Any:
        model = model.to(hardware.training_device())
        return wrap_for_ranks(model, self.cfg.get("find_unused_parameters", False)) if self.distributed else model

    def build_dataloader(self, dataloader: dict, seed: int, diff_rank_seed: bool = False) -> Any:
        if dataloader is self._train_dataloader:
            return loaders.train_batches(self.cfg, self.data, self.long_sides, seed)
        self._frames = loaders.frame_batches(self.cfg, self.data, self.long_sides)
        return self._frames

    def build_evaluator(self, evaluator: Any) -> Any:
        return build_evaluator(evaluator, self._frames.dataset, self.cfg.model.test_cfg.max_per_img, Path(self.log_dir))

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        if isinstance(optim_wrapper, dict):
            samples = self.train_dataloader.samples_per_epoch
            size = RunSize(self.images_per_step, samples, self.max_epochs, len(self.data.classes))
            optim_wrapper, self.state.batches_per_update = build_for_run(optim_wrapper, self.detector, size)
        return optim_wrapper

    def build_param_scheduler(self, scheduler: Any) -> Any:
        with building("The param_scheduler"):
            return super().build_param_scheduler(scheduler)

    def register_hook(self, hook: Any, priority: Any = None) -> None:
        with building("A hook"):
            super().register_hook(hook, priority)

    def _init_model_weights(self) -> None:
        with building("The model's first weights"):
            self.detector.start_run(self.train_dataloader.canvas_size, self.max_iters)
        refuse_unused_pretraining(self.detector)
        for tensor in self.detector.state_dict().values():
            broadcast(tensor)

    def load_or_resume(self) -> None:
        if self._has_loaded:
            return
        self._has_loaded, start = True, self.start
        if start.weights:
            self.logger.info(start.weights.load_into(self.detector, self.cfg.model, self.data.classes))
        if self._train_loop is None:
            return
        if start.resume_from:
            resuming.restore(self, start.checkpoint, start.resume_from)
            start.checkpoint.clear()
            outcome = "had already finished" if self.train_loop.finished else "continues"
            self.logger.info(f"The run in {start.resume_from} {outcome} after epoch {self.epoch}.")
        if len(epochs := set(all_gather_object(self.epoch))) > 1:
            raise UserError(f"The processes would start at the epochs {epochs}. All must see the same work folder.")
        if isinstance(self._train_loop, FloatTrainLoop):  # and not still its settings, as in `val()`
            self._announce_run()
            self._prepare_data_and_folder()

    def _announce_run(self) -> None:
        batches, wrapper, minutes = self.train_dataloader, self.optim_wrapper, self.cfg.train_cfg.get("minutes")
        length = f"{minutes:g} minutes of" if minutes else f"{self.max_epochs} epochs of {len(batches)}"
        precision = "bfloat16" if isinstance(wrapper, SummingOptimWrapper) and wrapper.mixed_precision else "float32"
        summed = self.state.batches_per_update
        self.logger.info(
            f"{describe_data(self.data)}\nRun: {length} batches of {self.images_per_step} canvases of "
            f"{batches.canvas_size} px, from frames at input size {self.cfg.img_scale}; "
            f"{type(wrapper.optimizer).__name__}{f' on the sum of {summed} batches' if summed > 1 else ''}; "
            f"{precision} on {self.world_size} x {batches.device.type}"
        )
        for line in describe_scales(self.data.images, self.long_sides, self.cfg.img_scale):
            self.logger.info(line)

    def _prepare_data_and_folder(self) -> None:
        batches, folder = self.train_dataloader, Path(self.work_dir)
        if not self.train_loop.finished:
            self.logger.info(batches.prepare(barrier))
            # A damaged validation image should not wait until the first validation to stop the run.
            FrameCache(self.val_dataloader.dataset.images, self.long_sides, budget=0).check(batches.num_workers)
        if any(self.start.held_out):
            self.logger.info(
                f"The data has no 'val' split, so one was made. It is recorded in {folder / work_dir.SPLIT}."
            )
        if self.train_loop.finished or not work_dir.results_in(folder):
            self.claim_folder()

    @master_only
    def claim_folder(self) -> None:
        """Before this run's first result is written, and where another run's are, no sooner."""
        if self._has_folder:
            return
        self._has_folder, (held_out, *others) = True, self.start.held_out
        work_dir.prepare(Path(self.work_dir), self.start.resume_from)
        if held_out or any(others):
            names = list(dict.fromkeys(map(self.data.name_of, self.train_dataloader.dataset.images)))
            record = {"train": names, **held_out} | ({"others": others} if others else {})
            write_json(Path(self.work_dir, work_dir.SPLIT), record)

    @master_only
    def drop_replaced_results(self) -> None:
        work_dir.drop_replaced(Path(self.work_dir))

    @master_only
    def save_checkpoint(self, out_dir: str, filename: str, *stock: Any, **stock_options: Any) -> None:
        """Whole and in mmfloat's format, whatever a hook's options, so that any of them can be resumed."""
        self.claim_folder()
        Path(out_dir).mkdir(parents=True, exist_ok=True)
        write_checkpoint(Path(out_dir, filename), resuming.checkpoint_of(self))

    @master_only
    def save_progress(self) -> None:
        self.save_checkpoint(self.work_dir, work_dir.CHECKPOINT)
        Path(self.work_dir, work_dir.FIRST_EPOCH).unlink(missing_ok=True)
