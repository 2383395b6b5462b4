"""What the agent costs on a busy node process at 99 Hz."""

import os
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.live.running import Running
from tests.live.service.serving import serving
from tests.live.tools import tool
from tests.live.workloads import WORKLOADS


class Cost(NamedTuple):
    start_seconds: float
    share_of_a_core: float
    resident_megabytes: float
    share_of_walks_in_kernel: float
    share_of_whole_stacks: float


def cpu_seconds(pid):
    tasks = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def measure(pid, *arguments, warm_up=15, seconds=15):
    """Serve one running process. Memory is the peak; the other shares are after the warm-up."""
    began = time.monotonic()
    with serving("-p", pid, *arguments) as served:
        started = time.monotonic()
        time.sleep(warm_up)
        first = served.scrape()
        since, used = time.monotonic(), cpu_seconds(served.pid)
        time.sleep(seconds)
        last = served.scrape()
        share = (cpu_seconds(served.pid) - used) / (time.monotonic() - since)
        peak = Path(f"/proc/{served.pid}/status").read_text().partition("VmHWM:")[2].split()[0]

    def share_of(name, **labels):
        part = last.total(name, **labels) - first.total(name, **labels)
        return part / (last.total(name) - first.total(name))

    return Cost(
        started - began,
        share,
        int(peak) / 1024,
        share_of("tidprof_walks_total", finished_by="kernel"),
        share_of("tidprof_stacks_total", outcome="whole"),
    )


def main():
    command = [tool("node-20", "node"), "--perf-basic-prof", WORKLOADS / "node/chain.js", 600]
    with tempfile.TemporaryDirectory() as directory, Running(*command, cwd=directory) as node:
        node.await_line("ready")
        node.send()
        os.environ["CACHE_DIRECTORY"] = directory  # empty, so that this start is a first one
        cost = measure(node.pid, seconds=30)
    results = {
        f"a first start takes {cost.start_seconds:.2f} s (2 s)": cost.start_seconds <= 2,
        f"{cost.share_of_a_core:.2%} of a core (1%)": cost.share_of_a_core <= 0.01,
        f"{cost.resident_megabytes:.0f} MB resident (120 MB)": cost.resident_megabytes <= 120,
        f"{cost.share_of_walks_in_kernel:.1%} of walks finish in the kernel (90%)": (
            cost.share_of_walks_in_kernel > 0.9
        ),
    }
    for text, is_met in results.items():
        print("ok  " if is_met else "MISS", text)
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
