"""Serves a churning workload for a long time. Memory, descriptors and history must stay flat.

Run as root: python -m tests.bench.service_soak [--minutes 20]
"""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.live.running import Running
from tests.live.service.serving import serving
from tests.live.workloads import build

GAUGES = {
    "memory": "process_resident_memory_bytes",
    "descriptors": "process_open_fds",
    "history": "tidprof_history_bytes",
    "map entries": "tidprof_bpf_map_entries",
}
# How much the last quarter's median may exceed that of the quarter before the middle.
ALLOWED_GROWTH = {"memory": 1.05, "descriptors": 1.1, "history": 1.2, "map entries": 1.5}
SCRAPE_INTERVAL_SECONDS = 5


def soak(seconds, directory):
    config = Path(directory, "tidprof.toml")
    with Running(build("churn.c"), "everything") as workload:
        workload.await_line("ready")
        config.write_text(
            f'[history]\ndirectory = "{directory}"\nretention = {seconds / 10}\n'
            f"[metrics]\nexpire_after = {seconds / 10}\n"
            f"[targets.all]\npid = {workload.pid}\nchildren = true\n"
            f'[targets.tasks]\npid = {workload.pid}\nthread = "task-*"\n'
        )
        with serving("--config", config) as served:
            workload.send()
            readings, samples, end = [], 0, time.monotonic() + seconds
            while time.monotonic() < end:
                capture = served.get(f"/debug/pprof/profile?seconds={SCRAPE_INTERVAL_SECONDS}")
                assert capture.status == 200, capture
                assert workload.process.poll() is None, workload.process.returncode
                if len(readings) % 12 == 0:
                    assert served.get("/profile?last=1m").status == served.get("/").status == 200
                    assert "reloaded" in served.reload()
                scrape, before = served.scrape(), samples
                samples = scrape.total("tidprof_stacks_total")
                assert samples > before, scrape.text
                readings.append({name: scrape.total(metric) for name, metric in GAUGES.items()})
                if len(readings) % 12 == 0:
                    problems = scrape.by("kind", "tidprof_problems_total")
                    print(readings[-1], len(scrape.samples), "series", problems, flush=True)
    return readings, scrape


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    with tempfile.TemporaryDirectory() as directory:
        readings, scrape = soak(60 * parser.parse_args().minutes, directory)
    quarter, grown = len(readings) // 4, []
    for name, allowed in ALLOWED_GROWTH.items():
        early = statistics.median(each[name] for each in readings[quarter : 2 * quarter])
        late = statistics.median(each[name] for each in readings[-quarter:])
        print(f"{name}: {early:,.0f} in the second quarter, {late:,.0f} in the last")
        grown += [name] if late > allowed * early else []
    print(f"{scrape.total('tidprof_samples_total', target='all'):,.0f} samples")
    print(f"{scrape.total('tidprof_samples_lost_total'):,.0f} lost")
    print(f"problems: {scrape.by('kind', 'tidprof_problems_total')}")
    sys.exit(f"these grew: {', '.join(grown)}" if grown else 0)


if __name__ == "__main__":
    main()
