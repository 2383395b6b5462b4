"""What it costs `serve` to choose one pool of a JVM by name, among few threads and among many.

The other threads have the same first 15 bytes as the pool, and all of them run now and then.
"""

import time
from functools import partial

from tests.bench import harness, serve_cost
from tests.bench.harness import at_most, ratios
from tests.live.running import Running, run_tidprof
from tests.live.test_hotspot import JAVA, jdk_tool

POOL = "kafka-consumer-orders-*"
FEW, MANY = 20, 2000


def crowd(threads):
    jvm = Running(jdk_tool(17, "java"), JAVA / "Crowd.java", threads)
    jvm.await_line("ready")
    return jvm


def cost_among(threads, warm_up, seconds):
    with crowd(threads) as jvm:
        return serve_cost.measure_alone(jvm.pid, "--thread", POOL, warm_up=warm_up, seconds=seconds)


def seconds_to_dump(threads, rounds, *options):
    with crowd(threads) as jvm:
        times = []
        for _ in range(1 + rounds):
            began = time.monotonic()
            assert run_tidprof("dump", "-p", jvm.pid, *options).status == 0
            times.append(time.monotonic() - began)
    return harness.Spread.of(times[1:])  # the first fills the cache of programs


def benchmark(*, rounds=3, seconds=20.0, warm_up=20.0):
    contenders = {n: partial(cost_among, n, warm_up, seconds) for n in (FEW, MANY)}
    costs = harness.alternate(rounds, contenders)
    fields = ("share_of_a_core", "samples_a_second", "megabytes")
    harness.print_spreads("threads", costs, {f: serve_cost.COLUMNS[f] for f in fields})
    dumps = {threads: seconds_to_dump(threads, 2 * rounds) for threads in (FEW, 200, MANY)}
    harness.print_table(("threads", "`dump`, s"), [(n, f"{s:.2f}") for n, s in dumps.items()])
    growth = ratios(costs[MANY], costs[FEW], "share_of_a_core")
    return [
        at_most(f"one pool among {MANY:,} threads, against {FEW}", growth, 2, ".2f"),
        at_most("`dump` of a JVM with 200 threads", dumps[200], 1, ".2f", " s"),
    ]


if __name__ == "__main__":
    harness.main(benchmark)
