"""What the service costs: steadily, for a crowd's scrape, and while it renders.

Run as root: python -m tests.bench.service_cost [--seconds 60]
"""

import argparse
import statistics
import sys
import threading
import time
from pathlib import Path

from tests.live.running import Running
from tests.live.service.serving import serving
from tests.live.workloads import build
from tidprof.process import procfs

MAX_CORE_SHARE = 0.01
MAX_SCRAPE_SECONDS = 0.25
SCRAPE_INTERVAL_SECONDS = 15
# Parses and compiles its own standard library, which gives deep and varied stacks.
BUSY_PYTHON = (
    "import argparse, ast\nsource = open(argparse.__file__).read()\n"
    "while True: compile(ast.unparse(ast.parse(source)), '', 'exec')"
)


def cpu_seconds(pid):
    return time.clock_gettime(~pid << 3 | 2)  # the id of a process's CPU clock


def timed_scrape(served):
    began = time.monotonic()
    assert served.get("/metrics").status == 200
    return time.monotonic() - began


def steady(seconds):
    with Running(sys.executable, "-c", BUSY_PYTHON) as busy, serving("-p", busy.pid) as served:
        time.sleep(seconds / 2)
        served.scrape()
        began, before = time.monotonic(), cpu_seconds(served.pid)
        while time.monotonic() - began < seconds:
            time.sleep(SCRAPE_INTERVAL_SECONDS)
            timed_scrape(served)
        share = (cpu_seconds(served.pid) - before) / (time.monotonic() - began)
        pages = int(Path(f"/proc/{served.pid}/statm").read_text().split()[1])
        began = time.monotonic()
        served.get("/profile?last=1h")
        rendering = time.monotonic() - began
        stored = served.scrape().total("tidprof_history_bytes") / (1.5 * seconds)
    print(f"one busy process: {share:.2%} of a core, {pages * 4096 / 1e6:.0f} MB")
    print(f"its history: {stored * 86400 / 1e6:.0f} MB a day")
    print(f"a flame graph of {1.5 * seconds:.0f} s of it: {rendering:.2f} s")
    return share <= MAX_CORE_SHARE


def crowd():
    with Running(build("churn.c"), "crowd", 3000) as workload:
        workload.await_line("ready")
        with serving("-p", workload.pid, prefix=("prlimit", "--nofile=256")) as served:
            workload.send()
            served.scrape()
            times = [time.sleep(0.5) or timed_scrape(served) for _ in range(30)]
            series, threads = len(served.scrape().samples), len(procfs.thread_ids(workload.pid))
    print(f"{threads} threads: {series} series; {described(times)}")
    return statistics.median(times) < MAX_SCRAPE_SECONDS


def rendering():
    """At ten times the usual rate, with both kinds of profile asked for without a pause."""
    with (
        Running(sys.executable, "-c", BUSY_PYTHON) as busy,
        serving("-p", busy.pid, "-F", 999) as served,
    ):
        end = time.monotonic() + 30

        def keep_asking(path):
            while time.monotonic() < end:
                assert served.get(path).status == 200

        paths = ["/profile?last=1h", *["/debug/pprof/profile?seconds=10"] * 4]
        clients = [threading.Thread(target=keep_asking, args=(path,)) for path in paths]
        for client in clients:
            client.start()
        times = [time.sleep(0.3) or timed_scrape(served) for _ in range(80)]
        for client in clients:
            client.join()
        lost = served.scrape().total("tidprof_samples_lost_total")
    print(f"while rendering at 999 Hz: {lost:.0f} samples lost; {described(times)}")
    return not lost and statistics.median(times) < MAX_SCRAPE_SECONDS


def described(times):
    return f"scrapes take {statistics.median(times) * 1e3:.0f} ms, at most {max(times) * 1e3:.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    met = [steady(parser.parse_args().seconds), crowd(), rendering()]
    sys.exit(0 if all(met) else "a target was missed")


if __name__ == "__main__":
    main()
