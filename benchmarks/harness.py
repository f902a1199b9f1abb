"""What the benchmarks share: contenders in processes of their own, and Markdown tables."""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from typing import Any

from prettytable import PrettyTable, TableStyle

# The peers would otherwise download, install and report things.
QUIET = {
    "YOLO_OFFLINE": "true",
    "YOLO_AUTOINSTALL": "false",
    "YOLO_CONFIG_DIR": tempfile.gettempdir(),
    "OPENVINO_TELEMETRY_OPTOUT": "1",
}
MMFLOAT = (sys.executable, "-m", "mmfloat")


def timed(*command: Any, environment: dict[str, str] | None = None) -> tuple[float, str]:
    """The seconds that a command takes, and what it prints."""
    started = time.perf_counter()
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=os.environ | QUIET | (environment or {})
    )
    if done.returncode:
        raise SystemExit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
    return time.perf_counter() - started, done.stdout


def call_of(module: str, function: str, *arguments: Any) -> tuple[str, ...]:
    """A command that calls a function with plain arguments, and prints its result as the last line."""
    plain = json.loads(json.dumps(arguments, default=str))
    return sys.executable, "-c", f"import json, {module} as m; print('\\n' + json.dumps(m.{function}(*{plain!r})))"


def in_process(module: str, function: str, *arguments: Any) -> Any:
    return json.loads(timed(*call_of(module, function, *arguments))[1].splitlines()[-1])


def print_table(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = PrettyTable(list(columns), align="l")
    table.set_style(TableStyle.MARKDOWN)
    table.add_rows([list(row) for row in rows])
    print(f"\n{table}", flush=True)
