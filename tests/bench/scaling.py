"""How `record`'s CPU time and memory grow with ten times the processes, threads, stacks or time."""

from functools import partial
from types import SimpleNamespace

from tests.bench import harness, profilers
from tests.bench.harness import at_least, at_most, ratios
from tests.live.workloads import build

BASE = {"processes": 10, "threads": 10, "distinct stacks": 200, "run time": 2}
COLUMNS = {
    "cpu_seconds": ("CPU after the start, s", ".2f"),
    "megabytes": ("peak memory, MB", ".0f"),
    "share_whole": ("whole stacks", ".1%"),
}


def is_whole(stack):
    return stack[:1] in (("_start",), ("clone3",), ())


def cost(sizes, rate):
    profiler = partial(profilers.tidprof, flags=("--no-source", "--children"))
    run = profilers.profile([build("bench/scaled.c"), *sizes.values()], profiler, rate, is_whole)
    return SimpleNamespace(
        cpu_seconds=run.cpu_seconds - run.start_cpu_seconds,
        megabytes=run.peak_megabytes,
        share_whole=run.share_whole,
    )


def benchmark(*, rounds=2, rate=999):
    base = ", ".join(f"{name} {size}" for name, size in BASE.items()) + " s"
    larger = {f"ten times the {name}": BASE | {name: 10 * size} for name, size in BASE.items()}
    contenders = {name: partial(cost, each, rate) for name, each in ({base: BASE} | larger).items()}
    results = harness.alternate(rounds, contenders)
    harness.print_spreads("workload", results, COLUMNS)
    crowds = results["ten times the processes"] + results["ten times the threads"]
    crowded = min(each.share_whole for each in crowds)
    return [at_least("whole stacks of 1,000 runnable threads", crowded, 0.97, ".1%")] + [
        at_most(
            f"CPU for {name}", ratios(results[name], results[base], "cpu_seconds"), 10, ".1f", "x"
        )
        for name in larger
    ]


if __name__ == "__main__":
    harness.main(benchmark)
