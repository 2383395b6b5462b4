"""Merges chunks and renders the result.

It is a process of its own because a day of history takes minutes and hundreds of megabytes. So it
can be limited and abandoned, and the agent keeps neither the cost nor the memory.
"""

import contextlib
import ctypes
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
from tidprof.export import pprof_reader
from tidprof.export.formats import renderer_for
from tidprof.profile.model import Frame, Profile, Stack
from tidprof.profile.quality import plural
from tidprof.service.merging import merge
from tidprof.service.names import ThreadFilter

MAX_MEMORY = 384 << 20
# About an hour of one busy CPU with varied stacks, which takes some twenty seconds to read.
COMFORTABLE_SIZE = 10 << 20
OUT_OF_MEMORY_STATUS = 3
_SET_PARENT_DEATH_SIGNAL = 1


class Stretch(NamedTuple):
    """One interval of the history."""

    start: int
    end: int
    # Each is pprof bytes, or the path of such a file.
    chunks: list[bytes | str]


class Job(NamedTuple):
    # Empty but for its start and notes.
    profile: Profile
    stretches: list[Stretch]
    threads: ThreadFilter
    ending: str
    # One stretch in this many is read. None leaves that to their size.
    stride: int | None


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


def render(job: Job) -> bytes:
    profile, unreadable = job.profile, 0
    simplify = _Simplifier(keeps_addresses=job.ending == ".pb.gz")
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
            part = pprof_reader.parse(Path(chunk).read_bytes() if isinstance(chunk, str) else chunk)
        except (OSError, TidprofError):
            unreadable += 1
        else:
            merge(profile, part, job.threads.accepts, simplify)
            profile.period_ns = part.period_ns
    if unreadable:
        profile.problems["history_chunk_unreadable"] = unreadable
        profile.notes.append(f"Left out, as damaged or expired: {plural(unreadable, 'chunk')}.")
    return renderer_for(job.ending)(profile)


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
