"""All the CPU time that it takes to turn ten seconds of node at 999 Hz into named stacks.

node writes a perf map, without which perf names none of its JavaScript.
"""

from functools import partial

from tests.bench import harness, profilers
from tests.bench.harness import at_most, ratios
from tests.bench.profilers import ACCURACY_COLUMNS
from tests.live.tools import tool
from tests.live.workloads import WORKLOADS

COLUMNS = {
    "cpu_seconds": ("CPU, s", ".2f"),
    "peak_megabytes": ("peak memory, MB", ".0f"),
    **ACCURACY_COLUMNS,
}


def is_whole(stack):
    """Whether it reaches the start of node or of a thread. perf never gets to _start itself."""
    return any(name and name.startswith(("node::Start", "start_thread")) for name in stack)


def benchmark(*, rounds=3, seconds=10, rate=999):
    command = [tool("node-20", "node"), "--perf-basic-prof", WORKLOADS / "node/chain.js", seconds]
    contenders = {
        "tidprof": profilers.tidprof,
        "tidprof, `--no-runtimes`": partial(
            profilers.tidprof, flags=("--no-source", "--no-runtimes")
        ),
        "perf, DWARF": partial(profilers.perf, call_graph="dwarf"),
        "perf, frame pointers": partial(profilers.perf, call_graph="fp"),
    }
    runs = {
        name: partial(profilers.profile, command, profiler, rate, is_whole)
        for name, profiler in contenders.items()
    }
    profilers.profile([*command[:-1], 0.5], profilers.tidprof, rate)  # so that none is a first run
    results = harness.alternate(rounds, runs)
    harness.print_spreads("profiler", results, COLUMNS)
    ratio = ratios(results["tidprof"], results["perf, DWARF"], "cpu_seconds")
    return [at_most("CPU for ten seconds of node, against perf DWARF", ratio, 0.75, ".2f", "x")]


if __name__ == "__main__":
    harness.main(benchmark)
