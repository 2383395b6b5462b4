"""Check the host, and what can be seen of a process."""

import argparse
import itertools
import shutil
import sys
import textwrap

from tidprof.cli import values
from tidprof.cli.doctor.check import Grade
from tidprof.cli.doctor.host import check_host
from tidprof.cli.doctor.process import check_process


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-p", "--pid", type=values.positive_integer, help="check this process too")


def run(arguments: argparse.Namespace) -> int:
    has_failed = False
    width = max(shutil.get_terminal_size().columns, 60) if sys.stdout.isatty() else sys.maxsize
    for check in itertools.chain(
        check_host(), check_process(arguments.pid) if arguments.pid else ()
    ):
        label = f"{check.grade:<8} {check.topic:<13} "
        lines = textwrap.wrap(check.text, width - len(label), break_on_hyphens=False)
        print(label + f"\n{' ' * len(label)}".join(lines), flush=True)
        has_failed |= check.grade is Grade.FAILED
    print("\ntidprof cannot profile yet." if has_failed else "\ntidprof can profile.")
    return int(has_failed)
