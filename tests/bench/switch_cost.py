"""How much the wall mode slows a target that switches about 100,000 times a second."""

import statistics
import sys

from tests.live.recording import record_workload
from tests.live.running import Running
from tests.live.workloads import build

ROUNDS, SECONDS, LIMIT = 7, 2, 0.10


def alone(command):
    with Running(*command) as workload:
        workload.await_line("ready")
        workload.send()
        return workload.await_json()


def cpu_per_switch(truth):
    """Both threads share one CPU, so the hooks' time is in theirs, and other load is not."""
    return truth["cpu"] / (2 * truth["exchanges"])


def main():
    command = [build("waits.c"), "paced", SECONDS]
    rounds = [
        (alone(command), record_workload(command, "--mode", "wall", rate=99).truth)
        for _ in range(ROUNDS)
    ]
    rate = statistics.median(1 / cpu_per_switch(bare) for bare, _ in rounds)
    added = sorted(cpu_per_switch(sampled) - cpu_per_switch(bare) for bare, sampled in rounds)
    slowdown = statistics.median(added) * 100_000
    print(f"the target switches {rate:,.0f} times a second")
    print(f"each switch costs {added[0] * 1e6:.2f} to {added[-1] * 1e6:.2f} µs more")
    print(
        "ok  " if slowdown <= LIMIT else "MISS", f"{slowdown:.1%} slower at 100,000 ({LIMIT:.0%})"
    )
    return 0 if slowdown <= LIMIT else 1


if __name__ == "__main__":
    sys.exit(main())
