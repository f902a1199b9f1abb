"""`detect` and `count` over several ranks and after a kill end with the tables of one unbroken process."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from mmfloat.datasets.scenes import write_clip
from mmfloat.inference import pipeline
from mmfloat.inference.progress import Part
from mmfloat.transport import run
from tests.cli.test_detect import LOW, photo, video
from tests.helpers import ROOT, read_rows, slow


def files_in(folder):
    paths = (path for path in Path(folder).rglob("*.*") if not path.relative_to(folder).parts[0].startswith("."))
    return {path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes() for path in paths}


def archive():
    for number in range(40):
        photo(f"in/{number}.jpg", number, (1024, 576))
    video("in/20.mp4")
    Path("in/7.jpg").write_bytes(b"broken")
    return "detect", "in", *LOW


def clips():
    Path("in").mkdir()
    for number in range(3):
        write_clip(Path(f"in/{number}.mp4"), 5, seed=number)
    return "count", "in", "--line-metres", 5, "--tile"


def stopping_at(monkeypatch, count):
    add, calls = Part.add, iter(range(count))

    def stop(part, record):
        if next(calls, None) is None:
            part._file.write('["cut of')
            part.close(is_done=False)
            raise KeyboardInterrupt
        add(part, record)

    monkeypatch.setattr(Part, "add", stop)


@pytest.mark.parametrize("options", [(), ("--overwrite", "--pictures", "--labels", "csv")])
def test_resuming_searches_no_finished_photo_again(cli, monkeypatch, options):
    command = *archive(), *options
    whole = cli(*command, "--out", "whole", "--json", status=1).json
    if options:
        cli("detect", "in/1.jpg", "--out", "out")
    with monkeypatch.context() as patch:
        stopping_at(patch, 40)
        assert "--resume" in cli(*command, "--out", "out", status=130).err
    assert "another --every" in cli(*command, "--out", "out", "--resume", "--every", 2, status=1).err
    read, names = pipeline.read_image, []
    monkeypatch.setattr(pipeline, "read_image", lambda path, size: names.append(Path(path).stem) or read(path, size))
    for _ in range(2):
        assert cli(*command, "--out", "out", "--resume", "--json", status=1).json == whole | {"out": "out"}
    # Twelve of the forty frames were the video's.
    assert sorted(names) == list(map(str, range(28, 40))) and files_in("out") == files_in("whole")
    assert os.listdir("out/.progress") == ["plan.json"]


def test_a_count_resumes_after_its_finished_clips(cli, monkeypatch):
    command = clips()
    whole, watch, names = cli(*command, "--out", "whole", "--json").json, run.watch, []

    def interrupted(recording, *others):
        names.append(recording.name)
        for number, event in enumerate(watch(recording, *others)):
            if len(names) == 2 and number == 5:
                os.kill(os.getpid(), signal.SIGTERM)
            yield event

    monkeypatch.setattr(run, "watch", interrupted)
    cli(*command, "--out", "out", status=130)
    assert 0 < len(read_rows("out/crossings.csv")) < whole["total"]
    for _ in range(2):
        assert cli(*command, "--out", "out", "--resume", "--json").json == whole | {"out": "out"}
    assert names == ["0.mp4", "1.mp4", "1.mp4", "2.mp4"] and files_in("out") == files_in("whole")


def test_torchrun_counts_as_one_process_does(cli):
    command = clips()
    cli(*command, "--out", "whole")
    arguments = [ROOT / "tools" / "torchrun.sh", "2", *map(str, command), "--out", "out"]
    done = subprocess.run(arguments, env=os.environ | {"PYTHON": sys.executable}, capture_output=True, text=True)
    assert done.stdout.count("Items an hour:") == 1, done.stderr
    assert files_in("out") == files_in("whole")


@pytest.mark.parametrize("lost", [0, *slow(1)])
def test_two_ranks_detect_as_one_also_if_one_is_killed(cli, lost):
    command = archive()
    shutil.copytree("in", "in/more")
    cli(*command, "--out", "whole", status=1)

    def ranks(*options):
        with socket.create_server(("127.0.0.1", 0)) as free:
            meeting = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free.getsockname()[1]), "WORLD_SIZE": "2"}
        arguments = [sys.executable, "-m", "mmfloat", *map(str, command), "--out", "out", *options]
        return [subprocess.Popen(arguments, env=os.environ | meeting | {"RANK": rank}) for rank in "01"]

    processes = ranks()
    while len(list(Path("out/.progress").glob("*.jsonl"))) < 2 and processes[lost].poll() is None:
        time.sleep(0.005)
    processes[lost].kill()
    assert [each.wait(120) for each in processes] == ([-9, 0], [1, -9])[lost]
    if lost == 0:
        assert [each.wait(120) for each in ranks("--resume")] == [1, 0]
    assert files_in("out") == files_in("whole")
