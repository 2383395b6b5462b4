"""What `serve` costs on one busy node process at 99 Hz, once it has settled."""

import tempfile
import time
from typing import NamedTuple

from tests.bench import baseline, harness, usage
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
    share_named: float
    history_megabytes_a_day: float


def measure(pid, rate, *, warm_up, rounds, seconds):
    """Serves a running process twice over. Returns each round's Cost, now and for the baseline."""
    with (
        tempfile.TemporaryDirectory() as directory,
        serving("-p", pid, "-F", rate, env=baseline.environment(directory)) as earlier,
        serving("-p", pid, "-F", rate) as present,
    ):
        time.sleep(warm_up / 2)
        for served in (present, earlier):
            served.scrape()  # the first one imports what scrapes need
        time.sleep(warm_up / 2)
        costs = [], []
        for _ in range(rounds):
            starts = [_start(served) for served in (present, earlier)]
            time.sleep(seconds)
            for own, start in zip(costs, starts, strict=True):
                own.append(_cost_since(*start))
        return costs


def measure_alone(pid, *options, warm_up, seconds):
    """One round, with no baseline."""
    with serving("-p", pid, *options) as served:
        time.sleep(warm_up / 2)
        served.scrape()
        time.sleep(warm_up / 2)
        start = _start(served)
        time.sleep(seconds)
        return _cost_since(*start)


def _start(served):
    return served, served.scrape(), time.monotonic(), usage.cpu_seconds(served.pid)


def _cost_since(served, first, began, used):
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
        1 - added("tidprof_unnamed_samples_total") / added("tidprof_stacks_total"),
        added("tidprof_history_bytes") / elapsed * 86400 / 1e6,
    )


COLUMNS = {
    "share_of_a_core": ("share of a core", ".2%"),
    "samples_a_second": ("samples a second", ".0f"),
    "megabytes": ("resident, MB", ".0f"),
    "map_megabytes": ("BPF maps, MB", ".1f"),
    "share_in_kernel": ("walks finished in the kernel", ".1%"),
    "share_whole": ("whole stacks", ".1%"),
    "share_named": ("named leaves", ".1%"),
    "history_megabytes_a_day": ("history, MB a day", ".0f"),
}


def benchmark(*, rounds=2, seconds=30.0, warm_up=60.0):
    with Running(tool("node-20", "node"), WORKLOADS / "node/chain.js", 86400) as node:
        node.await_line("ready")
        node.send()
        costs, before = measure(node.pid, 99, warm_up=warm_up, rounds=rounds, seconds=seconds)
    harness.print_spreads("target", {"node 20": costs, f"with {baseline.COMMIT}": before}, COLUMNS)
    return [
        at_most("`serve`: CPU", spread(costs, "share_of_a_core"), 0.0025, ".2%", " of a core"),
        at_most("`serve`: resident memory", spread(costs, "megabytes"), 70, ".0f", " MB"),
        at_most("`serve`: BPF maps", spread(costs, "map_megabytes"), 32, ".1f", " MB"),
    ]


if __name__ == "__main__":
    harness.main(benchmark)
