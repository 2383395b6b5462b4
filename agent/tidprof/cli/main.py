"""Parses the command line, and turns failures into messages and exit statuses."""

import argparse
import errno
import gc
import os
import signal
import sys
from collections.abc import Callable
from importlib import import_module

from tidprof import __version__
from tidprof.cli.messages import say
from tidprof.errors import TidprofError

# By command: the module of this package that has its `add_arguments` and `run`.
_COMMANDS = {
    "record": "record",
    "serve": "serve",
    "top": "top.command",
    "dump": "dump",
    "threads": "threads",
    "report": "report",
    "diff": "diff",
    "doctor": "doctor.command",
}
# What lasts is nearly all modules, names and stacks, and hardly ever garbage.
_ALLOCATIONS_PER_COLLECTION = 100_000


def _build_parser(first_word: str) -> argparse.ArgumentParser:
    """Only the command that is asked for is imported."""
    parser = argparse.ArgumentParser(
        prog="tidprof",
        description="Profile exactly the threads you choose, through JIT code.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"tidprof {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in [first_word] if first_word in _COMMANDS else _COMMANDS:
        module = import_module(f"{__package__}.{_COMMANDS[name]}")
        command = commands.add_parser(
            name, help=module.__doc__, description=module.__doc__, allow_abbrev=False
        )
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main() -> int:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    arguments = _build_parser("".join(sys.argv[1:2])).parse_args()
    run: Callable[[argparse.Namespace], int] = arguments.run
    try:
        status = run(arguments)
        sys.stdout.flush()
    except TidprofError as error:
        say(f"error: {error}")
        return error.exit_status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except MemoryError:
        say("error: out of memory. Raise the limit (ulimit -v), or ask for less.")
        return 1
    except BrokenPipeError:
        # The reader has seen enough.
        _discard_stdout()
        return 0
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        _discard_stdout()
        say("error: cannot write the results: the disk is full. Free some space.")
        return 1
    gc.freeze()  # or Python would look for garbage once more as it exits
    return status


def _discard_stdout() -> None:
    """Python would complain again when it flushes at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
