"""Holds sampled time to the CPU clocks.

The timer runs on while a hypervisor holds a CPU, and the clocks stop. An excess that stolen time
covers therefore proves nothing either way: the test is run again, and must meet the same bounds.
"""

from dataclasses import dataclass

from tidprof.process import procfs

_stolen_before = 0


class TimeWasStolen(AssertionError):
    pass


def begin_test():
    global _stolen_before
    _stolen_before = procfs.stolen_ns()


@dataclass
class Bounds:
    lowest: float
    highest: float
    per_second: float = 1

    def __contains__(self, value):
        stolen = (procfs.stolen_ns() - _stolen_before) / 1e9
        if 0 < value - self.highest <= stolen * self.per_second:
            raise TimeWasStolen(f"{value} is above {self}, with {stolen:.2f} s stolen")
        return self.lowest <= value <= self.highest


def near(seconds, rel):
    """The sampled seconds that this much CPU time may give."""
    return Bounds(seconds * (1 - rel), seconds * (1 + rel))


def about(seconds, rate):
    """The numbers of samples that this much CPU time may give, on a CPU that is shared."""
    expected = seconds * rate
    margin = 0.05 * expected + 4 * expected**0.5
    return Bounds(round(expected - margin), round(expected + margin), rate)
