"""Takes one stack of each chosen thread, without stopping any.

A blocked thread's is read from its memory by the sweep for waits. A running one's is the next that
the timer or the scheduler gives.
"""

import dataclasses
import time

from tidprof.pipeline.batch import Sample
from tidprof.pipeline.pipeline import Pipeline
from tidprof.process import procfs
from tidprof.profile.cuts import Cut
from tidprof.profile.model import Profile, Stack, Thread
from tidprof.source.detail import add_source_detail
from tidprof.targets.target import Target

_STEP_SECONDS = 0.005
# Without any progress for this long, the threads that are left will not give a stack.
_PATIENCE_SECONDS = 0.3
_LONGEST_SECONDS = 10
# Another try may do better than these.
_PASSING_CUTS = (Cut.WAIT_NOT_CAPTURED, Cut.STACK_NOT_COPIED, Cut.STACK_SWITCH, Cut.CODE_REPLACED)
_NOT_CAPTURED = Stack((), Cut.WAIT_NOT_CAPTURED.value)


def take_dump(pipeline: Pipeline, target: Target, with_source: bool) -> Profile:
    """One stack for each thread. That of a thread off the CPU ends in its kind of wait."""
    profile = Profile(time.time_ns(), pipeline.sampler.period_ns, mode="wall")
    pipeline.teaches_kernel = False
    pipeline.start([dataclasses.replace(target, mode="wall")])
    threads = {each.thread.tid: each.thread for each in pipeline.first_threads if each.targets}
    stacks = _collect(pipeline, set(filter(_is_running, threads.values())))
    pipeline.abandon()
    for tid, thread in threads.items():
        if tid in stacks:
            profile.add(stacks[tid].thread, stacks[tid].stack, 1)
        elif _is_running(thread):
            profile.add(thread, _NOT_CAPTURED, 1)
    if with_source:
        add_source_detail(profile, pipeline.symbols, None)
    profile.notes = pipeline.findings.notes
    return profile


def _collect(pipeline: Pipeline, threads: set[Thread]) -> dict[int, Sample]:
    """By thread id, the first sample that has a sound stack, or else the best there is."""
    missing, samples = {thread.tid for thread in threads}, dict[int, Sample]()
    began = progressed = time.monotonic()
    while missing and (now := time.monotonic()) - progressed < _PATIENCE_SECONDS:
        if now - began > _LONGEST_SECONDS:
            break
        pipeline.wait(_STEP_SECONDS)
        batch, wanted = pipeline.drain(), len(missing)
        for sample in sorted((*batch.samples, *batch.waits), key=lambda sample: sample.time):
            tid = sample.thread.tid
            if tid in missing and sample.stack.cut not in _PASSING_CUTS:
                samples[tid] = sample
                missing.remove(tid)
            elif tid in missing and (tid not in samples or sample.stack.cut != _NOT_CAPTURED.cut):
                samples[tid] = sample
        if len(missing) < wanted or pipeline.complete_until < pipeline.started_at:
            progressed = time.monotonic()
    return samples


def _is_running(thread: Thread) -> bool:
    """Whether it has yet to end."""
    stat = procfs.read_stat(thread.pid, thread.tid)
    return stat is not None and stat.state not in "ZX"
