"""What `serve` costs on one busy node process at 99 Hz, once it has settled."""

import time
from typing import NamedTuple

from tests.bench import harness, usage
from tests.bench.harness import at_most, spread
from tests.live.running import Running
from tests.live.service.serving import serving
from tests.live.tools import tool
from tests.live.workloads import WORKLOADS


class Cost(NamedTuple):
    """One round: the time between two scrapes, and one of the two."""

    share_of_a_core: float
    samples_a_second: float
    megabytes: float
    map_megabytes: float
    share_in_kernel: float
    share_whole: float
    history_megabytes_a_day: float


def measure(pid, *arguments, warm_up, rounds, seconds):
    """Serves a running process, and returns a Cost for each round."""
    with serving("-p", pid, *arguments) as served:
        time.sleep(warm_up / 2)
        served.scrape()  # the first one imports what scrapes need
        time.sleep(warm_up / 2)
        return [_round(served, seconds) for _ in range(rounds)]


def _round(served, seconds):
    first = served.scrape()
    began, used = time.monotonic(), usage.cpu_seconds(served.pid)
    time.sleep(seconds)
    last = served.scrape()
    used, elapsed = usage.cpu_seconds(served.pid) - used, time.monotonic() - began

    def added(name, **labels):
        return last.total(name, **labels) - first.total(name, **labels)

    return Cost(
        used / elapsed,
        added("tidprof_stacks_total") / elapsed,
        usage.family_megabytes(served.pid),
        usage.map_megabytes(served.pid),
        added("tidprof_walks_total", finished_by="kernel") / added("tidprof_walks_total"),
        added("tidprof_stacks_total", outcome="whole") / added("tidprof_stacks_total"),
        added("tidprof_history_bytes") / elapsed * 86400 / 1e6,
    )


COLUMNS = {
    "share_of_a_core": ("share of a core", ".2%"),
    "samples_a_second": ("samples a second", ".0f"),
    "megabytes": ("resident, MB", ".0f"),
    "map_megabytes": ("BPF maps, MB", ".1f"),
    "share_in_kernel": ("walks finished in the kernel", ".1%"),
    "share_whole": ("whole stacks", ".1%"),
    "history_megabytes_a_day": ("history, MB a day", ".0f"),
}


def benchmark(*, rounds=2, seconds=20.0, warm_up=30.0):
    with Running(tool("node-20", "node"), WORKLOADS / "node/chain.js", 86400) as node:
        node.await_line("ready")
        node.send()
        costs = measure(node.pid, warm_up=warm_up, rounds=rounds, seconds=seconds)
    harness.print_spreads("target", {"node 20": costs}, COLUMNS)
    return [
        at_most("`serve`: CPU", spread(costs, "share_of_a_core"), 0.003, ".2%", " of a core"),
        at_most("`serve`: resident memory", spread(costs, "megabytes"), 80, ".0f", " MB"),
        at_most("`serve`: BPF maps", spread(costs, "map_megabytes"), 32, ".1f", " MB"),
    ]


if __name__ == "__main__":
    harness.main(benchmark)
