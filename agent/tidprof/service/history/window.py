"""Collects the samples and accounting of one span of time."""

import itertools
import threading
from collections import Counter, defaultdict
from typing import NamedTuple

from tidprof.pipeline.batch import Batch, Sample
from tidprof.process import procfs
from tidprof.profile.frame_pool import PackedStack
from tidprof.profile.merging import set_periods
from tidprof.profile.model import Profile, Thread
from tidprof.service.history.part import Part
from tidprof.service.target_slots import WAITS, Group

# Beyond it, the samples of the targets with more than their share count as lost.
MAX_BYTES = 100 << 20
# Roughly what a wait's stack takes: those are not packed.
_WAIT_BYTES, _BYTES_PER_FRAME = 400, 8
# By then the pipeline has nearly always handed out all that came before.
_SETTLING_NS = 30_000_000


class Drain(NamedTuple):
    """One batch, and what the pipeline knew when it handed that out."""

    parts: dict[Group, Batch]
    began: int
    swept: bool
    complete_until: int


class Window:
    """Gathers one chunk of the history, or the seconds that a request has asked for.

    Times are CLOCK_MONOTONIC, except `wall_start`.

    A sample whose name takes longer than `grace_ns` is counted when it comes. Windows that follow
    each other therefore miss none and share none, and yet each ends on time.
    """

    def __init__(self, span: range, wall_start: int, period_ns: int, grace_ns: int) -> None:
        self.span, self.wall_start = span, wall_start
        self.parts: dict[Group, Part] = {}
        self.finished = threading.Event()
        self._period_ns, self._grace_ns = period_ns, grace_ns
        # Accounting has no time of its own, so it runs from a sweep at each end of the span.
        self._sweeps_due = [span.start, span.stop]
        # When the latest of those sweeps began. The one at the end reports the waits that go on,
        # so the window stays open for a grace after it, even if it is late.
        self._swept_at = span.stop
        # Whatever comes from now on is counted no earlier than this.
        self._horizon = 0
        # What each group counts for against MAX_BYTES.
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

    def end_at(self, stop: int) -> None:
        """Ends it sooner than was planned, at a time that has not come yet."""
        self.span = range(self.span.start, stop)
        self._sweeps_due[-1] = stop

    def part(self, group: Group) -> Part:
        part = self.parts.get(group)
        if part is None:
            mode = "off-cpu" if WAITS in group else "cpu"
            profile = Profile(self.wall_start, self._period_ns, len(self.span), mode)
            part = self.parts[group] = Part(profile)
        return part

    def follow(self, drain: Drain) -> None:
        """Take note of a batch that came before this window was opened."""
        self._horizon = max(self._horizon, drain.complete_until, drain.began - self._grace_ns)

    def add(self, drain: Drain) -> None:
        for group, batch in drain.parts.items():
            if batch.samples:
                self._add_samples(group, batch)
            if waits := list(filter(None, map(self._part_within, batch.waits))):
                self._add_waits(group, waits)
            if len(self._sweeps_due) == 1 and (batch.usage or batch.lost):
                batch.add_accounting_to(self.part(group).profile)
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
                part.leave_out_stolen_time(host_time)
            self.finished.set()

    def _add_samples(self, group: Group, batch: Batch) -> None:
        # A sample that comes after its own window's grace counts at the horizon.
        first, end = self.span.start if self._horizon < self.span.start else 0, self.span.stop
        if self._horizon >= end:
            return
        stacks: defaultdict[tuple[Thread, int], list[PackedStack]] = defaultdict(list)
        for time, weight, _, thread, stack in batch.samples:
            if first <= time < end:
                stacks[thread, weight].append(stack)
        if not stacks or not self._has_room(group, sum(map(len, stacks.values()))):
            return
        part = self.part(group)
        for (thread, weight), its_own in stacks.items():
            part.samples.add(batch.pool, thread, weight, its_own)
        self._sizes[group] = part.samples.size
        if (longest := max(weight for _, weight in stacks)) > part.profile.period_ns:
            set_periods(part.profile, {self._period_ns, longest})

    def _add_waits(self, group: Group, waits: list[Sample]) -> None:
        if self._has_room(group, len(waits)):
            profile = self.part(group).profile
            known = len(profile.stacks)
            for _, weight, _, thread, stack, _ in waits:
                profile.add(thread, stack, weight)
            for _, stack in itertools.islice(reversed(profile.stacks), len(profile.stacks) - known):
                self._sizes[group] += _WAIT_BYTES + _BYTES_PER_FRAME * len(stack.frames)

    def _has_room(self, group: Group, samples: int) -> bool:
        """If not, the samples are counted as lost."""
        sizes = self._sizes
        is_full = sizes.total() >= MAX_BYTES and sizes[group] * len(sizes) >= MAX_BYTES
        if is_full:
            self.part(group).profile.lost["too_many_stacks"] += samples
        return not is_full

    def _part_within(self, wait: Sample) -> Sample | None:
        if wait.time < self._horizon:
            return wait if self._horizon in self.span else None
        start = wait.time - wait.weight // wait.stands_for
        length = min(wait.time, self.span.stop) - max(start, self.span.start)
        return wait._replace(weight=length * wait.stands_for) if length > 0 else None
