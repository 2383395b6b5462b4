"""How many samples the agent can take in: real ones, replayed as from 256 busy CPUs at 99 Hz.

A real `tidprof serve` warms up on the workloads. Their next samples are held back, and the
workloads are stopped. Those samples are then written to the agent's ring with fresh times, over
and over. Each CPU has a thread of its own, in one of the workloads.
"""

import contextlib
import itertools
import math
import signal
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from tests.bench import harness, usage
from tests.bench.harness import at_most, spread
from tests.bench.relay import FIRST_TID, RATE, relaying
from tests.live.running import Running
from tests.live.tools import tool
from tests.live.workloads import WORKLOADS
from tidprof.formats.pprof import reader as pprof_reader

CAPTURE_RATE = 1999
WANTED_A_SECOND = 25_000
COLUMNS = {
    "microseconds": ("µs a sample", ".1f"),
    "share_of_a_core": ("share of a core at 25,000 a second", ".0%"),
    "samples": ("taken in", ",.0f"),
    "lost": ("lost in the ring", ",.0f"),
    "share_whole": ("whole stacks", ".1%"),
    "share_named": ("named leaves", ".1%"),
    "megabytes": ("resident, MB", ".0f"),
}


def commands(directory):
    sources = [WORKLOADS / f"java/{name}.java" for name in ("Calls", "Churn", "Workload")]
    javac = [WORKLOADS / "java/Javac.java", "-proc:none", "-d", directory, *sources]
    return {
        "node": [tool("node-22", "node"), WORKLOADS / "bench/web.js"],
        "python": [sys.executable, WORKLOADS / "bench/unparse.py"],
        "java": [tool("jdk-21", "java"), *javac],
        "native": ["perl", WORKLOADS / "bench/words.pl"],
    }


class Intake(NamedTuple):
    samples: float
    lost: float
    cpu_seconds: float
    share_whole: float
    share_named: float
    megabytes: float

    @property
    def microseconds(self):
        return self.cpu_seconds / self.samples * 1e6

    @property
    def share_of_a_core(self):
        """At the wanted rate, even if some samples were lost."""
        return self.cpu_seconds / self.samples * WANTED_A_SECOND


def capture(relay, workloads, samples, warm_up):
    """Returns an equal number of samples of each workload, and leaves them all stopped."""
    relay.set_real_rate(CAPTURE_RATE)
    pools, warm_at = defaultdict(list), time.monotonic() + warm_up
    running, each = list(workloads), samples // len(workloads)
    while running:
        time.sleep(0.02)
        for pid, new in relay.capture(holds_back=time.monotonic() > warm_at).items():
            pools[pid] += new
        for workload in list(running):
            assert workload.process.poll() is None, workload.finish() or workload.stderr
            if len(pools[workload.pid]) >= each:
                workload.process.send_signal(signal.SIGSTOP)
                running.remove(workload)
    relay.set_real_rate(RATE)
    return [pools[workload.pid][:each] for workload in workloads]


def settled_scrape(relay):
    """Once the agent has counted all that it was sent."""
    return relay.served.scrape_until(lambda s: s.total("tidprof_stacks_total") >= relay.sent)


def replay(relay, sources, periods):
    served, first = relay.served, settled_scrape(relay)
    used, lost = usage.cpu_seconds(served.pid), relay.lost
    relay.play(sources, periods)
    last = settled_scrape(relay)
    used = usage.cpu_seconds(served.pid) - used

    def added(name, **labels):
        return last.total(name, **labels) - first.total(name, **labels)

    samples = added("tidprof_stacks_total")
    return Intake(
        samples,
        relay.lost - lost + added("tidprof_samples_lost_total"),
        used,
        added("tidprof_stacks_total", outcome="whole") / samples,
        1 - added("tidprof_unnamed_samples_total") / samples,
        usage.family_megabytes(served.pid),
    )


def sources_for(pools, cpus):
    """A pool shares no factor with its number of CPUs, or each would keep to a few samples."""
    sources = []
    for index, pool in enumerate(pools):
        share = len(range(index, cpus, len(pools)))
        length = next(n for n in range(len(pool), 0, -1) if math.gcd(n, share) == 1)
        sources += [itertools.cycle(pool[:length])] * share
    return sources


def lost_from_history(served, history):
    """Stops the agent. Returns how many samples its full windows left out, and whole windows."""
    windows = served.scrape().total("tidprof_problems_total", kind="history_chunk_dropped")
    served.tidprof.process.terminate()
    assert served.tidprof.finish() == 0, served.tidprof.stderr
    chunks = [pprof_reader.parse(path.read_bytes()) for path in history.rglob("*.pb.gz")]
    assert chunks
    return sum(chunk.lost["too_many_stacks"] for chunk in chunks), windows


def benchmark(
    *,
    rounds=3,
    seconds=10.0,
    warm_up=8.0,
    samples=32_000,
    cpus=256,
    workloads=("node", "python", "java", "native"),
):
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        running = [stack.enter_context(Running(*commands(directory)[name])) for name in workloads]
        relay = stack.enter_context(relaying([each.pid for each in running], cpus, directory))
        harness.progress(f"capturing; the agent's PID is {relay.served.pid}")
        pools = capture(relay, running, samples, warm_up)
        sources = sources_for(pools, cpus)
        harness.progress("first pass")
        first = replay(relay, sources, samples // cpus)
        # Only the replay has threads with such ids.
        seen = pprof_reader.parse(relay.served.get("/profile?format=pprof&last=1h").body)
        distinct = {stack for thread, stack in seen.stacks if thread.tid >= FIRST_TID}
        harness.progress("repeating")
        later = [replay(relay, sources, round(seconds * RATE)) for _ in range(rounds)]
        left_out, windows = lost_from_history(relay.served, directory)
    size = sum(len(each.data) for pool in pools for each in pool) / samples
    print(
        f"{samples:,} samples of {', '.join(workloads)}, of {size:,.0f} bytes on average, "
        f"with {len(distinct):,} distinct stacks. "
        f"The history left out {left_out:,} samples, and {windows:.0f} whole windows.\n"
    )
    harness.print_spreads("samples", {"first pass": [first], "repeated": later}, COLUMNS)
    lost = sum(each.lost for each in (first, *later)) + left_out
    cost = spread(later, "share_of_a_core")
    return [
        at_most("25,000 samples a second: CPU", cost, 0.3, ".0%", " of a core"),
        at_most("25,000 samples a second: memory", spread(later, "megabytes"), 200, ".0f", " MB"),
        at_most("25,000 samples a second: samples lost", lost, 0, ",.0f"),
        at_most("25,000 samples a second: windows lost", windows, 0, ",.0f"),
    ]


if __name__ == "__main__":
    harness.main(benchmark)
