import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from mmengine.hooks import Hook

from mmfloat.engine import state as state_module
from mmfloat.engine import time_budget
from mmfloat.engine.resuming import read_checkpoint
from mmfloat.errors import UserError
from tests.helpers import make_runner
from tests.probes import read_probe

SETTINGS = {"max_epochs": 30, "train_cfg.minutes": 1, "train_dataloader.sampler.crop_size": 32}
SETTINGS |= {"batch_size": 1, "custom_hooks": [{"type": "Probe"}]}


class Clock(Hook):
    """Time passes only with training steps, so that the tests do not depend on the machine."""

    def __init__(self, monkeypatch, step_seconds):
        self.now, self.step_seconds = 1000.0, step_seconds
        for module in (time_budget, state_module):
            monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: self.now))

    def after_train_iter(self, runner, batch_idx, data_batch=None, outputs=None):
        self.now += self.step_seconds(runner.iter)

    def run(self, scenes, **settings):
        runner = make_runner("mmfloat_n", scenes, SETTINGS | settings)
        runner.register_hook(self)
        runner.train()


@pytest.mark.parametrize("pace", [lambda i: 0.5, lambda i: 0.2 if i < 70 else 1, lambda i: 9 if i == 0 else 0.4])
def test_a_timed_run_fills_its_time_and_finishes_its_schedule(scenes, monkeypatch, pace):
    clock = Clock(monkeypatch, pace)
    clock.run(scenes)
    assert 52 < clock.now - 1000 < 55.5  # five seconds are kept for scoring
    rates = [state["rates"]["kernels"] for state in read_probe("run")]
    assert max(rates) > 0.004 and rates[-1] < 0.1 * max(rates)
    assert json.loads(Path("run/metrics.json").read_text())["last"]["epoch"] == 5


def test_a_resumed_run_gets_only_the_time_that_was_left(scenes, monkeypatch):
    def pace(iteration):
        if iteration == 50 and not stopped:
            stopped.append(True)
            raise KeyboardInterrupt
        return 0.5

    stopped, clock = [], Clock(monkeypatch, pace)
    with pytest.raises(KeyboardInterrupt):
        clock.run(scenes)
    used = read_checkpoint(Path("run/checkpoint.pth"))["meta"]["seconds"]
    with pytest.raises(UserError, match="minutes = 1"):
        clock.run(scenes, resume=True, **{"train_cfg.minutes": 2})
    clock.now = 5000
    clock.run(scenes, resume=True)
    assert used > 15 and 52 < used + clock.now - 5000 < 55.5


def test_too_little_time_is_refused(scenes, monkeypatch):
    with pytest.raises(UserError, match="Raise --minutes"):
        Clock(monkeypatch, lambda i: 1).run(scenes, **{"train_cfg.minutes": 0.05})
