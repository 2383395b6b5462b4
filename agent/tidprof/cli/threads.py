"""List threads with their CPU use, to choose from."""

import argparse
import time
from typing import TYPE_CHECKING

from tidprof.cli import target_options, values
from tidprof.cli.messages import say
from tidprof.errors import TidprofError
from tidprof.formats.labels import process_label, thread_name
from tidprof.process import procfs
from tidprof.profile.findings import Findings
from tidprof.targets.matching import notes_on_cuts

if TYPE_CHECKING:
    from tidprof.address_space.thread_listing import ListedThread

_NARROWEST_PROCESS_COLUMN = 15


def add_arguments(parser: argparse.ArgumentParser) -> None:
    target_options.add_target_arguments(parser)
    parser.add_argument(
        *("-d", "--duration"),
        type=values.seconds,
        default=0.5,
        metavar="SECONDS",
        help="how long to measure CPU use for (default 0.5)",
    )


def run(arguments: argparse.Namespace) -> int:
    from tidprof.address_space.thread_listing import list_threads

    target, findings = target_options.require_target(arguments), Findings()
    listed = list_threads(target, findings)
    target_options.warn_of_unmatched_globs(target, [each.thread for each in listed])
    before = {_key(each): _read_clock(each) for each in listed}
    began = time.monotonic()
    time.sleep(arguments.duration)
    listed = list_threads(target, findings)
    if not listed:
        raise TidprofError("no chosen process is running. Choose one that is.")
    rows = []
    for each in listed:
        if target.wants_thread(each.thread):
            (then, used_then), (now, used) = before.get(_key(each), (began, 0)), _read_clock(each)
            rows.append((max(used - used_then, 0) / (now - then), used, each))
        for note in notes_on_cuts(each.thread, target.name_globs, target.process_globs):
            findings.note(note)
    _print(sorted(rows, key=lambda row: (-row[0], -row[1])))
    for note in findings.notes:
        say(f"note: {note}")
    return 0


def _print(rows: list[tuple[float, float, "ListedThread"]]) -> None:
    """Each row has the thread's share of a CPU, and its CPU time so far."""
    widths = (len(process_label(each.thread)) for _, _, each in rows)
    width = max(_NARROWEST_PROCESS_COLUMN, *widths, 0)
    print(f"{'PID':>7} {'TID':>7} {'CPU':>6} {'TOTAL':>9} S {'PROCESS':<{width}} THREAD")
    for share, used, (thread, stat) in rows:
        print(
            f"{thread.pid:>7} {thread.tid:>7} {share:>6.1%} {used:>7.2f} s {stat.state} "
            f"{process_label(thread):<{width}} {thread_name(thread)}"
        )


def _key(listed: "ListedThread") -> tuple[int, int]:
    return listed.thread.tid, listed.stat.start_ticks


def _read_clock(listed: "ListedThread") -> tuple[float, float]:
    """The time now, and the thread's CPU time, in seconds."""
    thread, stat = listed
    fields = (procfs.read_file(thread.pid, f"task/{thread.tid}/schedstat") or b"").split()
    used = int(fields[0]) / 1e9 if fields else stat.cpu_ticks / procfs.TICKS_PER_SECOND
    return time.monotonic(), used
