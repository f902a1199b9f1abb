import csv
import re
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from mmfloat.cli import demo
from mmfloat.engine.config.loading import load_config
from mmfloat.studies import report, scheduler
from mmfloat.studies.study import find_study, plan_study
from mmfloat.studies.summary import RowSummary
from tests.helpers import QUICK, ROOT


def run_folders(study):
    return {path.parent: path.stat().st_mtime_ns for path in Path(study).glob("*/*/metrics.json")}


@pytest.mark.slow
def test_the_tutorial_and_what_a_second_run_repeats(cli, monkeypatch):
    tutorial = (ROOT / "docs/own_block.md").read_text()
    Path("my_study").mkdir()
    for name, code in re.findall(r"```python\n# (\S+)\n(.*?)```", tutorial, re.DOTALL):
        Path(name).write_text(code)
    info, scenes, ablate, train, detect = map(shlex.split, re.findall(r"^mmfloat (.*)", tutorial, re.MULTILINE))
    monkeypatch.setattr(demo, "SCENES", {"train": 4, "val": 3})
    gates = sum(width * width + width for width in (64, 128, 256))
    assert cli(*info, "--json").json["parameters"] == 3_011_807 + gates
    cli(*scenes)
    cli(*train, *QUICK)
    assert cli(*detect, "--json").json["images"] == 3
    ablate += [*QUICK, "--jobs", 2, "--json"]

    baseline, gated = cli(*ablate).json
    assert (gated["row"], gated["seeds"], gated["parameters"] - baseline["parameters"]) == ("b_gated", 2, gates)
    assert gated["mAP_difference"] == pytest.approx(gated["mAP"] - baseline["mAP"]) and gated["fps"] > 0
    assert gated["difference_low"] <= gated["difference_high"] and baseline["difference_low"] is None
    out = Path("work_dirs/study_my_study")
    assert "b_gated" in (out / "results.md").read_text() and (out / "curves.pdf").exists()
    assert all(r"b\_gated" in (out / name).read_text() for name in ("results.tex", "per_class.tex"))
    assert "miss_rate bottle" in (out / "results.csv").read_text()
    with (out / "results.csv").open() as file:
        assert [float(row["mAP"]) for row in csv.DictReader(file)] == [baseline["mAP"], gated["mAP"]]

    # The edited block is retrained beside its old results, two broken rows fail, and the baseline is left alone.
    before = run_folders(out)
    with Path("my_study/channel_gate.py").open("a") as file:
        file.write("# edited\n")
    Path("my_study/a_misspelt.py").write_text("_base_ = 'a_baseline.py'\nmodel = dict(neck=dict(atention=None))")
    Path("my_study/a_unbuildable.py").write_text(
        "_base_ = 'a_baseline.py'\nmodel = dict(backbone=dict(blocks=['C9'] * 4))"
    )
    rows = cli(*ablate, "--seeds", 1, status=1).json
    assert [row["seeds"] for row in rows] == [1, 0, 0, 1]
    assert "atention" in rows[1]["errors"] and "C9" in rows[2]["errors"]
    after = run_folders(out)
    assert before.items() < after.items() and [path.parent.name for path in after.keys() - before.keys()] == ["b_gated"]


@pytest.mark.slow
def test_an_interrupted_study_continues_and_changed_data_reruns(cli, own_scenes):
    options = [
        "ablate",
        "hsh",
        "--rows",
        "a_yolov8n",
        "--data",
        str(own_scenes),
        "--recipe",
        "crops",
        "--work-dir",
        "out",
    ]
    options += [*QUICK, "--epochs", "6"]
    with subprocess.Popen([sys.executable, "-m", "mmfloat", *options]) as process:
        deadline = time.monotonic() + 300
        while not any("epoch 2/6" in log.read_text() for log in Path("out").glob("*/*/console.log")):
            assert process.poll() is None and time.monotonic() < deadline
            time.sleep(0.02)
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 130 and not run_folders("out")
    cli(*options)
    (folder,) = run_folders("out")
    assert "continues after epoch" in (folder / "console.log").read_text()
    assert "0 of 1 runs are left" in cli(*options).out
    shutil.copyfile(own_scenes / "train/generated_train_0000.jpg", own_scenes / "train/generated_train_0001.jpg")
    assert "1 of 1 runs are left" in cli(*options).out


def test_the_shipped_studies_differ_only_in_their_models():
    for study, rows in (("hsh", 7), ("losses", 6), ("yolow", 12)):
        configs = [load_config(path, {"work_dir": "x"}).to_dict() for path in find_study(study)]
        assert len({str(cfg.pop("model")) for cfg in configs}) == len(configs) == rows
        assert all(cfg == configs[0] and "load_from" not in cfg for cfg in configs)


def test_runs_are_spread_over_the_visible_gpus(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(scheduler, "chosen_device", lambda name: "cuda:0")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    for jobs, expected in ((None, "35"), (3, "353")):
        assert [each["CUDA_VISIBLE_DEVICES"] for each in scheduler.device_environments(jobs)] == list(expected)


def test_names_stay_text_in_tables(tmp_path):
    rows = [RowSummary("=cmd|<b>_x_", ["@bad"])]
    text = report.markdown(rows, "", "a CPU")
    assert r"=cmd\|\<b\>\_x\_" in text
    report.write_report(rows, text, tmp_path)
    with (tmp_path / "results.csv").open() as file:
        (row,) = csv.DictReader(file)
    assert (row["row"], row["errors"]) == ("'=cmd|<b>_x_", "'@bad")


def test_a_row_edited_after_planning_is_not_trained(scenes):
    write = Path.write_text
    write(Path("row.py"), "_base_ = 'mmfloat::yolov8_hsh_crops.py'\ncustom_imports = dict(imports=['outer_block'])")
    write(Path("outer_block.py"), "from inner_block import WIDTH")
    write(Path("inner_block.py"), "WIDTH = 1")
    (row,) = plan_study([Path("row.py")], {"data.root": str(scenes)}, None, 1, Path("out"))
    assert not row.was_edited()
    write(Path("inner_block.py"), "WIDTH = 2")
    scheduler.train_rows([row], [])
    assert "edited" in row.runs[0].error and not Path("out").exists()
