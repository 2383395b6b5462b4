"""Collects one profile, from the start of sampling to its end."""

import os
import select
import time
from typing import TYPE_CHECKING

from tidprof.debuginfo.detail import add_source_detail
from tidprof.pipeline.batch import Batch
from tidprof.pipeline.pipeline import Pipeline
from tidprof.process import procfs
from tidprof.profile.advice import advise
from tidprof.profile.frame_pool import Memo
from tidprof.profile.model import Profile, Stack, Tick
from tidprof.profile.stolen_time import leave_out_stolen_time
from tidprof.support.descriptors import process_descriptor
from tidprof.targets import census
from tidprof.targets.target import Target, Task

if TYPE_CHECKING:
    from tidprof.debuginfo.debuginfod import Debuginfod

# About 150 MB: three hours of one busy thread at 99 Hz.
_MAX_TIMELINE = 1_000_000


class Recording:
    """Adds the pipeline's batches up into one profile.

    Starts sampling when it is made. Call `collect` until it is time to `finish`.
    """

    def __init__(self, pipeline: Pipeline, target: Target) -> None:
        self._pipeline = pipeline
        self._target = target
        # Becomes readable when the process that is known to be running ends.
        self._witness: int | None = None
        self.samples = 0
        # Equal stacks are one object, however many ticks have them.
        self._pool = pipeline.symbols.pool
        self._unpacked = Memo(self._pool.unpack)
        self._shared = dict[Stack, Stack]().setdefault
        pipeline.start([target])
        self._started = pipeline.started_at
        self._host_time = procfs.read_host_time()
        self._stints = 0
        self._profile = Profile(time.time_ns(), pipeline.sampler.period_ns, mode=target.mode)

    @property
    def seconds(self) -> float:
        return (time.monotonic_ns() - self._started) / 1e9

    def collect(self, at_most_seconds: float) -> None:
        self._pipeline.wait(at_most_seconds)
        self._add(self._pipeline.drain())

    def target_has_ended(self) -> bool:
        if self._target.is_open_ended:
            return False
        if self._witness is not None:
            poll = select.poll()
            poll.register(self._witness, select.POLLIN)
            if not poll.poll(0):
                return False
            os.close(self._witness)
        # A launched command ends the recording, whatever it leaves running.
        if self._target.launched or not self._target.children:
            return not self._watch_one_of(list(self._target.processes))
        # One that forks and exits during the first look has a child for the second to find.
        chosen = self._pipeline.sampler.selection.chosen_processes
        return not (self._watch_one_of(chosen()) or self._watch_one_of(chosen()))

    def finish(self, debuginfod: "Debuginfod | None" = None) -> Profile:
        profile, findings = self._profile, self._pipeline.findings
        profile.duration_ns = time.monotonic_ns() - self._started
        host_time = procfs.read_host_time().since(self._host_time)
        for batch in self._pipeline.stop():
            self._add(batch)
        if self._witness is not None:
            os.close(self._witness)
        leave_out_stolen_time(profile, host_time)
        add_source_detail(profile, self._pipeline.symbols, debuginfod)
        profile.sources, profile.problems = findings.sources, findings.problems
        children = census.count_busier_children(self._target)
        profile.notes = findings.notes + advise(profile, self._stints, children)
        return profile

    def _add(self, batch: Batch) -> None:
        profile = self._profile
        batch.add_accounting_to(profile)
        self._stints += sum(usage.stints for usage in batch.usage)
        self.samples += len(batch.samples) + len(batch.waits)
        if batch.pool is not self._pool:
            self._pool, self._unpacked = batch.pool, Memo(batch.pool.unpack)
        ticks = [
            Tick(max(time - self._started, 0), weight, thread, self._unpacked[stack])
            for time, weight, _, thread, stack in batch.samples
        ]
        ticks += (
            Tick(max(end - weight - self._started, 0), weight, thread, self._shared(stack, stack))
            for end, weight, _, thread, stack, _ in batch.waits
        )
        for _, weight, thread, stack in ticks:
            profile.add(thread, stack, weight)
        if self.samples <= _MAX_TIMELINE:
            profile.timeline += ticks
        else:
            profile.timeline.clear()
            self._pipeline.findings.note("There are too many samples to keep the time of each.")

    def _watch_one_of(self, processes: list[Task]) -> bool:
        self._witness = None
        for process in processes:
            try:
                descriptor = process_descriptor(process.id)
            except OSError:
                continue
            stat = procfs.read_stat(process.id)
            if stat and stat.start_ticks == process.start_ticks and not stat.has_ended:
                self._witness = descriptor
                self._pipeline.sampler.watch(descriptor)
                return True
            os.close(descriptor)
        return False
