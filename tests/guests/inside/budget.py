"""BPF keeps to its share of a CPU. Needs clocks that count instructions, so no tick is late."""

import re
import signal
import time
from pathlib import Path

import pytest

from tests.guests.inside.machine import busy
from tests.live.recording import recording


def bpf_seconds(pid):
    """What the kernel has measured of this process's programs."""
    texts = [path.read_text() for path in Path(f"/proc/{pid}/fdinfo").iterdir()]
    return sum(map(int, re.findall(r"run_time_ns:\s*(\d+)", "".join(texts)))) / 1e9


def test_taking_stacks_gets_a_quarter_of_a_cpu_at_most():
    """At this rate, stacks so deep would take most of one.

    A walk is still shorter than the faster timer's period, or it would hide that timer's next tick.
    """
    rate = 1999
    Path("/proc/sys/kernel/bpf_stats_enabled").write_text("1")
    with (
        busy("recursion", 1000) as workload,
        recording("-p", workload.pid, "--no-source", rate=rate) as recorded,
    ):
        start, before = time.monotonic(), bpf_seconds(recorded.tidprof.pid)
        time.sleep(3)
        share = (bpf_seconds(recorded.tidprof.pid) - before) / (time.monotonic() - start)
        recorded.tidprof.process.send_signal(signal.SIGINT)
    Path("/proc/sys/kernel/bpf_stats_enabled").write_text("0")

    total = recorded.summary["total"]
    assert 0.2 < share < 0.3
    assert recorded.summary["lost"]["over_budget"] > rate
    ticks = total["samples"] + total["lost_samples"]
    assert ticks / rate == pytest.approx(total["accounted_cpu_seconds"], rel=0.1)
