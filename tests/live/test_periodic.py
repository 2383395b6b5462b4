"""A program that repeats at exactly the rate of sampling."""

from collections import Counter

import tidprof
from tests.live.running import Running
from tests.live.workloads import build

RATE, SHARE = 999, 0.3
# If 97 runs in 100 are within noise, fewer of these are so less than once in ten million times.
RUNS, GOOD_RUNS = 8, 3


def is_within_noise(pid):
    samples = Counter()
    for (_, stack), weight in tidprof.record(pid, duration=0.4, frequency=RATE).stacks.items():
        samples.update({frame.function: weight.samples for frame in stack.frames})
    total = samples["first"] + samples["second"]
    deviation = (total * SHARE * (1 - SHARE)) ** 0.5
    return total > 50 and abs(samples["first"] - SHARE * total) <= 3 * deviation


def test_the_shares_are_right():
    with Running(build("periodic.c"), round(1e9 / RATE)) as workload:
        workload.await_line("ready")
        good = 0
        for _ in range(RUNS):
            if (good := good + is_within_noise(workload.pid)) == GOOD_RUNS:
                break

    assert good == GOOD_RUNS
