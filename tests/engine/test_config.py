import shutil
import sys
from pathlib import Path

import pytest

from mmfloat.engine.config.loading import import_modules, load_config, load_model_settings
from mmfloat.errors import UserError
from tests.helpers import ROOT, make_runner

PAPER = "yolov8_hsh_floater"


def child(text, base=f"mmfloat::{PAPER}.py", name="child.py"):
    Path(name).write_text(f"_base_ = {base!r}\n{text}\n")
    return name


def test_mmyolos_variables_take_effect_in_a_child():
    name = child("max_epochs = 7\nimg_scale = (320, 256)\nnum_classes = 3\ndata_root = 'mine'")
    cfg = load_config(name)
    assert (cfg.train_cfg.max_epochs, cfg.img_scale, cfg.data.root) == (7, 320, "mine")
    assert load_model_settings(name)["bbox_head"]["head_module"]["num_classes"] == 3


def test_every_setting_that_would_do_nothing_is_named_at_once_with_its_place():
    name = child(
        "base_lr = 0.1\nmodel = dict(train_cfg=dict(assigner=dict(num_classes=1)))\n"
        "train_dataloader = dict(dataset=dict(data_root='x'))\n"
        "default_hooks = dict(param_scheduler=dict(max_epochs=3), checkpoint=dict(interval=1))\n"
        "custom_hooks = [dict(type='Zzz')]"
    )
    with pytest.raises(UserError) as refusal:
        load_config(name)
    advice = ("optimizer.lr", "delete it", "--data", "at the top", "custom_imports")
    assert all(
        words in line and len(line) < 200 for words, line in zip(advice, str(refusal.value).splitlines(), strict=True)
    )


def test_the_checkpoint_hook_needs_no_type_as_in_mmyolo():
    assert (
        load_config(PAPER, {"default_hooks.checkpoint.interval": 2}).default_hooks.checkpoint.type == "CheckpointHook"
    )


def test_a_recipe_is_also_swapped_in_a_copy_of_the_shipped_configs():
    shutil.copytree(ROOT / "configs", "copy")
    assert load_config(f"copy/{PAPER}.py", recipe="crops").train_dataloader.sampler.type == "CropSampler"


def test_a_users_module_may_be_named_by_its_file(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("study").mkdir()
    Path("study/part_by_file.py").write_text("VALUE = 3")
    import_modules(["study/part_by_file.py"])
    assert sys.modules["part_by_file"].VALUE == 3


def test_the_latest_word_wins_whichever_spelling_it_uses():
    child("max_epochs = 7", name="parent.py")
    name = child("train_cfg = dict(max_epochs=9)", base="parent.py")
    assert load_config(name).train_cfg.max_epochs == 9
    assert load_config(name, {"max_epochs": 2}).train_cfg.max_epochs == 2


def test_a_class_count_that_contradicts_the_data_is_refused(scenes):
    with pytest.raises(UserError, match="num_classes is 3"):
        make_runner(child("num_classes = 3"), scenes)


@pytest.mark.parametrize(
    ("option", "words"),
    [
        ("max_epoch=3", "'max_epoch' matches no setting"),
        ("train_cfg.max_epoch=3", "Did you mean 'max_epochs'?"),
        ("modle.neck.attention=None", "Did you mean 'model'?"),
        ("model.test_cfg.score_th=0.1", "Did you mean 'score_thr'?"),
        ("model.backbone.blocks.1.ordr=3", "Did you mean 'order'?"),
        ("model.backbone.blocks.9.order=3", "matches no setting"),
        ("model.bbox_head.loss_bbox.type=WIouLoss", "Did you mean 'WIoULoss'?"),
        ("optim_wrapper.optimizer.lrr=0.1", "Did you mean 'lr'?"),
        ("train_dataloader.batchsize=2", "Did you mean 'batch_size'?"),
        ("train_dataloader.sampler.max_epochs=2", "matches no setting"),
        ("default_hooks.ema.momentum=0.1", "matches no setting"),
        ("img_scale.x=1", "matches no setting"),
        ("img_scale=100", "multiple of 32"),
        ("max_epochs=0", "at least 1"),
        ("model.test_cfg.score_thr=0,01", "must be a number"),
        ("val_evaluator.max_detections=900", "max_per_img"),
        ("max_epochs", "KEY=VALUE"),
    ],
)
def test_overrides_that_would_do_nothing_are_refused(cli, option, words):
    assert words in cli("train", PAPER, "--cfg-options", option, status=1).err


@pytest.mark.parametrize(
    "option",
    [
        "optim_wrapper.optimizer.lr=fast",
        "default_hooks.drop_path.start=1.5",
        "model.backbone.blocks.1.order=9",
        "model.backbone.widen_factor=0.5",
    ],
)
def test_values_that_a_component_rejects_end_in_a_message(cli, scenes, option):
    assert (
        "cannot be built" in cli("train", "yolov8_hsh_crops", "--data", scenes, "--cfg-options", option, status=1).err
    )


def test_an_override_may_set_what_the_config_leaves_at_its_default():
    cfg = load_config("yolov8_hsh_crops", {"model.train_cfg.assigner.min_box_size": 0, "model.neck.num_csp_blocks": 6})
    assert (cfg.model.train_cfg.assigner.min_box_size, cfg.model.neck.num_csp_blocks) == (0, 6)


@pytest.mark.parametrize("text", ["max_epoch = 3", "model = dict(neck=dict(atention=None))", "x = (", "x = y"])
def test_mistakes_in_a_child_config_name_the_file(text):
    with pytest.raises(UserError, match=r"child\.py"):
        load_config(child(text))


def test_helper_variables_are_allowed():
    assert load_config(child("n = 4\ntrain_cfg = dict(max_epochs=2 * n)")).train_cfg.max_epochs == 8


def test_custom_hooks_remove_no_hook_of_the_recipe(scenes):
    runner = make_runner(child("custom_hooks = [dict(type='EmptyCacheHook')]"), scenes)
    assert {"WeightAverageHook", "DropPathHook", "EmptyCacheHook"} <= {type(hook).__name__ for hook in runner.hooks}


def test_help_for_tiny_boxes_is_on_in_the_crop_recipe_only():
    paper, crops = load_config(PAPER), load_config("yolov8_hsh_crops")
    assert "min_box_size" not in paper.model.train_cfg.assigner and paper.train_dataloader.sampler.min_box_size == 2
    assert crops.model.train_cfg.assigner.min_box_size == 8 and "min_box_size" not in crops.train_dataloader.sampler


def test_a_recipe_can_be_swapped_under_any_config():
    swapped, shipped = (
        load_config("yolow_flow", {"work_dir": "x"}, "crops"),
        load_config("yolow_crops", {"work_dir": "x"}),
    )
    for key in ("model", "train_dataloader", "optim_wrapper", "default_hooks", "train_cfg"):
        assert swapped[key] == shipped[key]
    assert load_config(child("batch_size = 3"), recipe="yolow").train_dataloader.batch_size == 3


def test_a_variable_that_only_a_base_would_have_read_is_refused():
    child("base_lr = 0.003\noptim_wrapper = dict(optimizer=dict(lr=base_lr))", name="parent.py")
    assert load_config(child("", base="parent.py")).optim_wrapper.optimizer.lr == 0.003
    with pytest.raises(UserError, match="'base_lr' matches no setting"):
        load_config(child("base_lr = 0.0001", base="parent.py"))
    Path("short.py").write_text("max_epochs = 100")
    with pytest.raises(UserError, match="'max_epochs' matches no setting"):
        load_config(child("train_cfg = dict(max_epochs=5)", base=[f"mmfloat::{PAPER}.py", "short.py"]))
