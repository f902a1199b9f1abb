"""What the benchmarks share: contenders in processes of their own, and Markdown tables."""

import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import psutil

from mmfloat.media.typesetting import markdown_table
from mmfloat.threads import available_threads

# The peers would otherwise download, install and report things.
QUIET = {
    "YOLO_OFFLINE": "true",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_CONFIG_DIR": tempfile.gettempdir(),
    "OPENVINO_TELEMETRY_OPTOUT": "1",
}
# For OpenVINO and torch. ONNX Runtime has no such switch, so it is not used under them.
AVX2 = dict.fromkeys(("ONEDNN_MAX_CPU_ISA", "OV_CPU_MAX_ISA", "MKL_ENABLE_INSTRUCTIONS"), "AVX2")
AVX2["ATEN_CPU_CAPABILITY"] = "avx2"
MMFLOAT = (sys.executable, "-m", "mmfloat")


def timed(*command: Any, environment: dict[str, str] | None = None) -> tuple[float, str]:
    """The seconds that a command takes, and what it prints."""
    started = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        timeout=3600,
        env=os.environ | QUIET | (environment or {}),
    )
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
    return time.perf_counter() - started, done.stdout


def watched(*command: Any, limit: float = math.inf) -> tuple[float, float, str]:
    """The seconds, the peak memory in GB and the output of a command, which is killed after `limit` seconds.

    The memory is that of all its processes, without the pages of files, which the system can drop.
    """
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        process = psutil.Popen(list(map(str, command)), stdout=log, stderr=log, env=os.environ | QUIET)
        while process.poll() is None and time.perf_counter() - started < limit:
            with suppress(psutil.Error):
                sizes = [each.memory_info() for each in (process, *process.children(recursive=True))]
                peak = max(peak, sum(size.rss - size.shared for size in sizes))
            time.sleep(0.05)
        seconds, status = time.perf_counter() - started, process.poll()
        if status is None:
            for each in (*process.children(recursive=True), process):
                each.kill()
            process.wait()
        log.seek(0)
        if status:
            raise SystemExit(f"{command} failed:\n{log.read()[-4000:]}")
        return seconds, peak / 1e9, log.read()


def call_of(module: str, function: str, *arguments: Any) -> tuple[str, ...]:
    """A command that calls a function with plain arguments, and prints its result as the last line."""
    plain = json.loads(json.dumps(arguments, default=str))
    return sys.executable, "-c", f"import json, {module} as m; print('\\n' + json.dumps(m.{function}(*{plain!r})))"


def in_process(module: str, function: str, *arguments: Any) -> Any:
    return json.loads(timed(*call_of(module, function, *arguments))[1].splitlines()[-1])


def name_the_cpu(avx2: bool) -> None:
    """With `avx2`, every process that is started from now on keeps to the instructions of an ordinary laptop."""
    from mmfloat.inference.backends.openvino import core

    os.environ.update(AVX2 if avx2 else {})
    name = core().get_property("CPU", "FULL_DEVICE_NAME").strip()
    print(f"{name}, {available_threads()} threads{', capped at AVX2' if avx2 else ''}")


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    print(f"\n{markdown_table(columns, rows)}", flush=True)
