"""Check the host, and what can be seen of a process."""

import argparse
import shutil
import sys
import textwrap
from collections.abc import Iterator

from tidprof.cli import values
from tidprof.cli.doctor.check import Check, Grade
from tidprof.cli.doctor.host import check_host
from tidprof.cli.doctor.process import check_process
from tidprof.targets import census
from tidprof.targets.selectors import Selectors

_MAX_PROCESSES = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-p", "--pid", type=values.positive_integer, help="check this process too")
    for option, metavar in (("--container", "GLOB"), ("--pod", "[NAMESPACE/]GLOB")):
        parser.add_argument(
            option, action="append", default=[], metavar=metavar, help="likewise, its processes"
        )


def run(arguments: argparse.Namespace) -> int:
    has_failed = False
    width = max(shutil.get_terminal_size().columns, 60) if sys.stdout.isatty() else sys.maxsize
    for check in _checks(arguments):
        label = f"{check.grade:<8} {check.topic:<13} "
        lines = textwrap.wrap(check.text, width - len(label), break_on_hyphens=False)
        print(label + f"\n{' ' * len(label)}".join(lines), flush=True)
        has_failed |= check.grade is Grade.FAILED
    print("\ntidprof cannot profile yet." if has_failed else "\ntidprof can profile.")
    return int(has_failed)


def _checks(arguments: argparse.Namespace) -> Iterator[Check]:
    yield from check_host()
    if arguments.pid:
        yield from check_process(arguments.pid)
    selectors = Selectors(container=tuple(arguments.container), pod=tuple(arguments.pod))
    if selectors.chooses_containers:
        chosen = census.chosen_processes(selectors.resolve())
        if not chosen:
            yield Check(Grade.FAILED, "process", "no running container matches.")
        for task in sorted(chosen, key=lambda each: -chosen[each].cpu_ticks)[:_MAX_PROCESSES]:
            yield from check_process(task.id)
