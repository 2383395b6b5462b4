"""Parses the command line, and turns failures into messages and exit statuses."""

import argparse
import os
import signal
import sys
from collections.abc import Callable

from tidprof import __version__
from tidprof.cli import diff, doctor, record, report, serve, threads, top
from tidprof.cli.messages import say
from tidprof.errors import TidprofError

# Each imports its heavy modules only when it runs.
_COMMANDS = {
    "record": record,
    "serve": serve,
    "top": top,
    "threads": threads,
    "report": report,
    "diff": diff,
    "doctor": doctor,
}


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tidprof",
        description="Profile exactly the threads you choose, through JIT code.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"tidprof {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, module in _COMMANDS.items():
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main() -> int:
    arguments = build_parser().parse_args()
    run: Callable[[argparse.Namespace], int] = arguments.run
    try:
        status = run(arguments)
        sys.stdout.flush()
    except TidprofError as error:
        say(f"error: {error}")
        return error.exit_status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # The reader has seen enough. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    return status
