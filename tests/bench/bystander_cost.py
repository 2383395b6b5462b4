"""What a sample costs a thread that is outside the target set, against an empty BPF program.

The figure is the median gap in that thread's readings of the clock. Rounds are short and many,
since the machine's own speed drifts by more than the difference.
"""

import contextlib
from functools import partial
from types import SimpleNamespace

from tests.bench import harness, profilers
from tests.bench.harness import Spread, at_most
from tests.live.running import Running
from tests.live.workloads import build
from tidprof.pipeline.startup import open_sampler
from tidprof.targets.globs import compile_glob
from tidprof.targets.target import Target, find_process


@contextlib.contextmanager
def choosing(sampler, target, _run):
    sampler.selection.choose([target])
    sampler.timers.switch(on=True)
    yield
    sampler.timers.switch(on=False)


def benchmark(*, rounds=300, seconds=0.008, rate=4999):
    with (
        profilers.one_cpu_apart() as pinned,
        Running("sleep", 3600) as sleeper,
        contextlib.closing(open_sampler(rate)) as sampler,
        Running(*pinned, build("bench/gaps.c"), seconds, "again") as bystander,
    ):

        def median_gap(profiler):
            with profiler(SimpleNamespace(rate=rate)):
                bystander.send()
                return bystander.await_json()["median_gap_ns"] / 1e3

        targets = {
            "by PID": Target(processes=(find_process(sleeper.pid),)),
            "by name": Target(process_globs=(compile_glob(b"no-such-*"),)),
            "by unit": Target(units=(b"no-such.service",)),
        }
        contenders = {"empty BPF program": partial(median_gap, profilers.empty_program)}
        for name, target in targets.items():
            contenders[name] = partial(median_gap, partial(choosing, sampler, target))
        gaps = harness.alternate(rounds, contenders)
    floors = gaps["empty BPF program"]
    results = {
        name: [SimpleNamespace(gap=gap, more=gap - f) for gap, f in zip(each, floors, strict=True)]
        for name, each in gaps.items()
    }
    columns = {"gap": ("median gap, µs", ".2f"), "more": ("above the empty program, µs", ".2f")}
    harness.print_spreads("targets chosen", results, columns)
    excess = {name: Spread.of(result.more for result in results[name]) for name in targets}
    return [
        at_most(f"a sample outside a set chosen {name}", excess[name], 0.3, ".2f", " µs")
        for name in targets
    ]


if __name__ == "__main__":
    harness.main(benchmark)
