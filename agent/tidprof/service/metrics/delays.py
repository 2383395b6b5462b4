"""Polls the targets' processes for their I/O and memory delays."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from tidprof.process import procfs
from tidprof.profile.model import Thread
from tidprof.service.config.quantities import SECOND
from tidprof.service.metrics.totals import Totals

KINDS = ("block_io", "swap_in", "reclaim")
_SWITCH = Path("/proc/sys/kernel/task_delayacct")
_INTERVAL_SECONDS = 5
# A query takes up to a millisecond. Larger crowds take turns, which delays but loses nothing.
_MAX_QUERIES_PER_ROUND = 100


class _Process(NamedTuple):
    pid: int
    # Since boot.
    start_ns: int


def kernel_accounts_delays() -> bool:
    try:
        return _SWITCH.read_text().strip() == "1"
    except OSError:
        return False


def poll_for_ever(totals: Totals) -> None:
    from tidprof.kernel.taskstats import Taskstats

    try:
        taskstats = Taskstats()
        poller = DelayPoller(totals, lambda pid: taskstats.delays(pid)._asdict())
        while True:
            poller.poll()
            time.sleep(_INTERVAL_SECONDS)
    except OSError as error:
        totals.problem(
            "taskstats_unavailable",
            f"Delays are not measured: {error.strerror}. They need CAP_NET_ADMIN, "
            "and the host's network namespace.",
        )


class DelayPoller:
    """Turns the kernel's running totals of delays into increases."""

    def __init__(self, totals: Totals, query: Callable[[int], Mapping[str, int]]) -> None:
        self._totals, self._query = totals, query
        # The one that was asked longest ago comes first.
        self._last: dict[_Process, dict[str, int]] = {}
        self._watched_since: dict[str, int] = {}

    def poll(self) -> None:
        now = time.clock_gettime_ns(time.CLOCK_BOOTTIME)
        members: defaultdict[_Process, dict[str, Thread]] = defaultdict(dict)
        for target, threads in self._totals.threads.items():
            for key, thread, _ in threads:
                members[_Process(key.pid, key.start_ns)][target] = thread
        self._watched_since = {t: self._watched_since.get(t, now) for t in self._totals.by_target}
        self._last = {process: last for process, last in self._last.items() if process in members}
        newcomers = [process for process in members if process not in self._last]
        half = _MAX_QUERIES_PER_ROUND // 2
        queue = [*newcomers[:half], *self._last, *newcomers[half:]]
        for process in queue[:_MAX_QUERIES_PER_ROUND]:
            if (delays := self._read(process)) is not None:
                self._count(process, delays, members[process])

    def _read(self, process: _Process) -> Mapping[str, int] | None:
        try:
            delays = self._query(process.pid)
        except ProcessLookupError:
            return None
        stat = procfs.read_stat(process.pid)
        start_ticks = process.start_ns // (SECOND // procfs.TICKS_PER_SECOND)
        return delays if stat and stat.start_ticks == start_ticks else None

    def _count(
        self, process: _Process, delays: Mapping[str, int], threads: dict[str, Thread]
    ) -> None:
        last = self._last.pop(process, None)
        # The sum dips while a thread is exiting.
        totals = {kind: max(delays[kind], last[kind] if last else 0) for kind in KINDS}
        self._last[process] = totals
        for target, thread in threads.items():
            is_young = process.start_ns >= self._watched_since.get(target, process.start_ns + 1)
            before = last or (dict.fromkeys(KINDS, 0) if is_young else totals)
            increases = {kind: totals[kind] - before[kind] for kind in KINDS}
            self._totals.add_delays(target, thread, increases, time.monotonic_ns())
