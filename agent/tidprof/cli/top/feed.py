"""Keeps the pipeline drained, and makes a snapshot at the end of each interval."""

import time
from collections import Counter

from tidprof.cli.top.window import Snapshot, Window
from tidprof.pipeline.pipeline import Pipeline
from tidprof.process import procfs
from tidprof.profile.model import Profile, Thread
from tidprof.targets.target import Target


class Feed:
    """Supplies `top` with snapshots, from the start of sampling to its end."""

    def __init__(
        self, pipeline: Pipeline, target: Target, interval: float, window: float, count: int | None
    ) -> None:
        self.pipeline = pipeline
        self._target = target
        self._interval = interval
        self._updates_left = count
        self.target_has_ended = False
        pipeline.start([target])
        self._window = Window(time.monotonic_ns(), max(round(window / interval), 1))
        self._due = time.monotonic() + interval
        self._present = self._chosen_threads()
        self.latest = Snapshot(self._empty_profile(), present=self._present)

    @property
    def is_over(self) -> bool:
        return self.target_has_ended or self._updates_left == 0

    def advance(self) -> bool:
        """Wait a moment, or until a watched descriptor is readable. True if `latest` is new."""
        self.pipeline.wait(self._due - time.monotonic())
        if time.monotonic() < self._due:
            self._window.add(self.pipeline.drain())
            return False
        now = time.monotonic_ns()
        self._due = now / 1e9 + self._interval
        # A process that forks and exits during one sweep has a child for the next to find.
        self.target_has_ended = not (self._sweep_finds_target() or self._sweep_finds_target())
        if self.target_has_ended:
            for batch in self.pipeline.stop():
                self._window.add(batch)
        else:
            self._present = self._chosen_threads()
        self.latest = self._window.close_interval(now, self._empty_profile(), self._present)
        if self._updates_left:
            self._updates_left -= 1
        return True

    def _sweep_finds_target(self) -> bool:
        self._window.add(self.pipeline.drain(sweep=True))
        # A sweep also sees a process that has ended and that its parent has not waited for.
        stats = map(procfs.read_stat, {thread.process.pid for thread in self.pipeline.threads})
        return self._target.is_open_ended or any(stat and not stat.has_ended for stat in stats)

    def _chosen_threads(self) -> frozenset[Thread]:
        return frozenset(each.thread for each in self.pipeline.threads if each.targets)

    def _empty_profile(self) -> Profile:
        findings = self.pipeline.findings
        return Profile(
            time.time_ns(),
            self.pipeline.sampler.period_ns,
            sources=set(findings.sources),
            problems=Counter(findings.problems),
            notes=list(findings.notes),
        )
