"""Turns readings of threads' clocks into time used under each name."""

from collections.abc import Iterable
from operator import attrgetter

from tidprof.kernel.records import ClockReading, Times
from tidprof.pipeline.batch import Usage


class Accounting:
    """Keeps each thread's last clock reading, and gives the time that it has used since."""

    def __init__(self, sweep_interval_ns: int) -> None:
        # Sweeps see any older thread of a chosen process, so its process was not chosen then.
        self._oldest_unseen_ns = 2 * sweep_interval_ns
        self._started = 0
        self._last: dict[int, ClockReading] = {}
        # For each bit that has changed its meaning, when it last did.
        self._changed_at: dict[int, int] = {}
        self._last_change = 0

    def start(self, now: int, readings: Iterable[ClockReading]) -> None:
        self._started = now
        self._last = {reading.task: reading for reading in readings}

    def retarget(self, now: int, readings: Iterable[ClockReading], changed_bits: int) -> None:
        """Threads that only the new targets want are counted from `readings` on."""
        for reading in readings:
            last = self._last.get(reading.task)
            is_unknown = last is None or last.born < reading.born
            if is_unknown and not reading.identity.targets & ~changed_bits:
                self._last[reading.task] = reading
        bits = (1 << position for position in range(changed_bits.bit_length()))
        self._changed_at.update({bit: now for bit in bits if bit & changed_bits})
        self._last_change = now

    def take(self, readings: Iterable[ClockReading]) -> list[Usage]:
        """A reading closes a span, and carries the name and targets that held during it."""
        usage = []
        for reading in sorted(readings, key=attrgetter("time", "is_final")):
            last = self._last.get(reading.task)
            # A final reading may come so late that the task is another thread's by now.
            if reading.time < (self._started if last is None else max(self._started, last.born)):
                continue
            now, before = reading.times, self._start_of_span(reading)
            if now.cpu_ns < before.cpu_ns:
                continue
            # A final one stays too. Another may follow it, and must not count from the birth again.
            self._last[reading.task] = reading
            weight = reading.stands_for
            cpu_ns = weight * (now.cpu_ns - before.cpu_ns)
            runqueue_ns = weight * max(now.runqueue_ns - before.runqueue_ns, 0)
            _, thread, targets = reading.identity
            if reading.time < self._last_change:
                targets &= ~sum(bit for bit, at in self._changed_at.items() if reading.time < at)
            if targets and (cpu_ns or runqueue_ns):
                stints = weight * ((now.stints - before.stints) % 2**32)
                usage.append(Usage(targets, thread, cpu_ns, runqueue_ns, stints))
        return usage

    def forget_unseen_since(self, moment: int) -> None:
        """For threads that have ended, or whose process has left the set."""
        self._last = {task: last for task, last in self._last.items() if last.time >= moment}

    def _start_of_span(self, reading: ClockReading) -> Times:
        last = self._last.get(reading.task)
        # An exec can give a thread its leader's earlier birth. A later one means another thread.
        if last is not None and last.born >= reading.born:
            return max(last.times, reading.skipped)
        if reading.born >= max(self._started, reading.time - self._oldest_unseen_ns):
            return reading.skipped
        return reading.times
