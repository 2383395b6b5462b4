"""Holds sampled time to the CPU clocks.

The timer runs on while a hypervisor holds a CPU, and the clocks stop. An excess that stolen time
covers therefore proves nothing either way: the test is run again, and must meet the same bounds.
"""

import time
from dataclasses import dataclass

from tests.live import chance
from tidprof.process import procfs

# What the timer and the clocks may truly differ by, as when a late timer skips a tick.
_BIAS = 0.02
# How long a busy thread keeps a CPU on average, at the least. The scheduler's slices are longer.
_STINT_SECONDS = 0.001

_stolen_before = 0
# For all of a worker's tests, so that it still ends on a host that is never calm.
_seconds_left_to_wait = 120


class TimeWasStolen(AssertionError):
    pass


def begin_test():
    global _stolen_before
    _stolen_before = procfs.read_host_time().stolen_ns


def await_calm_host():
    """Only a CPU that has work can have time stolen, so this spins."""
    global _seconds_left_to_wait
    while _seconds_left_to_wait > 0:
        before, end = procfs.read_host_time().stolen_ns, time.monotonic() + 5
        while time.monotonic() < end:
            pass
        if procfs.read_host_time().stolen_ns - before < 0.03 * 5e9:
            return
        _seconds_left_to_wait -= 5


@dataclass
class Bounds:
    lowest: float
    highest: float
    per_second: float

    def __contains__(self, value):
        excess = (value - self.highest) / self.per_second
        stolen = (procfs.read_host_time().stolen_ns - _stolen_before) / 1e9
        if 0 < excess <= stolen:
            raise TimeWasStolen(f"{value} is above {self}, with {stolen:.2f} s stolen")
        return self.lowest <= value <= self.highest


def about(seconds, rate, stint_seconds=_STINT_SECONDS):
    """The numbers of samples that this much CPU time may give."""
    expected = seconds * rate
    margin = _BIAS * expected + chance.tick_margin(expected, seconds / stint_seconds)
    return Bounds(expected - margin, expected + margin, rate)


def near(seconds, rate, stint_seconds=_STINT_SECONDS):
    """The same, as sampled seconds."""
    samples = about(seconds, rate, stint_seconds)
    return Bounds(samples.lowest / rate, samples.highest / rate, 1)
