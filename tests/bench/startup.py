"""The time from starting `tidprof record` until it samples, with and without its cache."""

import os
import tempfile
import time
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from tests.bench import harness
from tests.bench.harness import at_most, spread
from tests.guests.packages import Packages
from tests.live.running import TIDPROF, Running
from tests.live.tools import tool
from tests.live.workloads import WORKLOADS, build


def seconds_to_start(tidprof, pid, cache):
    command = [*tidprof, "record", "-p", pid, "-o", Path(cache, "a.folded")]
    began = time.monotonic()
    with Running(*command, env=os.environ | {"CACHE_DIRECTORY": cache}) as running:
        running.await_line("sampling at", stream="stderr")
        return time.monotonic() - began


def two_starts(tidprof, *command):
    with tempfile.TemporaryDirectory() as cache, Running(*command) as workload:
        workload.await_line("ready")
        first, second = (seconds_to_start(tidprof, workload.pid, cache) for _ in range(2))
    return SimpleNamespace(first=first, second=second)


def benchmark(*, rounds=5):
    targets = {
        "a C program": (build("bench/gaps.c"), 1),
        "node 20": (tool("node-20", "node"), WORKLOADS / "node/chain.js", 1),
    }
    with tempfile.TemporaryDirectory() as directory:
        installs = {"tarball": [Packages(Path(directory)).tree() / "bin/tidprof"], "pip": TIDPROF}
        contenders = {
            f"{install}, {target}": partial(two_starts, tidprof, *command)
            for install, tidprof in installs.items()
            for target, command in targets.items()
        }
        contenders["pip, node 20"]()  # which compiles the agent's modules, as an install would
        results = harness.alternate(rounds, contenders)
    columns = {"first": ("first start, s", ".2f"), "second": ("later starts, s", ".2f")}
    harness.print_spreads("install and target", results, columns)
    return [
        at_most(f"{which} start, {name}", spread(runs, which), limit, ".2f", " s")
        for name, runs in results.items()
        for which, limit in (("first", 1.5), ("second", 0.4))
    ]


if __name__ == "__main__":
    harness.main(benchmark)
