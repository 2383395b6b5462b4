"""How much slower a Python program runs while its Python and native frames are sampled at 99 Hz.

The program reads the clock in a loop, and adds up the gaps, less those of a run with no profiler.
"""

import sys
from functools import partial
from types import SimpleNamespace

from tests.bench import harness, profilers
from tests.bench.harness import at_most, ratios
from tests.bench.profilers import ACCURACY_COLUMNS
from tests.live.workloads import WORKLOADS

COLUMNS = {"slowdown": ("slowdown", ".2%"), **ACCURACY_COLUMNS}
CHAIN = ["<module>", *["descend", "through_native_code"] * 9, "descend"]


def is_whole(stack):
    return [name for name in stack if name in CHAIN] == CHAIN


def figures(run, alone):
    slowdown = run.truth["lost_share"] - alone.truth["lost_share"]
    return SimpleNamespace(slowdown=slowdown, **{n: getattr(run, n) for n in ACCURACY_COLUMNS})


def benchmark(*, rounds=5, seconds=2.0, rate=99):
    with profilers.one_cpu_apart() as pinned:
        command = [*pinned, sys.executable, WORKLOADS / "bench/gaps.py", seconds]
        contenders = {
            "alone": profilers.nothing,
            "tidprof": profilers.tidprof,
            "`py-spy --native`": partial(profilers.py_spy, flags=["--native"]),
        }
        runs = harness.alternate(
            rounds,
            {
                name: partial(profilers.profile, command, profiler, rate, is_whole)
                for name, profiler in contenders.items()
            },
        )
    alone = runs.pop("alone")
    results = {name: list(map(figures, each, alone)) for name, each in runs.items()}
    harness.print_spreads("profiler", results, COLUMNS)
    ratio = ratios(results["tidprof"], results["`py-spy --native`"], "slowdown")
    return [at_most("slowdown of Python, against `py-spy --native`", ratio, 0.1, ".2f", "x")]


if __name__ == "__main__":
    harness.main(benchmark)
