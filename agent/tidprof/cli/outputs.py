"""The `-o` and `--summary` options, and the files that they name."""

import argparse
import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tidprof.cli.messages import say
from tidprof.errors import UsageError
from tidprof.files.destination import Destination
from tidprof.files.endings import FORMATS, STDOUT, STDOUT_FORMATS
from tidprof.profile.model import Profile
from tidprof.profile.text import printable
from tidprof.targets.launch import sudo_caller

Renderer = Callable[[Profile], bytes]


class Output(NamedTuple):
    """A file to write, and the function that renders its format."""

    destination: Destination
    render: Renderer


def add_arguments(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        *("-o", "--output"),
        action="append",
        default=[],
        metavar="FILE",
        help=f"ending in {', '.join(FORMATS)}, or - for stdout; repeatable (default: {default})",
    )
    parser.add_argument(
        "--format", choices=STDOUT_FORMATS, help="of what -o - writes (default folded)"
    )
    parser.add_argument("--summary", metavar="FILE", help="write totals and quality as JSON")


def paths(arguments: argparse.Namespace) -> list[str]:
    if arguments.format and STDOUT not in arguments.output:
        raise UsageError("--format is for -o -. A file's format goes by its ending.")
    return list(arguments.output)


def prepare(
    wanted: Sequence[tuple[str, Renderer]], summary: str | None, inputs: Sequence[str] = ()
) -> list[Output]:
    if summary is not None:
        from tidprof.formats.summary import render

        wanted = [*wanted, (summary, render)]
    places = destinations([path for path, _ in wanted], inputs)
    return list(map(Output, places, (render for _, render in wanted)))


def destinations(paths: Sequence[str], inputs: Sequence[str]) -> list[Destination]:
    """Raises `TidprofError` unless each is writable, and overwrites no input and no other."""
    places = [path if path == STDOUT else os.path.realpath(path) for path in paths]
    for path, place in zip(paths, places, strict=True):
        if places.count(place) > 1 and place != os.devnull:
            raise UsageError(f"two outputs would go to {printable(path)}. Give each its own file.")
        if place in map(os.path.realpath, inputs) and os.path.isfile(place):
            raise UsageError(f"{printable(path)} is an input too. Give the output another name.")
    return [Destination(path, sudo_caller()) for path in paths]


def write(destination: Destination, data: bytes) -> None:
    destination.write(data)
    if destination.path != STDOUT:
        say(f"wrote {printable(destination.path)}")


def uses_stdout(outputs: Sequence[Output]) -> bool:
    return any(output.destination.path == STDOUT for output in outputs)
