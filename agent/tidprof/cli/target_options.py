"""The options that choose processes and threads, which all commands share."""

import argparse
import dataclasses
from collections.abc import Sequence

from tidprof.cli import values
from tidprof.cli.messages import say
from tidprof.errors import UsageError
from tidprof.profile.model import Thread
from tidprof.profile.text import printable
from tidprof.targets import container_choice
from tidprof.targets.cgroup_tree import CgroupTree
from tidprof.targets.matching import matches_thread
from tidprof.targets.selectors import Selectors
from tidprof.targets.target import Target

DEFAULT_RATE = 99
_MAX_NAMES_LISTED = 30


def add_target_arguments(parser: argparse.ArgumentParser) -> None:
    processes = parser.add_argument_group("choosing processes")
    processes.add_argument(
        "-p",
        "--pid",
        action="extend",
        type=values.ids,
        default=[],
        metavar="PID[,PID]",
        help="by id",
    )
    for option, metavar, text in (
        ("--process", "GLOB", "by name or by executable, now or later"),
        ("--unit", "NAME", "those of a systemd unit, across restarts; .service is implied"),
        ("--cgroup", "PATH", "those in a cgroup (v2) or below it; it may be a glob"),
        ("--container", "GLOB", "those of a container, by name or id, across restarts"),
        (
            "--pod",
            "[NAMESPACE/]GLOB",
            "those of a Kubernetes pod; with --container, both must match",
        ),
    ):
        processes.add_argument(option, action="append", default=[], metavar=metavar, help=text)
    processes.add_argument(
        "--children", action="store_true", help="with their descendants, present and future"
    )
    threads = parser.add_argument_group("narrowing to threads (globs know * and ?)")
    threads.add_argument(
        *("-t", "--tid"),
        action="extend",
        type=values.ids,
        default=[],
        metavar="TID[,TID]",
        help="by id; alone, it implies its process",
    )
    threads.add_argument("--thread", action="append", default=[], metavar="GLOB", help="by name")
    threads.add_argument(
        "--exclude-thread", action="append", default=[], metavar="GLOB", help="all but these"
    )


def add_rate_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        *("-F", "--frequency"),
        type=values.positive_integer,
        default=DEFAULT_RATE,
        metavar="HZ",
        help=f"samples per second of CPU time (default {DEFAULT_RATE})",
    )


def add_cpus_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cpus", type=values.cpus, metavar="LIST", help="sample only these CPUs, like 0-3,8"
    )


def add_runtimes_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-runtimes",
        action="store_true",
        help="do not read any runtime's own structures, only its perf map or jitdump",
    )


def read_selectors(arguments: argparse.Namespace) -> Selectors:
    lists = (field.name for field in dataclasses.fields(Selectors) if field.name != "children")
    given = {name: tuple(getattr(arguments, name)) for name in lists}
    return Selectors(children=arguments.children, **given)


def chooses_processes(arguments: argparse.Namespace) -> bool:
    return read_selectors(arguments).chooses_processes


def read_target(arguments: argparse.Namespace) -> Target:
    """Raises TidprofError if a process or thread does not exist."""
    return read_selectors(arguments).resolve()


def require_target(arguments: argparse.Namespace) -> Target:
    if not chooses_processes(arguments):
        raise UsageError(
            "no process is chosen. Give -p PID, -t TID, --process GLOB, --unit NAME, "
            "--cgroup PATH, --container GLOB or --pod GLOB."
        )
    return read_target(arguments)


def warn_of_unmatched_globs(target: Target, threads: Sequence[Thread]) -> None:
    """`threads` are all those of the chosen processes."""
    if not threads and target.is_open_ended:
        say(f"warning: no process matches yet.{_on_containers() if target.containers else ''}")
    names = sorted({thread.name for thread in threads})
    listing = ", ".join(f"'{name}'" for name in names[:_MAX_NAMES_LISTED])
    if len(names) > _MAX_NAMES_LISTED:
        listing += f" and {len(names) - _MAX_NAMES_LISTED} more"
    for glob in target.name_globs:
        if names and not any(matches_thread([glob], thread) for thread in threads):
            say(f"warning: no thread matches '{printable(glob.text)}' yet. There are: {listing}")


def _on_containers() -> str:
    if names := container_choice.listed(CgroupTree().container_names()):
        return f" The containers are: {names}"
    return " No container can be seen from here; if there are some, 'tidprof doctor' says why."
