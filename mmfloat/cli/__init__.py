"""The `mmfloat` command. Each module imports what is slow only once its command runs."""

import argparse
import errno
import io
import json
import os
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout

from mmfloat import __version__
from mmfloat.cli import (
    ablate,
    compare,
    count,
    data,
    demo,
    detect,
    evaluate,
    export,
    info,
    quantise,
    review,
    run,
    survey,
    test,
    train,
)
from mmfloat.errors import UserError

COMMANDS = {
    "detect": detect,
    "survey": survey,
    "count": count,
    "review": review,
    "demo": demo,
    "train": train,
    "test": test,
    "eval": evaluate,
    "export": export,
    "quantise": quantise,
    "info": info,
    "ablate": ablate,
    "compare": compare,
    "data": data,
    "run": run,
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("mmfloat", description="Find floating litter in drone, bridge and boat imagery.")
    parser.add_argument("--version", action="version", version=f"mmfloat {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, module in COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        command.set_defaults(run=module.run)
        module.add_arguments(command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    args = build_parser().parse_args(argv)
    afterwards = getattr(COMMANDS[args.command], "IF_INTERRUPTED", "")
    as_json = getattr(args, "json", False)
    if isinstance(sys.stdout, io.TextIOWrapper):  # whose encoding may lack the letters of a user's names
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # With --json, whatever a command or a library prints goes to standard error.
        with redirect_stdout(sys.stderr if as_json else sys.stdout):
            result = args.run(args)
        if as_json and result.value is not None:
            print(json.dumps(result.value, indent=2), flush=True)
        elif result.text:
            print(result.text, flush=True)
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except UserError as error:
        print(f"mmfloat: {error}", file=sys.stderr)
        return 1
    except OSError as error:
        cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            cause += f". Free some space. {afterwards}"
        print(f"mmfloat: {cause}".strip(), file=sys.stderr)
        return 1
    except MemoryError:
        print(f"mmfloat: out of memory. Close other programs, or give smaller inputs. {afterwards}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print(f"mmfloat: interrupted. {afterwards}".strip(), file=sys.stderr)
        return 130
    return result.status
