"""What a running child of the benchmark uses, with all its own children."""

import contextlib
import os
import time
from pathlib import Path
from typing import NamedTuple

from tests.live.running import PATIENCE_SECONDS
from tidprof.process.procfs import TICKS_PER_SECOND


class Spent(NamedTuple):
    cpu_seconds: float = 0
    peak_megabytes: float = 0


def await_end(running, statuses=(0,)):
    """What the child spent in its whole life. It must not have much left to print."""
    peak, deadline = 0, time.monotonic() + PATIENCE_SECONDS
    # wait4's own peak would count the memory of this process, from before the child's exec.
    while not (ended := os.wait4(running.pid, os.WNOHANG))[0]:
        assert time.monotonic() < deadline, f"{running.process.args} does not end"
        peak = max(peak, megabytes(running.pid, "VmHWM"))
        time.sleep(0.02)
    running.process.returncode = os.waitstatus_to_exitcode(ended[1])
    assert running.finish() in statuses, running.stderr
    return Spent(ended[2].ru_utime + ended[2].ru_stime, peak)


def family(pid):
    members = [pid]
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):  # that thread or child has just ended
            members += [each for c in children.read_text().split() for each in family(int(c))]
    return members


def cpu_seconds(pid):
    """Finished threads and children count too."""
    total = 0.0
    for member in family(pid):
        with contextlib.suppress(OSError):
            fields = Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split()
            total += (int(fields[13]) + int(fields[14])) / TICKS_PER_SECOND
            total += time.clock_gettime(~member << 3 | 2)  # the id of a process's CPU clock
    return total


def megabytes(pid, field="VmRSS"):
    """Of one process. `field` is a line of /proc/PID/status."""
    return int(_fields(f"/proc/{pid}/status").get(field, "0").split()[0]) * 1024 / 1e6


def family_megabytes(pid):
    return sum(map(megabytes, family(pid)))


def descriptors(pid, kind):
    """The kernel's facts on each open "bpf-map", "bpf-prog" or "[perf_event]", by number."""
    found = {}
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            if os.readlink(link) == f"anon_inode:{kind}":
                found[int(link.name)] = _fields(f"/proc/{pid}/fdinfo/{link.name}")
    return found


def map_megabytes(pid):
    """Exact from Linux 6.4 on. Earlier kernels report a full map, and nothing for a ring."""
    sizes = {each["map_id"]: int(each["memlock"]) for each in descriptors(pid, "bpf-map").values()}
    return sum(sizes.values()) / 1e6


def _fields(path):
    lines = (line.partition(":") for line in Path(path).read_text().splitlines())
    return {key: value.strip() for key, _, value in lines}
