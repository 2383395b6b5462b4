"""Holds sampled time to the CPU clocks.

The timer runs on while a hypervisor holds a CPU, and the clocks stop. An excess that stolen time
covers therefore proves nothing either way: the test is run again, and must meet the same bounds.
"""

import time
from dataclasses import dataclass

from tidprof.process import procfs

_stolen_before = 0
# For the whole run, so that it still ends on a host that is never calm.
_seconds_left_to_wait = 600


class TimeWasStolen(AssertionError):
    pass


def begin_test():
    global _stolen_before
    _stolen_before = procfs.stolen_ns()


def await_calm_host():
    """Only a CPU that has work can have time stolen, so this spins."""
    global _seconds_left_to_wait
    while _seconds_left_to_wait > 0:
        before, end = procfs.stolen_ns(), time.monotonic() + 5
        while time.monotonic() < end:
            pass
        if procfs.stolen_ns() - before < 0.03 * 5e9:
            return
        _seconds_left_to_wait -= 5


def repeat_if_stolen(seconds, problem):
    """For a result that is out of bounds by this much time, if that is above 0."""
    stolen = (procfs.stolen_ns() - _stolen_before) / 1e9
    if 0 < seconds <= stolen:
        raise TimeWasStolen(f"{problem}, with {stolen:.2f} s stolen")


@dataclass
class Bounds:
    lowest: float
    highest: float
    per_second: float = 1

    def __contains__(self, value):
        repeat_if_stolen((value - self.highest) / self.per_second, f"{value} is above {self}")
        return self.lowest <= value <= self.highest


def near(seconds, rel):
    """The sampled seconds that this much CPU time may give."""
    return Bounds(seconds * (1 - rel), seconds * (1 + rel))


def about(seconds, rate):
    """The numbers of samples that this much CPU time may give, on a CPU that is shared."""
    expected = seconds * rate
    margin = 0.05 * expected + 4 * expected**0.5
    return Bounds(round(expected - margin), round(expected + margin), rate)
