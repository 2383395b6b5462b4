"""The time that a target loses for each sample of 30 native frames.

The target reads the clock in a loop, so each interrupt is a gap between two readings. The time lost
is the sum of the gaps, less that of a run with no profiler, over the number of samples.
"""

from functools import partial
from types import SimpleNamespace

from tests.bench import harness, profilers
from tests.bench.harness import at_most, ratios
from tests.bench.profilers import ACCURACY_COLUMNS
from tests.live.workloads import build

GPERFTOOLS_MAX_RATE = 4000
CHAIN = ["main", *(f"level_{number}" for number in range(1, 31))]
COLUMNS = {
    "microseconds": ("µs lost for each sample", ".1f"),
    "median_gap": ("median gap, µs", ".1f"),
    **ACCURACY_COLUMNS,
}


def is_whole(stack):
    return [name for name in stack if name in CHAIN] == CHAIN


def figures(run, alone):
    rate = run.rate * (1 + (run.time_error or 0))
    return SimpleNamespace(
        microseconds=(run.truth["lost_share"] - alone.truth["lost_share"]) / rate * 1e6,
        median_gap=run.truth["median_gap_ns"] / 1e3,
        **{name: getattr(run, name) for name in ACCURACY_COLUMNS},
    )


def benchmark(*, rounds=5, seconds=0.75, rate=4999):
    with profilers.one_cpu_apart() as pinned:

        def under(profiler, *compiler_flags, rate=rate, environment=None):
            command = [*pinned, build("bench/gaps.c", *compiler_flags), seconds]
            return partial(profilers.profile, command, profiler, rate, is_whole, environment)

        perf_fp, capped = partial(profilers.perf, call_graph="fp"), min(rate, GPERFTOOLS_MAX_RATE)
        contenders = {
            "alone": under(profilers.nothing),
            "empty BPF program": under(profilers.empty_program),
            "tidprof": under(profilers.tidprof),
            "perf, DWARF": under(partial(profilers.perf, call_graph="dwarf")),
            "perf, frame pointers": under(perf_fp),
            "the same, target rebuilt with them": under(perf_fp, "-fno-omit-frame-pointer"),
            "gperftools": under(
                profilers.gperftools,
                rate=capped,
                environment=profilers.gperftools_environment(capped),
            ),
        }
        runs = harness.alternate(rounds, contenders)
    alone = runs.pop("alone")
    results = {name: list(map(figures, each, alone)) for name, each in runs.items()}
    harness.print_spreads("profiler", results, COLUMNS)
    ratio = ratios(results["tidprof"], results["perf, DWARF"], "microseconds")
    return [at_most("time lost for each sample, against perf DWARF", ratio, 1, ".2f", "x")]


if __name__ == "__main__":
    harness.main(benchmark)
