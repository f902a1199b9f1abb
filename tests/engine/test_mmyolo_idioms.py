"""What someone who knows MMYOLO writes in a child config, and the effect that it must have."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
import torch
from mmdet.apis import init_detector
from mmengine import Config
from mmengine.hooks import Hook
from mmyolo.registry import HOOKS, MODELS, RUNNERS
from PIL import Image

from mmfloat.datasets.scenes import write_scenes
from mmfloat.engine.config.loading import find_config, load_config
from mmfloat.engine.hooks import results
from mmfloat.engine.resuming import read_checkpoint
from mmfloat.engine.runner import FloatRunner
from mmfloat.errors import UserError
from mmfloat.inference.model_file import read_model
from mmfloat.inference.model_info import SHIPPED_MODEL
from tests.helpers import assert_same, child, edit_json, make_runner

# Epochs of four batches.
SMALL = {"img_scale": 128, "batch_size": 2, "train_dataloader.sampler.crops_per_epoch": 8, "train_cfg.val_interval": 1}


@pytest.fixture(autouse=True)
def no_plots(monkeypatch):
    monkeypatch.setattr(results, "save_tables_and_plots", lambda *args: None)
    monkeypatch.setattr(results, "save_training_curves", lambda *args: None)


class Watch(Hook):
    """Before each step, the weights, the batch and each parameter's group."""

    priority = "LOWEST"

    def __init__(self):
        self.weights, self.batches, self.groups = [], [], []

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        named = dict(runner.detector.named_parameters())
        group_of = {
            id(p): dict(group) for group in runner.optim_wrapper.optimizer.param_groups for p in group["params"]
        }
        self.groups.append({name: group_of.get(id(parameter)) for name, parameter in named.items()})
        self.weights.append({name: parameter.detach().clone() for name, parameter in named.items()})
        self.batches.append(data_batch)

    def rates(self, name="bbox_head.cls_preds.0.weight"):
        return [groups[name]["lr"] for groups in self.groups]


@pytest.fixture
def train(scenes):
    def run(text, epochs=1, folder="run", data=scenes, hook=None, **settings):
        runner, watch = make_runner(child(text), data, SMALL | {"max_epochs": epochs} | settings, folder), Watch()
        for each in filter(None, (watch, hook)):
            runner.register_hook(each)
        runner.train()
        return runner, watch

    return run


def metrics_of(folder="run"):
    return json.loads(Path(folder, "metrics.json").read_text())


@pytest.mark.parametrize("base", ["yolov8_hsh_crops", "mmfloat_n"])
def test_a_config_means_the_same_however_it_is_loaded(scenes, base):
    name = child(
        f"data_root = {str(scenes)!r}\nn = 3\nmax_epochs = 2 * n\nimg_scale = (96, 96)", str(find_config(base))
    )
    plain, own = RUNNERS.build(Config.fromfile(name)), RUNNERS.build(load_config(name))
    assert plain.identity == own.identity and plain.max_epochs == 6
    assert_same(plain.model.state_dict(), own.model.state_dict())
    if "hsh" in base:
        assert plain.model.backbone.stage2[1][0].mlp_scale[0].item() == pytest.approx(0.1)
        assert plain.model.bbox_head.assigner.min_box_size == 8


def test_a_setting_changed_in_python_wins_over_the_files_short_name(scenes):
    cfg = Config.fromfile(child(f"data_root = {str(scenes)!r}\nmax_epochs = 7"))
    cfg.train_cfg.max_epochs = 2
    assert RUNNERS.build(cfg).max_epochs == 2
    cfg.max_epoch = 3
    with pytest.raises(UserError, match="'max_epoch' matches no setting"):
        RUNNERS.build(cfg)


COSINE = """
param_scheduler = [
    dict(type="LinearLR", start_factor=0.25, by_epoch=False, end=4),
    dict(type="CosineAnnealingLR", by_epoch=True, begin=1, T_max=2, end=3, convert_to_iter_based=True),
]
"""


def test_the_rate_follows_a_warm_up_and_a_cosine_also_after_a_resume(train):
    class Stop(Hook):
        def before_train_epoch(self, runner):
            if runner.epoch == 2:
                raise KeyboardInterrupt

    runner, watch = train(COSINE, epochs=3)
    cosine = [(1 + math.cos(math.pi * step / 8)) / 2 for step in range(8)]
    assert watch.rates() == pytest.approx([0.005 * factor for factor in (0.25, 0.5, 0.75, 1, *cosine)])
    with pytest.raises(KeyboardInterrupt):
        train(COSINE, 3, "broken", hook=Stop())
    resumed, rest = train(COSINE, 3, "broken", resume=True)
    assert rest.rates() == watch.rates()[8:]
    assert_same(resumed.model.state_dict(), runner.model.state_dict())


def test_the_rate_follows_steps(train):
    watch = train("param_scheduler = dict(type='MultiStepLR', milestones=[1, 2], gamma=0.1)", epochs=3)[1]
    assert watch.rates()[::4] == pytest.approx([0.005, 0.0005, 0.00005])


@pytest.mark.parametrize("wrapper", ["SummingOptimWrapper", "OptimWrapper"])
def test_the_backbones_rate_is_a_tenth(train, wrapper):
    rules = "dict(custom_keys=dict(backbone=dict(lr_mult=0.1, decay_mult=0.5)))"
    watch = train(f"optim_wrapper = dict(type={wrapper!r}, paramwise_cfg={rules})")[1]
    kernel, scale = "backbone.stages.1.0.0.weight", "backbone.stages.1.0.1.weight"
    assert watch.rates(kernel) == pytest.approx([rate / 10 for rate in watch.rates()])
    assert [watch.groups[0][name]["weight_decay"] for name in (kernel, scale)] == [0.025, 0]
    # Adam's first step is as long as its rate.
    assert (watch.weights[1][kernel] - watch.weights[0][kernel]).abs().median() == pytest.approx(0.0005, rel=0.02)


@pytest.mark.parametrize("wrapper", ["SummingOptimWrapper", "OptimWrapper"])
@pytest.mark.parametrize(("clip", "order"), [("max_norm=0.01", 2), ("type='value', clip_value=0.01", math.inf)])
def test_gradients_are_clipped(train, wrapper, clip, order):
    text = f"optim_wrapper = dict(_delete_=True, type={wrapper!r}, clip_grad=dict({clip}), "
    text += "optimizer=dict(type='SGD', lr=1))"
    before, after = train(text)[1].weights[:2]
    step = torch.cat([(after[name] - before[name]).flatten() for name in before])
    assert step.norm(order) == pytest.approx(0.01, rel=0.01)


def test_a_stock_wrapper_accumulates_and_a_diverging_run_is_not_saved(train):
    runner, watch = train("optim_wrapper = dict(type='OptimWrapper', accumulative_counts=2)")
    kernels = [weights["bbox_head.cls_preds.0.weight"] for weights in watch.weights]
    assert type(runner.optim_wrapper).__name__ == "OptimWrapper"
    assert torch.equal(kernels[0], kernels[1]) and not torch.equal(kernels[1], kernels[2])
    with pytest.raises(UserError, match="not finite"):
        train(
            "optim_wrapper = dict(type='OptimWrapper')\ncustom_hooks = [dict(type='Probe', nan_at=[1])]", folder="nan"
        )
    assert not Path("nan/checkpoint.pth").exists()


def test_init_cfg_loads_a_backbone_or_all_and_fills_layers(train):
    shipped, pretrained = read_model(SHIPPED_MODEL)[0], f"type='Pretrained', checkpoint={str(SHIPPED_MODEL)!r}"
    text = f"model = dict(backbone=dict(init_cfg=dict({pretrained}, prefix='backbone.')), "
    first = train(text + "neck=dict(init_cfg=dict(type='Constant', layer='Conv2d', val=0.02))) ")[1].weights[0]
    assert all(torch.equal(value, shipped[name]) for name, value in first.items() if name.startswith("backbone"))
    assert (first["neck.narrow.0.0.weight"] == 0.02).all()
    runner, watch = train(f"model = dict(init_cfg=dict({pretrained}))", folder="all")
    assert torch.equal(watch.weights[0]["bbox_head.reg_preds.0.bias"], shipped["bbox_head.reg_preds.0.bias"])
    assert runner.detector.bbox_head.num_classes == 5


@pytest.mark.parametrize("more", ["", "type='YOLOv5DetDataPreprocessor', bgr_to_rgb=True"])
def test_mean_and_std_reach_the_network(scenes, more):
    text = f"model = dict(data_preprocessor=dict(mean=[10, 20, 30], std=[50, 100, 200], {more}))"
    runner, seen = make_runner(child(text), scenes, SMALL), []
    runner.detector.backbone.register_forward_pre_hook(lambda module, inputs: seen.append(inputs[0]))
    runner.register_hook(watch := Watch())
    runner.train()
    mean, std = (torch.tensor(values).view(3, 1, 1) for values in ([10, 20, 30], [50, 100, 200]))
    torch.testing.assert_close(seen[0], (watch.batches[0]["inputs"] - mean) / std)
    assert read_model(Path("run/last.safetensors"))[1].architecture["data_preprocessor"]["std"] == [50, 100, 200]
    # By a config that lacks them.
    scoring = FloatRunner.for_scoring(
        load_config("mmfloat_n", {"data.root": str(scenes)}), Path("run/last.safetensors")
    )
    stock = init_detector(str(find_config("mmfloat_n")), "run/checkpoint.pth", device="cpu")
    assert all(torch.equal(model.data_preprocessor.std, std.float()) for model in (scoring.detector, stock))


@pytest.mark.parametrize("own_file", [False, True])
def test_coco_metric_scores_beside_ours_under_any_numbering(cli, trained, own_scenes, own_file):
    def renumber(document):
        for entries, key in ((document["categories"], "id"), (document["annotations"], "category_id")):
            for entry in entries:
                entry[key] = 9 - entry[key]
        for entries, key in ((document["images"], "id"), (document["annotations"], "image_id")):
            for entry in entries:
                entry[key] += 100

    edit_json(own_scenes / "val.json", renumber)
    coco = "type='mmdet.CocoMetric', metric='bbox'"
    text = f"[dict({coco}, ann_file='scenes/val.json'), dict(type='FloatMetric')]" if own_file else f"dict({coco})"
    config = child(f"val_evaluator = {text}", "mmfloat::yolov8_hsh_crops.py")
    metrics = cli("test", config, trained / "last.safetensors", "--data", own_scenes, "--json").json
    assert metrics["mAP50"] > 0.05 and metrics["coco/bbox_mAP_50"] == pytest.approx(metrics["mAP50"], abs=1e-3)


def test_labels_of_other_images_are_refused_as_an_ann_file(train, scenes):
    with pytest.raises(UserError, match="Remove 'ann_file'"):
        train(f"val_evaluator = dict(type='mmdet.CocoMetric', ann_file={str(scenes / 'train.json')!r})")


def tensorboard_scalars(runner):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(f"{runner.log_dir}/vis_data").Reload()
    return {tag: [event.value for event in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


TENSORBOARD = "visualizer = dict(vis_backends=[dict(type='TensorboardVisBackend')])\n"


def test_tensorboard_gets_each_epochs_figures(train):
    runner = train(TENSORBOARD + "val_evaluator = dict(type='mmdet.CocoMetric')", epochs=2)[0]
    scalars = tensorboard_scalars(runner)
    for key in ("loss_cls", "lr", "mAP", "coco/bbox_mAP"):
        assert scalars[key] == pytest.approx([row[key] for row in metrics_of()["history"]])


def test_the_stock_logger_prints_and_records_each_interval(train, capsys):
    runner, watch = train(TENSORBOARD + "default_hooks = dict(logger=dict(type='LoggerHook', interval=2))")
    printed = capsys.readouterr().out
    assert "Epoch(train) [1][2/4]" in printed and "loss_cls" in printed and "Epoch(val) [1][5/5]" in printed
    assert tensorboard_scalars(runner)["lr"] == pytest.approx(watch.rates()[1::2])
    assert metrics_of()["history"][0]["loss_cls"] > 0


def test_the_stock_checkpoint_hook_keeps_epochs_and_the_best_and_each_resumes(train):
    text = (
        "default_hooks = dict(checkpoint=dict(type='CheckpointHook', interval=1, max_keep_ckpts=2, save_best='auto'))"
    )
    whole = train(text, epochs=3)[0]
    assert sorted(path.name for path in Path("run").glob("epoch_*")) == ["epoch_2.pth", "epoch_3.pth"]
    (best,) = Path("run").glob("best_mAP_epoch_*.pth")
    assert_same(read_model(best)[0], read_model(Path("run/best.safetensors"))[0])
    assert read_checkpoint(Path("run/epoch_2.pth"))["meta"]["epoch"] == 2
    for number, start in enumerate(("run/epoch_2.pth", "run/epoch_3.pth", str(best))):
        resumed = train(text, 3, f"again{number}", resume=start)[0]
        assert_same(resumed.model.state_dict(), whole.model.state_dict())
        assert_same(resumed.state.history, whole.state.history)


@pytest.mark.parametrize("name", load_config("mmfloat_n").default_hooks)
def test_removing_any_hook_leaves_the_others_working(train, name):
    train(f"default_hooks = dict({name}=None)")
    assert read_checkpoint(Path("run/checkpoint.pth"))["scores"]["last"]["images"] == 5
    assert Path("run/last.safetensors").exists() == Path("run/metrics.json").exists() == (name != "results")
    assert Path("run/train_batches.jpg").exists() == (name != "first_batches")


def test_mmengines_weight_average_takes_the_place_of_ours(train):
    runner, watch = train("custom_hooks = [dict(type='EMAHook', momentum=0.5)]")
    name = "bbox_head.cls_preds.0.weight"
    steps = [weights[name] for weights in watch.weights[1:]] + [runner.model.state_dict()[name]]
    expected = steps[0] / 8 + steps[1] / 8 + steps[2] / 4 + steps[3] / 2
    for file in ("last.safetensors", "checkpoint.pth"):
        torch.testing.assert_close(read_model(Path("run", file))[0][name], expected)


def test_a_run_that_a_stock_hook_stops_has_its_results(train):
    train("custom_hooks = [dict(type='EarlyStoppingHook', monitor='mAP', min_delta=1, patience=1)]", epochs=5)
    assert metrics_of()["last"]["epoch"] == 2


@MODELS.register_module(force=True)
class AnyNames(torch.nn.Identity):
    def __init__(self, in_channels, seed, data, batch_size, model, options):
        super().__init__()
        self.given = seed, data, batch_size, model, options


@HOOKS.register_module(force=True)
class AnyNamesHook(Hook):
    def __init__(self, img_scale, runner, max_epochs):
        self.given = img_scale, runner, max_epochs


def test_a_users_component_may_take_any_argument_name(train):
    block = "dict(type='AnyNames', seed=1, data=2, batch_size=3, model=4, options=dict(type='mine'))"
    hook = "dict(type='AnyNamesHook', img_scale=5, runner=6, max_epochs=7, priority='LOW')"
    runner = train(f"model = dict(backbone=dict(block={block}))\ncustom_hooks = [{hook}]")[0]
    assert runner.detector.backbone.stages[0][1].given == (1, 2, 3, 4, {"type": "mine"})
    assert [hook.given for hook in runner.hooks if isinstance(hook, AnyNamesHook)] == [(5, 6, 7)]


@pytest.fixture
def red_squares(own_scenes):
    """Each training image is black, with one red object."""

    def one_box_each(document):
        first = document["annotations"][0] | {"bbox": [20, 30, 30, 30], "area": 900}
        document["annotations"] = [
            first | {"id": n, "image_id": each["id"]} for n, each in enumerate(document["images"])
        ]

    edit_json(own_scenes / "train.json", one_box_each)
    pixels = np.zeros((96, 128, 3), np.uint8)
    pixels[30:60, 20:50, 0] = 255
    for path in (own_scenes / "train").iterdir():
        Image.fromarray(pixels).save(path, quality=100, subsampling=0)
    return own_scenes


LOADING = "dict(type='LoadImageFromFile'), dict(type='LoadAnnotations', with_bbox=True)"
MOSAIC = f"""
    {LOADING},
    dict(type='Mosaic', img_scale=(128, 128), pre_transform=[{LOADING}]),
    dict(type='YOLOv5RandomAffine', max_rotate_degree=0, max_shear_degree=0, border=(-64, -64), min_area_ratio=0),
    dict(type='mmdet.RandomFlip', prob=0.5),
    dict(type='mmdet.PackDetInputs'),
"""
ALBU = "dict(type='Albu', transforms=[dict(type='VerticalFlip', p=1)]), dict(type='CanvasFlip', horizontal=1)"


@pytest.mark.parametrize("steps", [MOSAIC, ALBU], ids=["mosaic", "albu"])
def test_a_stock_pipeline_switches_the_loader_and_keeps_boxes_on_their_objects(train, red_squares, steps):
    text = f"train_dataloader = dict(dataset=dict(pipeline=[{steps}]))"
    watch = train(text, data=red_squares)[1]
    assert len(watch.batches) == 6  # every image once
    for batch in watch.batches:
        targets = batch["data_samples"]
        for canvas, boxes, real in zip(batch["inputs"], targets.boxes, targets.valid, strict=True):
            for x1, y1, x2, y2 in boxes[real].round().int().tolist():
                assert (canvas[0] - canvas[2])[y1:y2, x1:x2].median() > 200
            assert steps != ALBU or boxes[real].round().tolist() == [[78, 36, 108, 66]]
    assert steps != MOSAIC or max(batch["data_samples"].valid.sum(1).max() for batch in watch.batches) > 1
    alone = train(text, folder="alone", data=red_squares, **{"train_dataloader.num_workers": 0})[1]
    assert_same(watch.weights[-1], alone.weights[-1])
    with Image.open("run/train_batches.jpg") as picture:
        red, green, _ = np.asarray(picture).transpose(2, 0, 1).astype(int)
        assert (red - green > 200).mean() > 0.005


def test_the_pipeline_switch_hook_switches_a_stock_pipeline(train, red_squares):
    plain = f"[{LOADING}, dict(type='mmdet.PackDetInputs')]"
    hook = f"custom_hooks = [dict(type='mmdet.PipelineSwitchHook', switch_epoch=1, switch_pipeline={plain})]\n"
    watch = train(hook + f"train_dataloader = dict(dataset=dict(pipeline=[{MOSAIC}]))", 2, data=red_squares)[1]
    assert [batch["inputs"].shape[2] for batch in watch.batches] == [128] * 6 + [96] * 6


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbon_e=dict(lr_mult=0.1))))", "backbon_e"),
        ("optim_wrapper = dict(paramwise_cfg=dict(norm_decay=0))", "norm_decay_mult"),
        ("optim_wrapper = dict(clip_grad=dict(max_nrom=1))", "max_nrom"),
        ("train_dataloader = dict(sampler=dict(horizontal_flip=0))", "dataset.pipeline"),
        ("train_dataloader = dict(dataset=dict(ann_file='a.json'))", "data.root"),
        ("train_dataloader = dict(dataset=dict(pipeline=[dict(type='CanvasFlip', p=1)]))", "pipeline.0.p'"),
        (f"train_dataloader = dict(dataset=dict(pipeline=[dict(type='CanvasFlip'), {LOADING}]))", "Move it behind"),
        ("val_dataloader = dict(dataset=dict(pipeline=[]))", "'val_dataloader.dataset.pipeline' matches no"),
        ("test_dataloader = dict(dataset=dict(pipeline=[]))", "cannot change scoring"),
        ("custom_hooks = [dict(type='mmdet.PipelineSwitchHook', switch_epoch=1, switch_pipeline=[])]", "plain_epochs"),
        ("default_hooks = dict(checkpoint=dict(type='CheckpointHook', by_epoch=False))", "by_epoch=True"),
        ("param_scheduler = dict(type='CosineAnnealingLR')\ntrain_cfg = dict(minutes=1)", "timed in minutes"),
        ("model = dict(data_preprocessor=dict(std=[0, 1, 1]))", "std above 0"),
        ("val_evaluator = dict(type='CocoMetric')", "Did you mean 'mmdet.CocoMetric'"),
        (f"model = dict(backbone=dict(init_cfg=dict(type='Pretrained', checkpoint={str(SHIPPED_MODEL)!r})))", "prefix"),
        ("default_hooks = dict(checkpoint=dict(type='CheckpointHook', save_best='coco/bbox_mAP'))", "CocoMetric"),
        ("default_hooks = dict(param_scheduler=dict(type='YOLOv5ParamSchedulerHook'))", "_delete_=True"),
        ("model = dict(test_cfg=dict(nms=dict(type='soft_nms')))", "soft_nms"),
        ("close_mosaic_epochs = 3", "'close_mosaic_epochs' matches no setting"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused_by_name(train, text, words):
    with pytest.raises(UserError, match=words):
        train(text)


def test_mmyolos_loops_nms_and_way_to_resume_mean_what_they_mean_there(train):
    text = """
train_cfg = dict(type="EpochBasedTrainLoop", val_interval=3, dynamic_intervals=[(5, 1)])
val_cfg = dict(type="ValLoop")
model = dict(test_cfg=dict(nms=dict(type="nms", iou_threshold=0.3)))
default_hooks = dict(checkpoint=dict(type="CheckpointHook", interval=4))
"""
    settings = {"train_cfg.val_interval": 3}
    whole = train(text, 5, **settings)[0]
    assert [row["epoch"] for row in whole.state.history if "mAP" in row] == [3, 4, 5]
    assert whole.detector.test_cfg.iou_threshold == 0.3
    assert load_config("child.py", {"model.test_cfg.iou_threshold": 0.6}).model.test_cfg.iou_threshold == 0.6
    resumed, watch = train(text, 5, "again", resume=True, load_from="run/epoch_4.pth", **settings)
    assert len(watch.batches) == 4
    assert_same(resumed.model.state_dict(), whole.model.state_dict())


def test_a_rate_of_zero_also_holds_while_biases_warm_up(train):
    text = "optim_wrapper = dict(paramwise_cfg=dict(custom_keys=dict(backbone=dict(lr_mult=0))))\n"
    first, *_, last = train(text + "default_hooks = dict(param_scheduler=dict(warmup_bias_lr=0.1, warmup_share=0.3))")[
        1
    ].weights
    assert all(
        torch.equal(first[name], last[name]) == name.startswith("backbone") for name in first if "1.bias" in name
    )


def test_large_images_from_a_stock_pipeline_are_scored_whole_as_they_were_learnt(train):
    write_scenes(Path("wide"), {"train": 4, "val": 2}, (400, 200), (18, 36))
    text = "train_dataloader = dict(dataset=dict(pipeline=[dict(type='Mosaic', img_scale=(64, 64))]))"
    runner = train(text, data="wide")[0]
    assert len(runner.val_dataloader.dataset[0]["data_samples"].views) == 1
    assert read_model(Path("run/last.safetensors"))[1].tile_scale is None


def test_a_constructor_that_would_skip_the_layer_scales_is_refused(scenes):
    text = "optim_wrapper = dict(constructor='YOLOv5OptimizerConstructor')"
    with pytest.raises(UserError, match=r"never train .* such as .*_scale"):
        make_runner(child(text, "mmfloat::yolov8_hsh_crops.py"), scenes).train()
