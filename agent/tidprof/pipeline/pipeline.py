"""Targets in, named samples out. Every command that samples is a thin user of this."""

import random
import time
from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

from tidprof.kernel import abi
from tidprof.kernel.records import ClockReading, Identity, ProcessKey, RawSample
from tidprof.kernel.sampler import Sampler
from tidprof.naming.symbols import Symbols
from tidprof.pipeline.accounting import Accounting
from tidprof.pipeline.batch import Batch, Sample
from tidprof.pipeline.follower import Follower
from tidprof.process.history import History
from tidprof.profile.findings import Findings
from tidprof.profile.model import Stack
from tidprof.program.binaries import Binaries
from tidprof.program.program import Program
from tidprof.targets.target import Target

_SECOND = 1_000_000_000
_SWEEP_INTERVAL_NS = 5 * _SECOND
_DRAIN_INTERVAL_SECONDS = 0.25
_HURRIED_INTERVAL_SECONDS = 0.01
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.002, 0.011
# A sample is stamped before its walk, so it can reach the ring this much later.
_IN_FLIGHT_NS = 20_000_000
# The kernel frees a finished thread after an RCU grace period, which takes some milliseconds.
_FREE_WAIT_NS = _SECOND // 5
_PROBLEMS = {
    abi.Counter.CLOCKS_LOST: "lost_clock_reading",
    abi.Counter.CHILDREN_LOST: "child_not_followed",
}


class Pipeline:
    """Use it from one thread. Loading happens at once, sampling from `start` on."""

    def __init__(self, sampler: Sampler, symbols: Symbols, findings: Findings) -> None:
        self.sampler = sampler
        self.findings = findings
        # How many walks of a user stack the "kernel" finished, and how many the "agent".
        self.walks: Counter[str] = Counter()
        # The threads of the chosen processes at the last sweep.
        self.threads: list[Identity] = []
        # Every sample from before this time has been handed out.
        self.complete_until = 0
        # Whether to read the structures of V8, HotSpot and CPython. Set it before `start`.
        self.reads_runtimes = True
        self._history = History(sampler.timers.read_events)
        self._binaries = Binaries(self.findings)
        self._symbols = symbols
        self._accounting = Accounting(_SWEEP_INTERVAL_NS)
        self._followers: dict[ProcessKey, Follower] = {}
        self._samples_lost = 0
        self._expects_misses = False
        period = sampler.period_ns / _SECOND
        periods = max(round(_SHORTEST_PAUSE_SECONDS / period), 1)
        self._longest_pause = min(periods * period, _LONGEST_PAUSE_SECONDS)
        self._swept_at = 0
        self._stopped_at: int | None = None

    def start(self, targets: Sequence[Target]) -> None:
        self.sampler.selection.choose(targets)
        self._swept_at = self.complete_until = time.monotonic_ns()
        self._accounting.start(self._swept_at, self._sweep())
        self.sampler.timers.switch(on=True)

    def retarget(self, targets: Sequence[Target | None]) -> None:
        """Drain with a sweep just before. Earlier samples still carry the earlier positions."""
        changed_bits = self.sampler.selection.choose(targets)
        self._accounting.retarget(time.monotonic_ns(), self._sweep(), changed_bits)

    def wait(self, at_most_seconds: float = _DRAIN_INTERVAL_SECONDS) -> None:
        """Sleep until the next `drain` is due."""
        hurried = any(follower.is_in_a_hurry for follower in self._followers.values())
        interval = _HURRIED_INTERVAL_SECONDS if hurried else _DRAIN_INTERVAL_SECONDS
        # Work that starts just after a sample is never sampled, so on a shared CPU its time would
        # go to the target. A random pause spreads it over the period.
        pause = random.uniform(0, self._longest_pause)
        if self._expects_misses:
            time.sleep(min(pause + self._longest_pause / 2, max(at_most_seconds, 0)))
        elif self.sampler.wait(min(interval, at_most_seconds)):
            time.sleep(pause)

    def drain(self, sweep: bool = False) -> Batch:
        """With `sweep`, or now and then without, the batch brings all accounting up to date."""
        began = time.monotonic_ns()
        sweep = self._stopped_at is None and (sweep or began - self._swept_at > _SWEEP_INTERVAL_NS)
        readings = self._sweep() if sweep else []
        batch = self._drain(began, readings)
        if sweep:
            self._tidy(began, readings)
        return batch

    def stop(self) -> list[Batch]:
        """End sampling, and return all that is left."""
        self.sampler.timers.switch(on=False)
        batches = [self.drain(sweep=True)]
        self._stopped_at = stopped_at = time.monotonic_ns()

        def unfreed() -> list[ClockReading]:
            return [last for last in self.sampler.unfreed_threads() if last.time <= stopped_at]

        def awaits_threads() -> bool:
            # A leader is not freed before its parent has waited for it, and the sweep saw it.
            some = any(last.identity.thread.tid != last.identity.process.pid for last in unfreed())
            return some and time.monotonic_ns() - stopped_at < _FREE_WAIT_NS

        while self.complete_until < stopped_at or awaits_threads():
            self.wait(_HURRIED_INTERVAL_SECONDS)
            batches.append(self.drain())
        batches.append(self._drain(time.monotonic_ns(), unfreed()))
        for key in list(self._followers):
            self._retire(key)
        return batches

    def close(self) -> None:
        self._symbols.demangler.close()
        self.sampler.close()

    def _sweep(self) -> list[ClockReading]:
        readings = self.sampler.sweep()
        self.threads = [reading.identity for reading in readings]
        return readings

    def _drain(self, began: int, readings: list[ClockReading]) -> Batch:
        raw_samples, sent_readings = self.sampler.drain()
        # After the samples, so that it has the mappings of all of them.
        self._history.update()
        batch = Batch()
        raw_samples.sort(key=attrgetter("time"))
        misses = self.walks["agent"]
        for sample in raw_samples:
            self._route(sample, batch)
        self._expects_misses = self.walks["agent"] > misses + 1
        if self._stopped_at is not None:
            sent_readings = [last for last in sent_readings if last.time <= self._stopped_at]
        batch.usage = self._accounting.take(readings + sent_readings)
        for reading in sent_readings:
            key, thread, _ = reading.identity
            if reading.is_final and thread.tid == key.pid and key in self._followers:
                self._followers[key].program.end()

        self.complete_until = drained_at = began - _IN_FLIGHT_NS
        for key, follower in list(self._followers.items()):
            follower.run(drained_at, time.monotonic_ns(), batch.samples)
            if (oldest := follower.oldest_waiting) is not None:
                self.complete_until = min(self.complete_until, oldest)
            elif follower.program.has_ended and follower.last_seen < drained_at:
                self._retire(key)
        self._count_losses(batch)
        return batch

    def _route(self, sample: RawSample, batch: Batch) -> None:
        key, thread, targets = sample.identity
        if not sample.user_frames and sample.outcome == abi.Outcome.WHOLE:
            stack = Stack(self._symbols.kernel_frames(sample.kernel_frames))
            batch.samples.append(Sample(sample.time, sample.weight, targets, thread, stack))
            return
        follower = self._followers.get(key)
        if follower is None:
            image = self._history.claim(key.pid, sample.time)
            program = Program(
                image, self._history, self._binaries, self.findings, self.reads_runtimes
            )
            follower = self._followers[key] = Follower(key, program, self.sampler, self._symbols)
        follower.add(sample)
        self.walks["agent" if sample.outcome >= abi.Outcome.NO_MAPPING else "kernel"] += 1

    def _count_losses(self, batch: Batch) -> None:
        lost = self.sampler.counter(abi.Counter.SAMPLES_LOST)
        if lost > self._samples_lost:
            batch.lost["ring_full"] = lost - self._samples_lost
            self._samples_lost = lost

    def _tidy(self, now: int, readings: list[ClockReading]) -> None:
        previous_sweep, self._swept_at = self._swept_at, now
        present = {reading.identity.process for reading in readings}
        for key, follower in list(self._followers.items()):
            self._advise(follower)
            idle = follower.last_seen < previous_sweep and follower.oldest_waiting is None
            if idle and key not in present:
                self._retire(key)
        long_ago = min(now - _SWEEP_INTERVAL_NS, self.complete_until)
        self._history.forget(long_ago, {f.program.image for f in self._followers.values()})
        self._accounting.forget_unseen_since(now - 3 * _SWEEP_INTERVAL_NS)
        self._symbols.demangler.close_if_idle()
        totals = {kind: self.sampler.counter(which) for which, kind in _PROBLEMS.items()}
        totals["lost_mapping_records"] = self._history.gaps
        totals["timer_throttled"] = self.sampler.timers.throttles
        for kind, total in totals.items():
            if total:
                self.findings.problems[kind] = total

    def _advise(self, follower: Follower) -> None:
        if advice := follower.advice():
            self.findings.note(advice)

    def _retire(self, key: ProcessKey) -> None:
        follower = self._followers.pop(key)
        self._advise(follower)
        follower.close()
