from pathlib import Path

import pytest
import torch

from mmfloat import Detector
from mmfloat.errors import UserError
from mmfloat.inference.model_file import load_model, read_model
from mmfloat.inference.model_info import SHIPPED_MODEL
from mmfloat.models.build import build_detector
from mmfloat.models.detector import Lesson
from tests.helpers import assert_same, make_runner

SMALL = {"img_scale": 128, "train_dataloader.sampler.crops_per_epoch": 48, "max_epochs": 3, "train_cfg.val_interval": 3}
SMALL |= {"data.rename": {"*": "plastic"}, "model.test_cfg.score_thr": 0.5}
FEATURES = {
    "type": "FeatureTeacher",
    "backbone": {"type": "TimmBackbone", "model_name": "resnet10t", "out_indices": (2, 3)},
    "in_channels": [64, 96],
}
DETECTOR = {"type": "DetectorTeacher", "model": str(SHIPPED_MODEL)}


@pytest.mark.parametrize(("teacher", "loss"), [(FEATURES, "loss_features"), (DETECTOR, "loss_taught_cls")])
def test_a_student_nears_its_teacher_which_stays_as_it_is_and_out_of_the_model_file(scenes, teacher, loss):
    runner = make_runner("mmfloat_n", scenes, SMALL | {"model.teacher": teacher})
    frozen = runner.detector.teacher.network_on(torch.device("cpu"))
    before = {name: value.clone() for name, value in frozen.state_dict().items()}
    runner.train()
    first, _, last = runner.state.history
    assert last[loss] < first[loss]
    assert_same(before, frozen.state_dict())
    weights, info = read_model(Path("run/last.safetensors"))
    assert weights.keys() == read_model(SHIPPED_MODEL)[0].keys() and "teacher" not in info.architecture
    assert Detector("run/checkpoint.pth", backend="torch").classes == ["plastic"]


@torch.no_grad()
def test_a_student_that_equals_its_teacher_has_nothing_to_learn():
    student, info = load_model(SHIPPED_MODEL)
    teacher, canvases = (
        build_detector(info.architecture | {"teacher": DETECTOR}).teacher,
        torch.rand(2, 3, 64, 64) * 255,
    )
    boxes, scores = student.decode(canvases / 255)
    same, other = (teacher(Lesson(canvases, (), scores.logit() + shift, boxes + shift)) for shift in (0, 3))
    assert all(same[name] < 1e-3 * other[name] for name in same)
    with pytest.raises(UserError, match="other classes or strides"):
        teacher(Lesson(canvases, (), scores.repeat(1, 1, 2), boxes))
