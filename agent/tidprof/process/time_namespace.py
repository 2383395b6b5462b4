"""How far the agent's clocks are from the kernel's own, if it runs in a time namespace.

/proc and the clocks apply these offsets. BPF and perf records do not, so tidprof adds them there.
"""

import os
from typing import NamedTuple

from tidprof.process import procfs


class ClockOffsets(NamedTuple):
    """What the agent's time namespace adds to each of the kernel's clocks."""

    monotonic_ns: int = 0
    boot_ns: int = 0


def _read_offsets() -> ClockOffsets:
    rows = map(bytes.split, (procfs.read_file(os.getpid(), "timens_offsets") or b"").splitlines())
    return ClockOffsets(*(int(seconds) * 10**9 + int(rest) for _, seconds, rest in rows))


OFFSETS = _read_offsets()
