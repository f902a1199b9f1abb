import pytest

from mmfloat.engine.config.loading import load_model_settings
from mmfloat.models.build import build_detector
from mmfloat.models.cost import count_parameters
from mmfloat.models.layers.horblock import HorConv
from mmfloat.studies.study import find_study

HSH_ROWS = [(3_011_807, 8.086), (3_512_255, 9.410), (3_427_775, 9.016), (3_012_101, 8.088)] + [(3_343_466, 13.114)] * 2
YOLOW_ROWS = [
    (7_235_389, 16.4),
    (8_474_429, 20.1),
    (8_771_389, 33.7),
    (13_209_213, 43.3),
    (13_663_549, 21.6),
    (14_902_589, 25.2),
    (10_010_429, 37.4),
    (14_448_253, 46.9),
    (15_199_549, 38.9),
    (19_637_373, 48.4),
    (16_438_589, 42.5),
    (20_876_413, 52.1),
]


@pytest.mark.parametrize(
    ("study", "row", "expected", "digits"),
    [("hsh", *row, 3) for row in enumerate(HSH_ROWS)] + [("yolow", *row, 1) for row in enumerate(YOLOW_ROWS)],
)
def test_rows_of_both_papers(cli, study, row, expected, digits):
    info = cli("info", find_study(study)[row], "--json").json
    assert (info["parameters"], round(info["gflops"], digits)) == expected


def test_the_main_configs_by_name_and_class_count(cli):
    assert cli("info", "yolov8_hsh_floater", "--json").json["parameters"] == 3_343_466
    assert cli("info", "yolow_flow", "--classes", 1, "--json").json["parameters"] == 20_876_413 - 213_063
    assert round(cli("info", "yolov8n_iwhr", "--classes", 80, "--json").json["gflops"], 3) == 8.743


def test_yolow_row_7_with_c2f_in_the_neck_too():
    settings = load_model_settings("ablations/yolow/07_c2f_spd")
    settings["neck"]["block"] = "C2f"
    assert count_parameters(build_detector(settings)) == 11_034_429


@pytest.mark.parametrize(
    ("ours", "stock"),
    [
        ("yolov5l_floater", "yolov5/yolov5_l-v61_syncbn_fast_8xb16-300e_coco.py"),
        ("yolov6s_flow", "yolov6/yolov6_s_syncbn_fast_8xb32-400e_coco.py"),
        ("yolov7_tiny_flow", "yolov7/yolov7_tiny_syncbn_fast_8x16b-300e_coco.py"),
        ("yolov8s_flow", "yolov8/yolov8_s_syncbn_fast_8xb16-500e_coco.py"),
        ("yolov8l_floater", "yolov8/yolov8_l_syncbn_fast_8xb16-500e_coco.py"),
    ],
)
def test_rivals_have_the_tensors_of_mmyolos_own_configs(tmp_path, ours, stock):
    (tmp_path / "stock.py").write_text(f"_base_ = 'mmyolo::{stock}'")
    (tmp_path / "ours.py").write_text(f"_base_ = 'mmfloat::comparisons/{ours}.py'\nnum_classes = 80")
    models = (build_detector(load_model_settings(name)) for name in ("ours.py", "stock.py"))
    shapes = [{name: value.shape for name, value in model.state_dict().items()} for model in models]
    assert shapes[0] == shapes[1]


def test_horblocks_keep_their_initialisation_inside_a_backbone():
    model = build_detector(load_model_settings("yolov8_hsh_floater"))
    model.init_weights()
    wide = [conv for conv in model.modules() if isinstance(conv, HorConv) and conv.weight.numel() > 2000]
    assert len(wide) > 10
    assert all(0.018 < conv.weight.std() < 0.022 and not conv.bias.any() for conv in wide)
