"""What a run does to the files in its folder."""

from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest

from mmfloat.engine.hooks.results import ResultsHook
from mmfloat.inference import quantisation
from mmfloat.inference.model_file import read_model, save_model
from mmfloat.inference.model_info import read_info
from tests.helpers import QUICK

EARLIER = ("last.safetensors", "best.safetensors", "checkpoint.pth")


def test_an_overwritten_run_stays_until_the_new_one_has_finished(cli, scenes, monkeypatch):
    Path("w").mkdir()
    for name in EARLIER:
        Path("w", name).write_text("earlier")
    train = "train", "--data", scenes, "--work-dir", "w", "--overwrite"
    assert "Raise --minutes" in cli(*train, "--img-size", 128, "--minutes", 0.01, status=1).err
    assert [Path("w", name).read_text() for name in EARLIER] == ["earlier"] * 3

    with monkeypatch.context() as patch:
        patch.setattr(ResultsHook, "after_last_epoch", Mock(side_effect=KeyboardInterrupt))
        for _ in range(2):
            cli(*train, *QUICK, status=130)
    assert [Path("w/replaced", name).read_text() for name in EARLIER] == ["earlier"] * 3
    cli(*train, *QUICK)
    assert read_info(Path("w/last.safetensors")).classes and not Path("w/replaced").exists()


def with_int8(cli, scenes, status=0):
    return cli("train", "--data", scenes, "--work-dir", "w", *QUICK, "default_hooks.int8.max_share=1e6", status=status)


def test_a_run_ends_by_giving_both_its_models_an_int8_graph(cli, scenes, monkeypatch):
    monkeypatch.setattr(quantisation, "CALIBRATION_IMAGES", 2)
    assert "in int8" in with_int8(cli, scenes).out
    assert read_info(Path("w/last.safetensors")).int8["used"] is False  # on so few objects
    assert Path("w/best.safetensors").read_bytes() == Path("w/last.safetensors").read_bytes()


def test_a_best_model_of_another_epoch_is_left_as_it_is(cli, scenes, monkeypatch):
    def save_an_earlier_best(hook, runner):
        weights, info = read_model(Path("w/best.safetensors"))
        save_model(Path("w/best.safetensors"), weights, replace(info, score_threshold=0.123))

    monkeypatch.setattr(ResultsHook, "after_last_epoch", save_an_earlier_best)
    monkeypatch.setattr(quantisation, "add_int8_graph", added := Mock())
    monkeypatch.setattr(quantisation, "describe_int8", str)
    with_int8(cli, scenes)
    assert added.call_args.args[0].name == "last.safetensors"
    assert read_info(Path("w/best.safetensors")).score_threshold == 0.123


@pytest.mark.parametrize(
    ("error", "status", "words"),
    [
        (NotImplementedError("it has no graph"), 0, "but has no int8 graph"),
        (OSError(28, "No space left"), 1, "No space left"),
    ],
)
def test_only_a_network_that_cannot_be_quantised_is_passed_over(cli, scenes, monkeypatch, error, status, words):
    monkeypatch.setattr(quantisation, "add_int8_graph", Mock(side_effect=error))
    result = with_int8(cli, scenes, status)
    assert words in result.out + result.err and read_info(Path("w/last.safetensors")).int8 is None
