"""Collects the samples and accounting of one span of time."""

import itertools
import threading
from collections import Counter
from typing import NamedTuple

from tidprof.pipeline.batch import Batch, Sample
from tidprof.process import procfs
from tidprof.profile.model import Profile
from tidprof.profile.stolen_time import leave_out_stolen_time
from tidprof.service.target_slots import WAITS, Group

# About 100 MB. Beyond it, the samples of the targets with more than their share count as lost.
MAX_STACKS = 200_000
# A stack counts once for each of this many frames.
_FRAMES_PER_STACK = 160
# By then the pipeline has nearly always handed out all that came before.
_SETTLING_NS = 30_000_000


class Drain(NamedTuple):
    """One batch, and what the pipeline knew when it handed that out."""

    parts: dict[Group, Batch]
    began: int
    swept: bool
    complete_until: int


class Window:
    """Times are CLOCK_MONOTONIC, except `wall_start`.

    A sample whose name takes longer than `grace_ns` is counted when it comes. Windows that follow
    each other therefore miss none and share none, and yet each ends on time.
    """

    def __init__(self, span: range, wall_start: int, period_ns: int, grace_ns: int) -> None:
        self.span, self.wall_start = span, wall_start
        self.parts: dict[Group, Profile] = {}
        self.finished = threading.Event()
        self._period_ns, self._grace_ns = period_ns, grace_ns
        # Accounting has no time of its own, so it runs from a sweep at each end of the span.
        self._sweeps_due = [span.start, span.stop]
        # When the latest of those sweeps began. The one at the end reports the waits that go on,
        # so the window stays open for a grace after it, even if it is late.
        self._swept_at = span.stop
        # Whatever comes from now on is counted no earlier than this.
        self._horizon = 0
        # What each group counts for against MAX_STACKS.
        self._sizes: Counter[Group] = Counter()
        self._host_time = procfs.read_host_time()

    @property
    def wall_end(self) -> int:
        return self.wall_start + len(self.span)

    def wants_sweep(self, now: int) -> bool:
        return bool(self._sweeps_due) and now >= self._sweeps_due[0]

    def next_drain(self, now: int) -> int:
        if self._sweeps_due:
            return self._sweeps_due[0]
        settled = self._swept_at + _SETTLING_NS
        return settled if now < settled else self._swept_at + self._grace_ns

    def part(self, group: Group) -> Profile:
        profile = self.parts.get(group)
        if profile is None:
            mode = "off-cpu" if WAITS in group else "cpu"
            profile = Profile(self.wall_start, self._period_ns, len(self.span), mode)
            self.parts[group] = profile
        return profile

    def follow(self, drain: Drain) -> None:
        """Take note of a batch that came before this window was opened."""
        self._horizon = max(self._horizon, drain.complete_until, drain.began - self._grace_ns)

    def add(self, drain: Drain) -> None:
        horizon = self._horizon
        for group, batch in drain.parts.items():
            # A sample that comes after its own window's grace counts at the horizon.
            samples = [sample for sample in batch.samples if max(sample.time, horizon) in self.span]
            samples += filter(None, map(self._part_within, batch.waits))
            if samples:
                self._add_samples(group, samples)
            if len(self._sweeps_due) == 1 and (batch.usage or batch.lost):
                Batch([], batch.usage, batch.lost).add_to(self.part(group))
        while drain.swept and self.wants_sweep(drain.began):
            del self._sweeps_due[0]
            self._swept_at = drain.began
        self.follow(drain)
        is_overdue = drain.began >= self._swept_at + self._grace_ns
        if not self._sweeps_due and (drain.complete_until >= self.span.stop or is_overdue):
            self.finish()

    def finish(self) -> None:
        if not self.finished.is_set():
            host_time = procfs.read_host_time().since(self._host_time)
            for part in self.parts.values():
                leave_out_stolen_time(part, host_time)
            self.finished.set()

    def _add_samples(self, group: Group, samples: list[Sample]) -> None:
        part, sizes = self.part(group), self._sizes
        if sizes.total() >= MAX_STACKS and sizes[group] * len(sizes) >= MAX_STACKS:
            part.lost["too_many_stacks"] += len(samples)
            return
        known = len(part.stacks)
        Batch(samples).add_to(part)
        new = itertools.islice(reversed(part.stacks), len(part.stacks) - known)
        sizes[group] += sum(-(-len(stack.frames) // _FRAMES_PER_STACK) or 1 for _, stack in new)

    def _part_within(self, wait: Sample) -> Sample | None:
        if wait.time < self._horizon:
            return wait if self._horizon in self.span else None
        weight = min(wait.time, self.span.stop) - max(wait.time - wait.weight, self.span.start)
        return wait._replace(weight=weight) if weight > 0 else None
