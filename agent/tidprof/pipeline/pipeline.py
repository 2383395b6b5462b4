"""Targets in, named samples out. Every command that samples is a thin user of this."""

import functools
import itertools
import math
import time
from collections import Counter
from collections.abc import Callable, Sequence
from operator import attrgetter

from tidprof.address_space.program import Program
from tidprof.kernel import abi
from tidprof.kernel.records import ClockReading, Identity, ProcessKey, Records
from tidprof.kernel.sampler import Sampler
from tidprof.naming.symbols import Symbols
from tidprof.pipeline.accounting import Accounting
from tidprof.pipeline.batch import Batch, PackedSample
from tidprof.pipeline.cgroup_follower import CgroupFollower
from tidprof.pipeline.pacing import DRAIN_INTERVAL_SECONDS, HURRIED_INTERVAL_SECONDS, Pacing
from tidprof.pipeline.resolvers import Resolvers
from tidprof.pipeline.thread_chooser import ThreadChooser
from tidprof.pipeline.waits import Waits
from tidprof.process.mounts import HungMountError
from tidprof.profile.findings import Findings
from tidprof.profile.frame_pool import Memo
from tidprof.targets.cpus import cpus_text
from tidprof.targets.target import Target

_SECOND = 1_000_000_000
_SWEEP_INTERVAL_NS = 5 * _SECOND
# A sample is stamped before its walk, so it can reach the ring this much later.
_IN_FLIGHT_NS = 20_000_000
# The kernel frees a finished thread after an RCU grace period, which takes some milliseconds.
_FREE_WAIT_NS = _SECOND // 5
# How long a wait with no stack can last before a sweep takes one.
_LONG_WAIT_NS = _SECOND // 5
# While records wait for their thread's name.
_NAME_RETRY_SECONDS = 0.05
# Finding a runtime takes tens of milliseconds. With more processes, it waits for their samples.
_MAX_PREPARED = 8
# Reading a process's mappings takes about a millisecond.
_MAX_WATCHED = 256
# An agent that cannot keep up takes fewer records at a time, so that it still answers and reports
# progress. The ring then fills, and the kernel counts what is lost.
_LONGEST_DRAIN_NS = _SECOND
_FIRST_PORTION, _SMALLEST_PORTION = 1024, 64
_MISSES = [outcome for outcome in abi.Outcome if outcome >= abi.Outcome.NO_MAPPING]
_PROBLEMS = {
    abi.Counter.CLOCKS_LOST: "lost_clock_reading",
    abi.Counter.CHILDREN_LOST: "child_not_followed",
}
_weight = attrgetter("weight")


class Pipeline:
    """Drains the kernel, and takes each sample through choosing, walking and naming.

    Use it from one thread. Loading happens at once, sampling from `start` on.
    """

    def __init__(self, sampler: Sampler, symbols: Symbols, findings: Findings) -> None:
        self.sampler = sampler
        self.findings = findings
        # How many walks of a user stack the "kernel" finished, and how many the "agent".
        self.walks: Counter[str] = Counter()
        # At the last sweep: the chosen threads, and at least the leader of each chosen process.
        self.threads: list[Identity] = []
        # All the threads that the chosen processes had at the start.
        self.first_threads: list[Identity] = []
        # Every sample from before this time has been handed out.
        self.complete_until = 0
        # Whether to read the structures of V8, HotSpot and CPython. Set it before `start`.
        self.reads_runtimes = True
        # Likewise, whether to give the kernel unwind rules. For a moment's look that does not pay.
        self.uploads_rules = True
        # While set, the agent saves work: it drains less often, and looks at fewer processes.
        self.saves_work = False
        # If set, each drain takes all that the kernel has, and goes on with what this returns.
        self.sift: Callable[[Records], Records] | None = None
        self.started_at = 0
        self.symbols = symbols
        self._accounting = Accounting(_SWEEP_INTERVAL_NS)
        self._resolvers = Resolvers(sampler, symbols, findings)
        self._chooser = ThreadChooser(sampler.verdicts, self._resolvers, findings)
        self._names, self._postponed = self._chooser.watcher, self._chooser.postponed
        self._cgroups = CgroupFollower(sampler.followed_cgroups, findings)
        self._waits = Waits()
        self._wants_waits = self._owes_wait_sweep = False
        self._waits_swept_at = self._adopts_waits_since = 0
        self._expects_misses = False
        self._portion = _FIRST_PORTION
        self._pacing = Pacing(
            sampler.period_ns / _SECOND,
            listen=functools.partial(self._names.wait, sleep=sampler.wait),
            sleep=functools.partial(self._names.wait, sleep=sampler.wait_for_birth),
        )
        self._swept_at = self._covered_at = self._skipped_forks = 0
        self._gone_by: dict[ProcessKey, float] = {}
        self._stopped_at: int | None = None

    @property
    def waits_complete_until(self) -> int:
        """Waits that go on are handed out only by a drain with a sweep."""
        return self._waits.complete_until if self._wants_waits else self.complete_until

    def start(self, targets: Sequence[Target]) -> None:
        self._resolvers.reads_runtimes = self.reads_runtimes
        self._resolvers.uploads_rules = self.uploads_rules
        # The timers also report mappings, so they must run while the programs are looked at.
        self.sampler.timers.switch(on=True)
        if unsampled := self.sampler.timers.unsampled_cpus:
            self.findings.note(
                f"CPU {cpus_text(unsampled)} is not sampled, as was asked. The kernel's accounting "
                "includes any time there."
            )
        self._cgroups.retarget(targets)
        self.sampler.selection.choose(targets)
        self._prepare(self.sampler.sweep(), targets)
        self.first_threads = self.threads
        for early in self.sampler.drain().samples:
            self._resolvers.drop(early)
        self.started_at = self._swept_at = self.complete_until = time.monotonic_ns()
        self._accounting.start(self.started_at, self.sampler.sweep())
        self._follow_waits(self.started_at)

    def retarget(self, targets: Sequence[Target | None]) -> None:
        """Drain with a sweep just before. Earlier samples still carry the earlier positions."""
        self._chooser.give_up_on_names()
        self._cgroups.retarget(targets)
        changed_bits = self.sampler.selection.choose(targets)
        now, readings = time.monotonic_ns(), self.sampler.sweep()
        self._accounting.retarget(now, readings, changed_bits)
        self._prepare(readings, targets)
        self._follow_waits(now)

    def wait(self, at_most_seconds: float = math.inf) -> None:
        """Sleep until the next `drain` is due."""
        if self.sampler.stopped_short_at:
            return
        at_most_seconds = min(at_most_seconds, self._cgroups.seconds_to_next_walk)
        if self.saves_work and not self._owes_wait_sweep:
            self._pacing.wait_frugally(at_most_seconds)
            return
        if self._wants_waits:
            at_most_seconds = min(at_most_seconds, DRAIN_INTERVAL_SECONDS)
        if self._postponed.times:
            at_most_seconds = min(at_most_seconds, _NAME_RETRY_SECONDS)
        hurried = self._resolvers.is_in_a_hurry or self._owes_wait_sweep
        self._pacing.wait(at_most_seconds, hurried, self._expects_misses)

    def drain(self, sweep: bool = False) -> Batch:
        """With `sweep`, or now and then without, the batch brings all accounting up to date."""
        self._follow_cgroups()
        began = time.monotonic_ns()
        sweep = self._stopped_at is None and (sweep or began - self._swept_at > _SWEEP_INTERVAL_NS)
        readings = self.sampler.sweep() if sweep else []
        if sweep and began - self._covered_at > _SWEEP_INTERVAL_NS:
            self._cover_new_cpus()
            self.sampler.timers.redraw_if_due()
        if self.sampler.selection.follows_children:
            self._find_missed_children()
        self._sweep_waits(began, reports_all=sweep)
        batch = self._drain(began, readings)
        if sweep:
            self.threads = self._chooser.identify(readings)
            self._tidy(began, readings)
        return batch

    def await_names_for(self, seconds: float) -> None:
        """For so long, wait for a name that is being moved, since no later look will follow."""
        self._names.patient_until = time.monotonic() + seconds

    def retake_waits(self, pid: int) -> None:
        """If the process has a runtime, the next sweep takes its waiting threads' stacks again."""
        self._resolvers.retake_waits(pid)

    def program_of(self, key: ProcessKey) -> Program | None:
        return self._resolvers.program_of(key)

    def stop(self) -> list[Batch]:
        """End sampling, and return all that is left."""
        self._cover_new_cpus()
        self.sampler.timers.switch(on=False)
        batches = [self.drain(sweep=True)]
        while self._owes_wait_sweep:
            batches.append(self.drain())
        if self.sampler.wait_hooks is not None:
            self.sampler.wait_hooks.switch(on=False)
        self._stopped_at = stopped_at = time.monotonic_ns()

        def unfreed() -> list[ClockReading]:
            return [last for last in self.sampler.unfreed_threads() if last.time <= stopped_at]

        def awaits_threads() -> bool:
            # A leader is not freed before its parent has waited for it, and the sweep saw it.
            some = any(last.identity.thread.tid != last.identity.process.pid for last in unfreed())
            return some and time.monotonic_ns() - stopped_at < _FREE_WAIT_NS

        while self.complete_until < stopped_at or awaits_threads():
            self.wait(HURRIED_INTERVAL_SECONDS)
            batches.append(self.drain())
        batches.append(self._drain(time.monotonic_ns(), unfreed()))
        self._resolvers.retire_all()
        return batches

    def abandon(self) -> None:
        """End sampling at once, and drop what is left."""
        self.sampler.timers.switch(on=False)
        if self.sampler.wait_hooks is not None:
            self.sampler.wait_hooks.switch(on=False)
        self._resolvers.retire_all()

    def close(self) -> None:
        self.symbols.demangler.close()
        self.sampler.close()

    def _cover_new_cpus(self) -> None:
        """This interrupts every CPU, so not each sweep does it."""
        self._covered_at = time.monotonic_ns()
        for cpu, is_covered in self.sampler.timers.cover_new_cpus(self.sampler.watch).items():
            outcome = "went unsampled for some seconds"
            if not is_covered:
                outcome = "is not sampled. Restart tidprof to cover it"
            self.findings.problem("cpu_not_covered", f"CPU {cpu} came online, and {outcome}.")

    def _follow_cgroups(self) -> None:
        if self._cgroups.follow():
            self.sampler.selection.judge_cgroups_again()
            # Their threads may be in the middle of waits whose start was not noted.
            self._adopts_waits_since = self._adopts_waits_since or time.monotonic_ns()

    def _find_missed_children(self) -> None:
        skipped_forks = self.sampler.skipped_runs("on_fork")
        if skipped_forks > self._skipped_forks:
            self._skipped_forks = skipped_forks
            self.sampler.selection.add_missed_children()

    def _sweep_waits(self, now: int, reports_all: bool) -> None:
        hooks = self.sampler.wait_hooks
        is_due = reports_all or self._owes_wait_sweep or now - self._waits_swept_at > _LONG_WAIT_NS
        if hooks is None or not self._wants_waits or self._stopped_at is not None or not is_due:
            return
        reports_all |= self._owes_wait_sweep
        self._waits_swept_at = now
        if self._names.has_admitted:
            # Such a thread may be in the middle of a wait whose start was not noted.
            self._adopts_waits_since, self._names.has_admitted = (
                self._adopts_waits_since or now,
                False,
            )
        try:
            self._owes_wait_sweep = not hooks.sweep(reports_all, self._adopts_waits_since)
        except HungMountError:
            self._owes_wait_sweep = False
            note = "A target's mount does not answer, so waits are counted only when they end."
            self.findings.problem("wait_sweep_stuck", note)
            return
        if not self._owes_wait_sweep:
            self._adopts_waits_since = 0
            if reports_all:
                self._waits.note_sweep(now, time.monotonic_ns())

    def _prepare(self, readings: list[ClockReading], targets: Sequence[Target | None]) -> None:
        """A wait's stack is taken only once, so there a runtime must be known beforehand."""
        waiting = sum(1 << bit for bit, each in enumerate(targets) if each and each.wants_waits)
        chosen = {reading.identity.process for reading in readings if reading.identity.targets}
        for key in itertools.islice(chosen, _MAX_WATCHED):
            self._resolvers.history.watch(key.pid)
            self._gone_by[key] = math.inf
        if len(chosen) > _MAX_PREPARED:
            chosen = {each.identity.process for each in readings if each.identity.targets & waiting}
        # Later, a brief thread could come and go, its name unread, during such slow work.
        warms_up = any(each and each.name_globs for each in targets)
        for key in chosen:
            self._resolvers.prepare(key, warms_up)
        self._wants_waits = bool(waiting)
        self._names.retarget(targets)
        self.threads = self._chooser.identify(readings)

    def _follow_waits(self, since: int) -> None:
        if self.sampler.wait_hooks is not None:
            self.sampler.wait_hooks.switch(on=self._wants_waits)
            self._adopts_waits_since = since
            self._sweep_waits(since, reports_all=True)

    def _take_records(self) -> Records:
        if self.sift is None:
            return self.sampler.drain(self._portion)
        records = self.sampler.drain()
        kept = self.sift(records)
        kept_samples = set(map(id, kept.samples))
        for sample in records.samples:
            if id(sample) not in kept_samples:
                self._resolvers.drop(sample)
        return kept

    def _drain(self, began: int, readings: list[ClockReading]) -> Batch:
        raw_samples, sent_readings, wait_reports = self._take_records()
        self._names.poll()
        # After the samples, so that it has the mappings of all of them.
        self._resolvers.update()
        if not self._postponed.holds_stacks:
            self._resolvers.renew_pool_if_stale()
        finished: list[PackedSample] = []
        raw_samples.sort(key=attrgetter("time"))
        sent_readings += self._names.take_readings()
        if self._stopped_at is not None:
            sent_readings = [last for last in sent_readings if last.time <= self._stopped_at]
        self._chooser.saves_work = self.saves_work
        raw_samples, readings, wait_reports = self._chooser.choose(
            Records(raw_samples, readings + sent_readings, wait_reports)
        )
        self._resolvers.add(raw_samples, finished)
        outcomes = bytes(map(attrgetter("outcome"), raw_samples))
        misses = sum(map(outcomes.count, _MISSES))
        self.walks.update(agent=misses, kernel=len(raw_samples) - misses)
        self._expects_misses = misses > 1 and 2 * misses > len(raw_samples)

        batch = Batch(self.symbols.pool, usage=self._accounting.take(readings))
        for reading in sent_readings:
            if reading.is_final and reading.identity.thread.is_main:
                self._resolvers.note_exit(reading.identity.process)

        drained_at = (self.sampler.stopped_short_at or began) - _IN_FLIGHT_NS
        named_until = self._resolvers.run(drained_at, finished, self._names.poll_if_due)
        self.complete_until = min([named_until, *(held - 1 for held in self._postponed.times)])
        if parents := self._resolvers.take_unknown_parents():
            self._resolvers.prepare_among(parents, self.sampler.sweep())
        if time.monotonic_ns() - began > _LONGEST_DRAIN_NS:
            self._portion = max(self._portion // 2, _SMALLEST_PORTION)
        elif self.sampler.stopped_short_at:
            self._portion *= 2
        batch.samples = list(self._postponed.let_through(filter(_weight, finished)))
        stacks = Memo(batch.pool.unpack)
        captures = itertools.filterfalse(_weight, finished)
        self._waits.add((each.unpacked(stacks[each.stack]) for each in captures), wait_reports)
        batch.waits = self._waits.take(self.complete_until)
        batch.lost = self.sampler.losses.take()
        return batch

    def _tidy(self, now: int, readings: list[ClockReading]) -> None:
        previous_sweep, self._swept_at = self._swept_at, now
        # The samples of a process that has gone may still be in the ring.
        self._gone_by = {
            key: min(gone_by, now)
            for key, gone_by in self._gone_by.items()
            if gone_by >= self.complete_until
        } | {reading.identity.process: math.inf for reading in readings}
        long_ago = min(now - _SWEEP_INTERVAL_NS, self.complete_until)
        self._resolvers.tidy(self._gone_by, previous_sweep, long_ago)
        self._chooser.forget(self._gone_by, long_ago)
        self._accounting.forget_unseen_since(now - 3 * _SWEEP_INTERVAL_NS)
        self._waits.forget(min(previous_sweep, long_ago) - 2 * _SWEEP_INTERVAL_NS)
        self.symbols.demangler.close_if_idle()
        totals = {kind: self.sampler.counter(which) for which, kind in _PROBLEMS.items()}
        totals["lost_mapping_records"] = self._resolvers.history.gaps
        totals["hook_skipped"] = self.sampler.skipped_runs()
        totals["timer_throttled"] = self.sampler.timers.throttles
        for kind, total in totals.items():
            if total:
                self.findings.problems[kind] = total
