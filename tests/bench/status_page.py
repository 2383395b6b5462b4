"""How long Chromium takes to open the status page while a day of history is held.

The history is one real chunk of a busy Python process, under a day's names for each target. Each
copy has other accounting: forty threads, of which some come and go.
"""

import os
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.bench import harness
from tests.bench.service_cost import BUSY_PYTHON
from tests.consumers.browser import chromium
from tests.live.running import Running
from tests.live.service.serving import serving
from tidprof.formats.pprof import reader, writer
from tidprof.profile.model import Thread

MAX_OPEN_SECONDS = 1
RESOLUTION_MS, CHUNKS_IN_A_DAY, VARIANTS, THREADS = 10_000, 8640, 50, 40


def real_chunk():
    with Running(sys.executable, "-c", BUSY_PYTHON) as busy, serving("-p", busy.pid) as served:
        return reader.parse(served.get("/debug/pprof/profile?seconds=10").body)


def write_day(directory, targets):
    profile, dice, variants = real_chunk(), random.Random(0), []
    for number in range(VARIANTS):
        names = [
            f"pool-{chr(97 + n % 26)}{'x' * (n // 26)}" for n in dice.sample(range(80), THREADS)
        ]
        threads = (Thread(1, 2 + n, "app", name) for n, name in enumerate(names))
        profile.accounted_ns = Counter({each: dice.randrange(10**9 // 4) for each in threads})
        variants.append(directory / f"{number}.pb.gz")
        variants[-1].write_bytes(writer.render(profile))
    end = time.time_ns() // 10**6 // RESOLUTION_MS * RESOLUTION_MS
    for target in targets:
        (place := directory / "chunks" / target).mkdir(parents=True)
        for start in range(end - CHUNKS_IN_A_DAY * RESOLUTION_MS, end, RESOLUTION_MS):
            os.link(dice.choice(variants), place / f"{start}-{start + RESOLUTION_MS}.pb.gz")


def open_seconds(browser, served):
    """Until the charts are drawn. Also returns whether they are of the whole history."""
    with browser.new_context() as context:
        page = context.new_page()
        began = time.monotonic()
        page.goto(served.url)
        page.wait_for_selector(".chart .axis span")
        return time.monotonic() - began, "still being read" not in page.inner_text("main")


def measure(browser, config, rounds):
    with serving("--config", config) as served:
        began, (first, is_whole) = time.monotonic(), open_seconds(browser, served)
        while not is_whole:
            time.sleep(0.5)
            is_whole = "still being read" not in served.get("/").text
        whole_after = time.monotonic() - began
        later = harness.Spread.of(open_seconds(browser, served)[0] for _ in range(rounds))
    return first, whole_after, later


def benchmark(*, targets=3, rounds=5):
    names = [f"target-{number}" for number in range(targets)]
    with tempfile.TemporaryDirectory() as directory, chromium() as browser:
        write_day(Path(directory), names)
        tables = "".join(f'targets.{name}.process = "no-such-program"\n' for name in names)
        config = Path(directory, "tidprof.toml")
        config.write_text(f'history = {{ directory = ".", max_size = "100GiB" }}\n{tables}')
        results = {start: measure(browser, config, rounds) for start in ("first start", "restart")}
    heads = "agent", "first open, s", "charts whole after, s", "later opens, s"
    harness.print_table(heads, [(k, *(f"{x:.2f}" for x in row)) for k, row in results.items()])
    return [harness.at_most("opening", results["restart"][2], MAX_OPEN_SECONDS, ".2f", " s")]


if __name__ == "__main__":
    harness.main(benchmark)
