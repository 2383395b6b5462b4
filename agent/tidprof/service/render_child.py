"""Merges chunks and renders the result.

It is a process of its own because a day of history takes minutes and hundreds of megabytes. So it
can be limited and abandoned, and the agent keeps neither the cost nor the memory.
"""

import contextlib
import ctypes
import gc
import os
import pickle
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
OUT_OF_MEMORY_STATUS = 3
_SET_PARENT_DEATH_SIGNAL = 1


class Job(NamedTuple):
    # Empty but for its times and notes.
    profile: Profile
    # Each is pprof bytes, or the path of such a file.
    chunks: list[bytes | str]
    threads: ThreadFilter
    ending: str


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
    for chunk in job.chunks:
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


def main() -> None:
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, ctypes.c_ulong(signal.SIGKILL))
    os.nice(10)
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
