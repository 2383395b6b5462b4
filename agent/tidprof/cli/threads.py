"""List threads with their CPU use, to choose from."""

import argparse
import time

from tidprof.cli import target_options, values
from tidprof.errors import TidprofError
from tidprof.process import procfs
from tidprof.profile.text import printable
from tidprof.targets import census
from tidprof.targets.census import ThreadEntry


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
    target = target_options.require_target(arguments)
    target_options.warn_of_unmatched_globs(target)
    before = {_key(thread): _read_clock(thread) for thread in census.list_threads(target)}
    began = time.monotonic()
    time.sleep(arguments.duration)
    threads = census.list_threads(target)
    if not threads:
        raise TidprofError("no chosen process is running. Choose one that is.")
    rows = []
    for thread in threads:
        if thread.is_chosen:
            (then, used_then), (now, used) = (
                before.get(_key(thread), (began, 0)),
                _read_clock(thread),
            )
            rows.append((max(used - used_then, 0) / (now - then), used, thread))
    print(f"{'PID':>7} {'TID':>7} {'CPU':>6} {'TOTAL':>9} S {'PROCESS':<15} THREAD")
    for share, used, thread in sorted(rows, key=lambda row: (-row[0], -row[1])):
        print(
            f"{thread.pid:>7} {thread.tid:>7} {share:>6.1%} {used:>7.2f} s {thread.stat.state} "
            f"{printable(thread.process_name):<15} {printable(thread.stat.name)}"
        )
    return 0


def _key(thread: ThreadEntry) -> tuple[int, int]:
    return thread.tid, thread.stat.start_ticks


def _read_clock(thread: ThreadEntry) -> tuple[float, float]:
    """The time now, and the thread's CPU time, in seconds."""
    fields = (procfs.read_file(thread.pid, f"task/{thread.tid}/schedstat") or b"").split()
    used = int(fields[0]) / 1e9 if fields else thread.stat.cpu_ticks / procfs.TICKS_PER_SECOND
    return time.monotonic(), used
