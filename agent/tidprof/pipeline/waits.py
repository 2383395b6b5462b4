"""Joins the lengths of waits with their stacks. bpf/wait_sampler.h says which waits have one."""

import functools
import random
from collections import deque
from collections.abc import Iterable, Iterator

from tidprof.kernel.abi import WaitKind
from tidprof.kernel.records import WaitReport
from tidprof.pipeline.batch import Sample
from tidprof.profile.cuts import Cut
from tidprof.profile.model import CodeKind, Frame, Module, Stack
from tidprof.support.bounded_cache import BoundedCache

_RUNNABLE = Frame("[waiting for CPU]", CodeKind.WAITING, Module("[kernel]"))
_LEAVES = {
    WaitKind.SLEEPING: _RUNNABLE._replace(function="[sleeping]"),
    WaitKind.UNINTERRUPTIBLE: _RUNNABLE._replace(function="[uninterruptible]"),
}
_NOT_CAPTURED = Stack((), Cut.WAIT_NOT_CAPTURED.value)
# How the tracepoint reaches BPF, and the scheduler's core, which a sweep's stacks leave out.
_SCHEDULER_PREFIXES = ("bpf_", "__bpf_", "__traceiter_", "__schedule", "schedule")
_MAX_SITES = 8192
_STACKS_PER_SITE = 8
# A site's older waits count half as much after this long.
_HALF_LIFE_NS = 5e9


class _Site:
    """The stacks of the waits at one place, each as likely as the time that it stands for."""

    def __init__(self, stack: Stack) -> None:
        self._stacks = [stack] * _STACKS_PER_SITE
        self._total = 0.0
        self._time = 0

    def add(self, time: int, stack: Stack, weight: float) -> None:
        self._total = self._total * 0.5 ** (max(time - self._time, 0) / _HALF_LIFE_NS) + weight
        self._time = time
        for slot in range(_STACKS_PER_SITE):
            if random.random() * self._total < weight:
                self._stacks[slot] = stack

    def pick(self) -> Stack:
        return random.choice(self._stacks)


class Waits:
    """Holds waits until their stacks are named, and then hands them out as samples."""

    def __init__(self) -> None:
        self._reports: deque[WaitReport] = deque()
        # By thread and time of capture, with when each was last needed.
        self._captures: dict[tuple[int, int], tuple[Stack, int]] = {}
        # By thread, and start of the wait.
        self._reported_until: dict[tuple[int, int], int] = {}
        self._sites = BoundedCache[int, _Site](_MAX_SITES)
        # When each sweep began and ended, until its reports have been handed out.
        self._sweeps: deque[tuple[int, int]] = deque()
        # Each wait, even one that goes on, has been handed out up to this time.
        self.complete_until = 0

    def add(self, captures: Iterable[Sample], reports: Iterable[WaitReport]) -> None:
        for capture in captures:
            self._captures[capture.thread.tid, capture.time] = capture.stack, capture.time
        self._reports.extend(reports)

    def note_sweep(self, began: int, ended: int) -> None:
        """Each wait that was going on at `began` has a report from no later than `ended`."""
        self._sweeps.append((began, ended))

    def take(self, named_until: int) -> list[Sample]:
        """Every stack from before `named_until` has been added. A sample's time is its end."""
        samples: list[Sample] = []
        while self._reports and self._reports[0].time <= named_until:
            samples += self._samples_of(self._reports.popleft())
        while self._sweeps and self._sweeps[0][1] <= named_until:
            self.complete_until, _ = self._sweeps.popleft()
        return samples

    def forget(self, before: int) -> None:
        """For captures that were torn, and waits whose end was lost."""
        self._captures = {key: kept for key, kept in self._captures.items() if kept[1] >= before}
        self._reported_until = {k: at for k, at in self._reported_until.items() if at >= before}

    def _samples_of(self, report: WaitReport) -> Iterator[Sample]:
        _, thread, targets = report.identity
        start, end = self._reported_until.pop((thread.tid, report.since), report.since), report.time
        stack = self._stack_of(report)
        if not report.is_final:
            self._reported_until[thread.tid, report.since] = max(start, end)
        if not targets or end <= start:
            return
        scale = 1 if report.rarity == 1 else report.weight / (end - start)
        leaf = _LEAVES.get(WaitKind(report.kind))
        ready = min(max(report.ready_at or end, start), end) if leaf else start
        for frame, length, until in ((leaf, ready - start, ready), (_RUNNABLE, end - ready, end)):
            if frame and (weight := round(length * scale) * report.stands_for):
                yield Sample(
                    until, weight, targets, thread, _ending_in(stack, frame), report.stands_for
                )

    def _stack_of(self, report: WaitReport) -> Stack:
        if report.kind == WaitKind.UNBORN:
            return Stack(())
        key, site = (report.identity.thread.tid, report.captured_at), self._sites.find(report.site)
        stack, _ = self._captures.pop(key, (None, 0))
        if stack is None:
            return _NOT_CAPTURED if site is None else site.pick()
        if not report.is_final:
            self._captures[key] = stack, report.time
        elif report.site:
            if site is None:
                site = self._sites.put(report.site, _Site(stack))
            if report.rarity > 1:
                site.add(report.time, stack, (report.time - report.since) * (report.rarity - 1))
        return stack


@functools.lru_cache(maxsize=4096)
def _ending_in(stack: Stack, leaf: Frame) -> Stack:
    frames = [frame for frame in stack.frames if frame.kind is not CodeKind.WAITING]
    # A thread that has been woken waits for a CPU alone, wherever it is.
    is_asleep = leaf == _LEAVES[WaitKind.SLEEPING]
    causes = [frame for frame in stack.frames if frame.kind is CodeKind.WAITING and is_asleep]
    while frames and frames[-1].kind is CodeKind.KERNEL:
        if frames[-1].named and not frames[-1].function.startswith(_SCHEDULER_PREFIXES):
            break
        frames.pop()
    return Stack((*frames, *causes, leaf), stack.cut, stack.used_frame_pointer)
