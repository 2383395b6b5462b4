"""Takes one stack of each chosen thread, without stopping any.

A blocked thread's is read from its memory by the sweep for waits, and a running one's is the next
that the timer gives.
"""

import dataclasses
import time
from collections.abc import Iterable

from tidprof.debuginfo.detail import add_source_detail
from tidprof.kernel.records import RawSample, Records, WaitReport
from tidprof.naming.symbols import Symbols
from tidprof.pipeline.batch import Sample
from tidprof.pipeline.pipeline import Pipeline
from tidprof.process import procfs
from tidprof.profile.cuts import Cut, may_improve
from tidprof.profile.model import Profile, Stack, Thread
from tidprof.profile.suspended import ASYNCIO_TASK, GOROUTINE, Task, kinds_in, note_on
from tidprof.runtimes.reader import NAME_PATIENCE_SECONDS
from tidprof.targets.target import Target

_STEP_SECONDS = 0.005
# How often a thread is tried before a flawed stack will do, and before none will.
_MAX_FLAWED_STACKS, _MAX_EMPTY_ROUNDS = 3, 10
_NOT_CAPTURED = Stack((), Cut.WAIT_NOT_CAPTURED.value)


def take_dump(pipeline: Pipeline, target: Target, wants_tasks: bool) -> tuple[Profile, list[Task]]:
    """One stack for each thread. That of a thread off the CPU ends in its kind of wait."""
    profile = Profile(time.time_ns(), pipeline.sampler.period_ns, mode="wall")
    pipeline.uploads_rules = False
    pipeline.sampler.selection.leave_stacks_to_sweeps()
    pipeline.await_names_for(NAME_PATIENCE_SECONDS)
    pipeline.start([dataclasses.replace(target, mode="wall")])
    threads = [each.thread for each in pipeline.first_threads if each.targets]
    collector = _Collector(threads)
    collector.run(pipeline)
    tasks = _read_all_tasks(pipeline) if wants_tasks else []
    pipeline.abandon()
    for thread in threads:
        if sample := collector.samples.get(thread.tid):
            profile.add(sample.thread, sample.stack, 1)
        elif _is_alive(thread):
            profile.add(thread, _NOT_CAPTURED, 1)
    tasks = _with_source_detail(profile, tasks, pipeline.symbols)
    unlisted = kinds_in(profile) - ({ASYNCIO_TASK, GOROUTINE} if wants_tasks else set())
    profile.notes = pipeline.findings.notes + list(map(note_on, sorted(unlisted)))
    return profile, tasks


def _read_all_tasks(pipeline: Pipeline) -> list[Task]:
    from tidprof.pipeline.suspended_tasks import read_tasks

    keys = sorted({each.process for each in pipeline.first_threads if each.targets})
    tasks = []
    for program in filter(None, map(pipeline.program_of, keys)):
        program.move_to(time.monotonic_ns())
        tasks += read_tasks(program, pipeline.symbols)
    return tasks


def _with_source_detail(profile: Profile, tasks: list[Task], symbols: Symbols) -> list[Task]:
    """Each distinct stack of a task joins the profile meanwhile, so that files are read once."""
    stacks = dict.fromkeys(task.stack for task in tasks)
    stand_ins = {Thread(0, number, "", ""): stack for number, stack in enumerate(stacks)}
    for thread, stack in stand_ins.items():
        profile.add(thread, stack, 1)
    add_source_detail(profile, symbols)
    detailed = {stand_ins[thread]: stack for thread, stack in profile.stacks if not thread.pid}
    profile.stacks = {key: weight for key, weight in profile.stacks.items() if key[0].pid}
    return [task._replace(stack=detailed[task.stack]) for task in tasks]


class _Collector:
    """Walking a stack is slow, so each thread has only one under way at a time."""

    def __init__(self, threads: Iterable[Thread]) -> None:
        # By thread id: the first sample that has a sound stack, or else the latest.
        self.samples: dict[int, Sample] = {}
        self._tries_left = {thread.tid: _MAX_FLAWED_STACKS for thread in threads}
        # The time of the record that the pipeline is working on.
        self._under_way: dict[int, int] = {}

    def run(self, pipeline: Pipeline) -> None:
        pipeline.sift = self._first_of_each
        empty_rounds, needs_sweep = 0, False  # the start has made one
        while self._under_way or (self._tries_left and empty_rounds < _MAX_EMPTY_ROUNDS):
            pipeline.wait(_STEP_SECONDS)
            batch = pipeline.drain(sweep=needs_sweep)
            empty_rounds = 0 if self._under_way else empty_rounds + 1
            # A wait comes in two parts if the thread has been woken, and the later is true now.
            latest = {sample.thread.tid: sample for sample in batch.unpack()}
            for tid, moment in list(self._under_way.items()):
                if tid in latest or moment <= pipeline.complete_until:
                    self._settle(tid, latest.get(tid))
            # A sweep may have taken a flawed stack again while it was under way, and so in vain.
            for pid in {latest[tid].thread.pid for tid in latest.keys() & self._tries_left.keys()}:
                pipeline.retake_waits(pid)
            needs_sweep = bool(self._tries_left.keys() - self._under_way.keys())

    def _settle(self, tid: int, sample: Sample | None) -> None:
        del self._under_way[tid]
        self._tries_left[tid] -= 1
        if sample is not None:
            self.samples[tid] = sample
        if not self._tries_left[tid] or (sample is not None and not may_improve(sample.stack)):
            del self._tries_left[tid]

    def _first_of_each(self, records: Records) -> Records:
        """The report of a wait and the sample with its stack, or else the timer's latest sample.

        A sweep sees all threads at nearly one instant, so their states then fit together.
        """
        kept = Records([], [], [])
        stacks = {(_tid(each), each.time): each for each in records.samples if not each.weight}
        candidates: list[RawSample | WaitReport] = []
        candidates += (wait for wait in records.waits if (_tid(wait), wait.captured_at) in stacks)
        candidates += (sample for sample in reversed(records.samples) if sample.weight)
        for record in candidates:
            if (tid := _tid(record)) in self._tries_left and tid not in self._under_way:
                self._under_way[tid] = record.time
                if isinstance(record, WaitReport):
                    kept.waits.append(record)
                    kept.samples.append(stacks[tid, record.captured_at])
                else:
                    kept.samples.append(record)
        return kept


def _tid(record: RawSample | WaitReport) -> int:
    return record.identity.thread.tid


def _is_alive(thread: Thread) -> bool:
    stat = procfs.read_stat(thread.pid, thread.tid)
    return stat is not None and stat.state not in "ZX"
