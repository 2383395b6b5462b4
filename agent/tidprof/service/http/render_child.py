"""Merges chunks and renders the result.

It is a process of its own because a day of history takes minutes and hundreds of megabytes. So it
can be limited and abandoned, and the agent keeps neither the cost nor the memory.
"""

import contextlib
import ctypes
import functools
import gc
import os
import pickle
import random
import resource
import signal
import sys
from pathlib import Path
from typing import NamedTuple

from tidprof.errors import TidprofError
from tidprof.files.endings import renderer_for
from tidprof.formats.pprof import reader as pprof_reader
from tidprof.profile.frame_options import FrameOptions
from tidprof.profile.merging import note_rate, set_periods, total_weight
from tidprof.profile.model import Frame, Profile, Stack, Thread, Weight
from tidprof.profile.quality import plural
from tidprof.profile.thinning import Thinner, size_of
from tidprof.service.history.merging import merge
from tidprof.service.names import ThreadFilter

MAX_MEMORY = 384 << 20
# About an hour of one busy CPU with varied stacks, which takes some twenty seconds to read.
COMFORTABLE_SIZE = 10 << 20
# In frames. A page of this size takes about a third of that memory, and opens in a second or two.
COMFORTABLE_FRAMES = 2_000_000
OUT_OF_MEMORY_STATUS = 3
_SET_PARENT_DEATH_SIGNAL = 1


class Stretch(NamedTuple):
    """One interval of the history."""

    start: int
    end: int
    # Each is pprof bytes, or the path of such a file.
    chunks: list[bytes | str]


class Job(NamedTuple):
    """All that the child needs in order to answer one request."""

    # Empty but for its start and notes.
    profile: Profile
    stretches: list[Stretch]
    threads: ThreadFilter
    ending: str
    # One stretch in this many is read. None leaves that to their size.
    stride: int | None
    # Beyond this, rare stacks are thinned out; see `size_of`. 0 keeps all.
    max_size: int = 0
    frames: FrameOptions = FrameOptions()


class _Simplifier:
    """Makes equal frames one object. Only pprof shows the address of a frame that has a name."""

    def __init__(self, keeps_addresses: bool) -> None:
        self._keeps_addresses = keeps_addresses
        self._frames: dict[Frame, Frame] = {}

    def __call__(self, stack: Stack) -> Stack:
        known = self._frames.get
        frames = tuple([known(frame) or self._learn(frame) for frame in stack.frames])
        return Stack(frames, stack.cut, stack.used_frame_pointer)

    def _learn(self, frame: Frame) -> Frame:
        plain = frame if self._keeps_addresses or not frame.named else frame._replace(address=0)
        self._frames[frame] = plain = self._frames.setdefault(plain, plain)
        return plain


class _Sum:
    """Adds chunks to the job's profile, and keeps that within the job's size."""

    def __init__(self, job: Job) -> None:
        self.periods: set[int] = set()
        self._job = job
        self._simplify = _Simplifier(keeps_addresses=job.ending == ".pb.gz")
        self._accepts = functools.cache(job.threads.accepts)
        self._thinner = Thinner()
        self._size = 0

    def add(self, chunk: bytes | str) -> None:
        """Raises OSError or TidprofError."""
        profile = self._job.profile
        data = Path(chunk).read_bytes() if isinstance(chunk, str) else chunk
        part, samples = pprof_reader.parse_in_parts(data)
        all_ns = chosen_ns = 0
        for thread, stack, nanoseconds, count in samples:
            all_ns += nanoseconds
            if self._accepts(thread):
                chosen_ns += nanoseconds
                self._add_stack(thread, stack, Weight(count, nanoseconds))
        part.stolen_ns, stolen_ns = 0, part.stolen_ns
        merge(profile, part, self._accepts)
        profile.stolen_ns += stolen_ns * chosen_ns // (all_ns or 1)
        if chosen_ns:
            self.periods |= {part.period_ns, part.shortest_period_ns}

    def _add_stack(self, thread: Thread, stack: Stack, weight: Weight) -> None:
        profile, limit = self._job.profile, self._job.max_size
        if (kept := self._thinner.admit(thread, weight)) is None:
            return
        known = len(profile.stacks)
        profile.add(thread, self._simplify(stack), kept.nanoseconds, kept.samples)
        self._size += size_of(stack) * (len(profile.stacks) - known)
        if limit and self._size > limit:
            self._thinner.shrink(profile, limit * 3 // 4)
            self._size = sum(size_of(each) for _, each in profile.stacks)


def render(job: Job) -> bytes:
    profile, total, unreadable = job.profile, _Sum(job), 0
    stretches = _thinned(job)
    profile.duration_ns = sum(stretch.end - stretch.start for stretch in stretches)
    if len(stretches) < len(job.stretches):
        profile.notes.insert(
            0,
            f"This shows {len(stretches):,} of the {len(job.stretches):,} intervals asked for, "
            "spread over the whole time, so a short burst may be missing. Add stride=1 for all.",
        )
    for chunk in (chunk for stretch in stretches for chunk in stretch.chunks):
        try:
            total.add(chunk)
        except (OSError, TidprofError):
            unreadable += 1
    set_periods(profile, total.periods)
    note_rate(profile, total_weight(profile))
    if unreadable:
        profile.problems["history_chunk_unreadable"] = unreadable
        profile.notes.append(f"Left out, as damaged or expired: {plural(unreadable, 'chunk')}.")
    profile.notes += job.threads.notes(thread for thread, _ in profile.stacks)
    return renderer_for(job.ending, job.frames.all_frames)(job.frames.for_files(profile))


def _thinned(job: Job) -> list[Stretch]:
    sizes = (_size(chunk) for stretch in job.stretches for chunk in stretch.chunks)
    stride = job.stride or sum(sizes) // COMFORTABLE_SIZE + 1
    # A fixed step could keep time with a periodic job, and show it always or never.
    choose = random.Random(0).choice
    return [choose(job.stretches[at : at + stride]) for at in range(0, len(job.stretches), stride)]


def _size(chunk: bytes | str) -> int:
    try:
        return os.stat(chunk).st_size if isinstance(chunk, str) else len(chunk)
    except OSError:
        return 0


def main() -> None:
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, ctypes.c_ulong(signal.SIGKILL))
    os.nice(5)
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    with contextlib.suppress(ValueError):  # a lower limit is in force
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY, MAX_MEMORY))
    gc.set_threshold(100_000)
    try:
        sys.stdout.buffer.write(render(pickle.load(sys.stdin.buffer)))
        sys.stdout.buffer.flush()
    except MemoryError:
        os._exit(OUT_OF_MEMORY_STATUS)
    os._exit(0)  # freeing the profile would only add to the wait
