import math
from itertools import pairwise
from pathlib import Path

import pytest
import torch
from mmengine import DefaultScope
from mmengine.hooks import Hook

from mmfloat.datasets.scenes import write_scenes
from mmfloat.engine.config.loading import load_config, shipped_configs
from mmfloat.engine.hooks import results
from mmfloat.engine.hooks.schedules import DropPathHook, RateScheduleHook
from mmfloat.engine.optimiser import yolov8_auto
from mmfloat.engine.parameter_groups import RunSize, build_for_run
from mmfloat.engine.resuming import read_checkpoint
from mmfloat.errors import UserError
from mmfloat.inference.model_file import read_model
from mmfloat.models.layers.horblock import HorBlockG
from mmfloat.ops.boxes import intersection
from tests.helpers import QUICK, edit_json, make_runner
from tests.probes import read_probe

PAPER = "yolov8_hsh_floater"


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr(results, "save_tables_and_plots", lambda *args: None)
    monkeypatch.setattr(results, "save_training_curves", lambda *args: None)


def probed(**settings):
    return {"custom_hooks": [{"type": "Probe", **settings}]}


class Start(Hook):
    def before_train(self, runner):
        self.values = {name: value.detach().clone() for name, value in runner.model.named_parameters()}


@pytest.mark.parametrize("config", [name for name in shipped_configs() if not name.startswith("stock/")])
def test_every_shipped_config_trains_each_parameter_and_predicts(config, scenes, monkeypatch):
    monkeypatch.setattr(results, "save_model", lambda *args, **graphs: None)
    settings = {"img_scale": 128, "optim_wrapper.nominal_batch_size": 2, "batch_size": 2, "model.test_cfg.score_thr": 0}
    if "crops_per_epoch" in load_config(config).train_dataloader.sampler:
        settings["train_dataloader.sampler.crops_per_epoch"] = 48
        settings["train_dataloader.sampler.crop_size"] = 64
    if "others" in load_config(config).data:
        settings |= {"data.others": [str(scenes)], "data.negatives": None, "train_dataloader.dataset.pipeline": []}
    if "train_cfg" in load_config(config).model:
        # So that these small objects teach the coarse levels too.
        settings |= {"model.train_cfg.assigner.topk": 300, "model.train_cfg.assigner.beta": 0.1}
        settings["model.train_cfg.initial_epoch"] = 0
    if "HorBlock_G" in str(load_config(config).model):
        # Behind five gates and a layer scale of 1e-6, the first norm's gradient takes some updates to register.
        settings |= {"max_epochs": 3, "train_cfg.val_interval": 3, "optim_wrapper.optimizer.lr": 0.02}
    runner, start = make_runner(config, scenes, settings), Start()
    monkeypatch.setattr(runner, "save_progress", lambda: None)
    runner.register_hook(start)
    runner.train()

    grouped = [id(parameter) for group in runner.optim_wrapper.optimizer.param_groups for parameter in group["params"]]
    assert sorted(grouped) == sorted(map(id, runner.model.parameters()))
    assert len(runner.state.evaluation.found) > 0
    still = {name for name, value in runner.model.named_parameters() if torch.equal(value, start.values[name])}
    assert not still


def summing(model, size, **optimizer):
    settings = {"type": "SummingOptimWrapper", "optimizer": {"type": "SGD", **optimizer}, "nominal_batch_size": 64}
    with DefaultScope.overwrite_default_scope("mmyolo"):
        return build_for_run(settings, model, size)


def test_only_kernels_decay_and_biases_have_their_own_group():
    block = HorBlockG(16)
    wrapper, batches = summing(block, RunSize(20, 180, 1, 1), lr=0.1, weight_decay=5e-4)
    group_of = {id(parameter): group for group in wrapper.optimizer.param_groups for parameter in group["params"]}
    assert batches == 3
    assert group_of[id(block.mlp[1].weight)]["weight_decay"] == pytest.approx(5e-4 * 60 / 64)
    for parameter, name in (
        (block.mlp_scale, "scales"),
        (block.mlp[0].weight, "scales"),
        (block.mlp[0].bias, "biases"),
    ):
        assert (group_of[id(parameter)]["name"], group_of[id(parameter)]["weight_decay"]) == (name, 0)


def test_gradients_are_summed_to_the_nominal_batch_or_the_epochs_end():
    layer = torch.nn.BatchNorm1d(1)
    wrapper = summing(layer, RunSize(16, 80, 2, 1), lr=1.0)[0]
    wrapper.initialize_count_status(layer, 0, 10)
    values = []
    for batch in range(10):
        if batch % 5 == 0:
            wrapper.start_epoch(range(5))
        wrapper.update_params(-layer.bias.sum())
        values.append(layer.bias.item())
    assert values == [0, 0, 0, 4, 5, 5, 5, 5, 9, 10]


def test_the_papers_choice_of_optimiser():
    short, long = (yolov8_auto([torch.nn.Parameter(torch.zeros(1))], updates, 5) for updates in (8400, 10_001))
    assert (type(short), short.defaults["lr"]) == (torch.optim.AdamW, 0.001111)
    assert (type(long), long.defaults["lr"], long.defaults["nesterov"]) == (torch.optim.SGD, 0.01, True)


def test_drop_path_golden_values():
    from types import SimpleNamespace

    block, rates = HorBlockG(16), []
    for epoch in (0, 75, 150, 299):
        DropPathHook().before_train_epoch(SimpleNamespace(model=block, epoch=epoch, max_epochs=300))
        rates.append(block.drop_path.rate.item())
    assert rates == pytest.approx([0.1, 0.075, 0.05, 0.000333333], abs=1e-6)


def test_warm_up_is_three_epochs_or_100_iterations_but_never_most_of_the_run():
    hook = RateScheduleHook(warmup_epochs=3, min_warmup_iters=100)
    assert [hook.warmup_iters(*run) for run in ((300, 66_000), (300, 3000), (5, 50))] == pytest.approx([660, 100, 15])


def test_every_schedule_follows_the_runs_length(scenes):
    settings = {"train_cfg.max_epochs": 4, "train_cfg.val_interval": 9, "optim_wrapper.nominal_batch_size": 8}
    make_runner(PAPER, scenes, settings | probed()).train()
    states = read_probe("run")
    ends = states[2::3]
    assert [state["windows"] for state in ends] == [4, 4, 1, 1]
    assert [state["drop_path"][0] for state in ends] == pytest.approx([0.1, 0.075, 0.05, 0.025])
    assert [state["rates"]["kernels"] / 0.001111 for state in ends] == pytest.approx([3 / 3.6, 0.7525, 0.505, 0.2575])
    moved = [after["weights"] != before["weights"] for before, after in pairwise(states)]
    assert moved == [True, True, False] * 3 + [True, True]


def test_yolow_warms_up_biases_from_above_and_momentum_from_below(scenes):
    make_runner("ablations/yolow/01_yolov5s", scenes, {"batch_size": 2, "max_epochs": 2} | probed()).train()
    first, warmth = read_probe("run")[0], 1 / 3.6
    assert first["rates"] == pytest.approx(
        {"kernels": 0.01 * warmth, "scales": 0.01 * warmth, "biases": 0.1 - 0.09 * warmth}
    )
    assert first["momentum"] == pytest.approx(0.8 + 0.137 * warmth)


def test_the_model_file_holds_the_moving_average(scenes):
    name, seen = "backbone.stem.conv.weight", []

    class Watch(Hook):
        def before_train_iter(self, runner, batch_idx, data_batch=None):
            seen.append(runner.model.state_dict()[name].clone())

    runner = make_runner(PAPER, scenes, {"optim_wrapper.nominal_batch_size": 4, "default_hooks.ema.ramp_updates": 2})
    runner.register_hook(Watch())
    live = runner.train().state_dict()[name]
    average = seen[0]
    for update, weights in enumerate([*seen[1:], live], 1):
        keep = 0.9999 * (1 - math.exp(-update / 2))
        average = keep * average + (1 - keep) * weights
    torch.testing.assert_close(read_model(Path("run/last.safetensors"))[0][name], average)
    assert not torch.allclose(average, live)


def test_training_stops_when_patience_runs_out(scenes):
    settings = {"max_epochs": 9, "default_hooks.results.patience": 2, "model.test_cfg.score_thr": 1}
    runner = make_runner(PAPER, scenes, settings)
    runner.train()
    assert runner.epoch == 3 and Path("run/metrics.json").exists()


@pytest.mark.parametrize(
    "config", [PAPER, "ablations/yolow/01_yolov5s", "comparisons/yolov6s_flow", "comparisons/yolov7_tiny_flow"]
)
def test_batches_without_objects_train(own_scenes, config):
    edit_json(own_scenes / "train.json", lambda document: document.update(annotations=document["annotations"][:1]))
    settings = {"batch_size": 2, "optim_wrapper.nominal_batch_size": 2, "img_scale": 96}
    runner = make_runner(config, own_scenes, settings | probed())
    runner.train()
    weights = [state["weights"] for state in read_probe("run")]
    assert len(set(weights)) == 6 and all(map(math.isfinite, weights))


@pytest.mark.parametrize("config", [PAPER, "ablations/yolow/01_yolov5s"])
def test_one_bad_batch_is_skipped_without_a_trace(scenes, config):
    make_runner(
        config, scenes, {"batch_size": 3, "optim_wrapper.nominal_batch_size": 3} | probed(nan_at=[0, 2])
    ).train()
    weights = [state["weights"] for state in read_probe("run")]
    assert weights[0] != weights[1] == weights[2] != weights[3]
    assert all(tensor.isfinite().all() for tensor in read_model(Path("run/last.safetensors"))[0].values())


@pytest.mark.parametrize(("epochs", "nominal", "good_epochs"), [(9, 4, 2), (2, 64, 1)])
def test_a_loss_that_stays_non_finite_stops_the_run(scenes, epochs, nominal, good_epochs):
    settings = {"max_epochs": epochs, "optim_wrapper.nominal_batch_size": nominal, "train_cfg.val_interval": 9}
    with pytest.raises(UserError, match="not finite"):
        make_runner(PAPER, scenes, settings | probed(nan_at=list(range(3, 30)))).train()
    checkpoint = read_checkpoint(Path("run/checkpoint.pth"))
    assert checkpoint["meta"]["epoch"] == good_epochs
    assert all(tensor.isfinite().all() for tensor in checkpoint["state_dict"].values())


def test_a_compiled_step_follows_the_schedules_as_an_eager_one_does(scenes, monkeypatch):
    graphs, compile = [], torch.compile

    def traced(graph, inputs):
        graphs.append(graph)
        return graph.forward

    # Tracing is where a changing value would be frozen. Generating kernels would take minutes.
    monkeypatch.setattr(torch, "compile", lambda function, **options: compile(function, backend=traced))
    for flag in (False, True):
        settings = {"max_epochs": 2, "train_cfg.compile": flag, "optim_wrapper.nominal_batch_size": 4}
        make_runner(PAPER, scenes, settings | probed(), f"run{flag}").train()
    assert len(graphs) == 4  # a trial, then backbone, neck and head
    assert read_probe("runTrue") == read_probe("runFalse")


@pytest.mark.slow
def test_large_images_are_learnt_and_scored_at_the_tile_scale(cli, tmp_path):
    write_scenes(tmp_path / "wide", {"train": 6, "val": 2}, (400, 200), (18, 36))
    settings = {
        "img_scale": 128,
        "train_dataloader.sampler.crops_per_epoch": 3200,
        "train_dataloader.sampler.crop_size": 48,
    }
    runner = make_runner("mmfloat_n", "wide", settings | {"tile_scale": 0.75})
    runner.train()
    assert runner.train_dataloader.sampler.frames.sizes_wh[0] == (300, 150)
    logged, result = (
        runner.state.evaluation.metrics,
        cli("eval", "--data", "wide", "--model", "run/last.safetensors", "--json"),
    )
    assert "2 of 400x200: at scale 0.75, in 6 tiles" in result.err and logged["mAP"] > 0.02
    assert result.json["mAP"] == pytest.approx(logged["mAP"], abs=1e-3)

    make_runner("yolov8n_iwhr", "wide", folder="whole").train()
    assert (
        "at scale 0.16, whole, as the model was trained"
        in cli("detect", "wide/val", "--model", "whole/last.safetensors").out
    )


def test_false_alarms_are_found_away_from_the_labels(scenes, monkeypatch):
    monkeypatch.setattr("mmfloat.engine.hooks.false_alarms.MIN_SCORE", 0.001)
    settings = {"img_scale": 128, "train_cfg.max_epochs": 2, "train_dataloader.sampler.crops_per_epoch": 16}
    runner = make_runner("mmfloat_n", scenes, settings)
    runner.train()
    sampler = runner.train_dataloader.sampler
    assert len(sampler.false_alarms) > 0
    assert not any(intersection(row[1:], sampler.frames.boxes[int(row[0])]).any() for row in sampler.false_alarms)


def test_a_compiler_that_fails_costs_only_speed(cli, scenes, monkeypatch):
    monkeypatch.setattr("torch._inductor.config.cpp.cxx", ("/nowhere/c++",))
    assert "not compiled" in cli("train", "--data", scenes, "--compile", *QUICK).out
