"""How long Chromium takes to open and to work a page of 100,000 distinct stacks.

Run: python -m tests.bench.html_open [--runs 5]
"""

import argparse
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.consumers.browser import FlameGraphPage, chromium
from tidprof.profile.model import CodeKind, Frame, Module, Profile, Stack, Thread, Tick
from tidprof.viewer import html

MAX_OPEN_SECONDS = 2
STACKS = 100_000
FUNCTIONS = 20_000
THREADS = 16
PERIOD_NS = 10_000_000
ACTIONS = {
    "zoom": ("ArrowDown", "Enter"),
    "invert": ("i",),
    "choose a range": ("r", "ArrowRight"),
    "clear the range": ("Escape",),
    "function table": ("2",),
}


def large_profile():
    """Each stack leaves an earlier one somewhere, and ends 20 to 60 frames deep."""
    chance = random.Random(0)
    module = Module("server")
    frames = [
        Frame(f"server::part{n % 97}::Handler{n}::process(Request const&)", CodeKind.NATIVE, module)
        for n in range(FUNCTIONS)
    ]
    threads = [Thread(1, 1 + n, "server", f"worker-{n}") for n in range(THREADS)]
    profile = Profile(0, PERIOD_NS, duration_ns=STACKS // THREADS * PERIOD_NS)
    paths = [tuple(frames[:20])]
    for index in range(STACKS):
        earlier, depth = chance.choice(paths), chance.randint(20, 60)
        shared = earlier[: chance.randint(5, depth - 3)]
        paths.append(shared + tuple(chance.choices(frames, k=depth - len(shared))))
        thread, stack = threads[index % THREADS], Stack(paths[-1])
        profile.add(thread, stack, PERIOD_NS)
        profile.timeline.append(Tick(index // THREADS * PERIOD_NS, PERIOD_NS, thread, stack))
    assert len({stack for _, stack in profile.stacks}) == STACKS
    return profile


class Stopwatch:
    """Wall time, and the CPU time of all of the browser's processes."""

    def __init__(self, browser):
        self._session = browser.new_browser_cdp_session()
        self.laps = {}

    def time(self, name, work, *arguments):
        self._wait_until_idle()
        cpu_before, began = self._cpu_seconds(), time.monotonic()
        work(*arguments)
        wall = time.monotonic() - began
        self.laps.setdefault(name, []).append((wall, self._cpu_since(cpu_before)))

    def medians(self, name):
        return [statistics.median(column) for column in zip(*self.laps[name], strict=True)]

    def _wait_until_idle(self):
        """A new window spends more than a second of CPU on its own controls."""
        for _ in range(60):
            before = self._cpu_seconds()
            time.sleep(0.5)
            if self._cpu_since(before) < 0.015:
                return

    def _cpu_since(self, before):
        return sum(now - before.get(pid, 0) for pid, now in self._cpu_seconds().items())

    def _cpu_seconds(self):
        processes = self._session.send("SystemInfo.getProcessInfo")["processInfo"]
        return {process["id"]: process["cpuTime"] for process in processes}


def open_page(page, path):
    page.goto(path.as_uri())
    FlameGraphPage(page).settle()


def press(shown, keys):
    shown.press(*keys)
    shown.settle()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    runs = parser.parse_args().runs
    with tempfile.TemporaryDirectory() as directory, chromium() as browser:
        empty, large = Path(directory, "empty.html"), Path(directory, "large.html")
        empty.write_bytes(html.render(Profile(0, PERIOD_NS)))
        profile, began = large_profile(), time.process_time()
        size = large.write_bytes(html.render(profile))
        print(f"written in {time.process_time() - began:.1f} s of CPU, {size / 1e6:.1f} MB")
        watch = Stopwatch(browser)
        for _ in range(runs):
            with browser.new_context(offline=True) as context:
                watch.time("open an empty profile", open_page, context.new_page(), empty)
                page = context.new_page()
                watch.time("open", open_page, page, large)
                shown = FlameGraphPage(page)
                assert shown.frame("all").samples == STACKS
                for name, keys in ACTIONS.items():
                    watch.time(name, press, shown, keys)
    for name in watch.laps:
        print("{:24}{:6.2f} s, {:5.2f} s of CPU".format(name, *watch.medians(name)))
    wall, cpu = watch.medians("open")
    print(
        f"CPU time against an empty profile: {cpu / watch.medians('open an empty profile')[1]:.1f}x"
    )
    # Other work on the machine stretches wall time, but not CPU time.
    return 0 if min(wall, cpu) < MAX_OPEN_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
