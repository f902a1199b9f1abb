"""Run one of MMYOLO's or MMDetection's own tools, or any script, with mmfloat's adaptations and components in place."""

import argparse
import runpy
import sys
from pathlib import Path

from mmfloat.cli.common import Result
from mmfloat.errors import UserError, suggest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("script", help="a file, or a tool's name such as browse_dataset or mmdet::analyze_logs")
    parser.add_argument("arguments", nargs=argparse.REMAINDER, metavar="...", help="for the script")


def _find_script(name: str) -> Path:
    from mmfloat.upstream.configs import mim_folder

    if Path(name).is_file():
        return Path(name)
    package, _, tool = name.rpartition("::")
    folders = [mim_folder(each) / "tools" for each in ([package] if package else ["mmdet", "mmyolo"])]
    tools = {path.stem: path for folder in folders for path in folder.rglob("*.py")}
    if Path(tool).stem not in tools:
        raise UserError(f"'{name}' is neither a file nor one of OpenMMLab's tools. {suggest(Path(tool).stem, tools)}")
    return tools[Path(tool).stem]


def run(args: argparse.Namespace) -> Result:
    import mmfloat.engine  # noqa: F401

    # isort: split
    import torch

    from mmfloat.upstream.checkpoints import WITH_LOGS

    script, own_arguments = _find_script(args.script), sys.argv
    # Some tools call torch.load themselves.
    torch.serialization.add_safe_globals(WITH_LOGS)
    sys.argv = [str(script), *args.arguments]
    sys.path.insert(0, str(script.resolve().parent))
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as end:
        if isinstance(end.code, str):
            raise UserError(end.code) from end
        return Result(status=end.code or 0)
    finally:
        sys.argv = own_arguments
        sys.path.remove(str(script.resolve().parent))
    return Result()
