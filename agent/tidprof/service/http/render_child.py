"""Merges chunks and renders the result.

It is a process of its own because a day of history takes minutes and hundreds of megabytes. So it
can be limited and abandoned, and the agent keeps neither the cost nor the memory.
"""

import contextlib
import ctypes
import gc
import json
import os
import pickle
import resource
import signal
import sys
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tidprof.files.endings import renderer_for
from tidprof.profile.comparison import compare
from tidprof.profile.frame_options import FrameOptions
from tidprof.profile.model import Profile
from tidprof.profile.quality import headline, total_quality
from tidprof.service.config.moments import period_text
from tidprof.service.http.chunk_sum import ChunkSum, Reading
from tidprof.targets.container_choice import listed
from tidprof.viewer.served import Served

MAX_MEMORY = 384 << 20
# In frames. A page of this size takes about a third of that memory, and opens in a second or two.
COMFORTABLE_FRAMES = 2_000_000
OUT_OF_MEMORY_STATUS = 3
# The output is then JSON: a sentence, and the names of the threads that there are.
NOTHING_TO_SHOW_STATUS = 4
_SET_PARENT_DEATH_SIGNAL = 1
_MAX_NAMES_LISTED = 40


class Job(NamedTuple):
    """All that the child needs in order to answer one request."""

    # One period, or two to compare.
    readings: list[Reading]
    ending: str
    # One stretch in this many is read. None leaves that to their size.
    stride: int | None
    # Beyond this, rare stacks are thinned out; see `size_of`. 0 keeps all.
    max_size: int = 0
    frames: FrameOptions = FrameOptions()
    # Set for a page.
    served: Served | None = None


class NothingToShowError(Exception):
    """Its arguments are a sentence that says why, and the names of threads that it mentions."""


def render(job: Job) -> bytes:
    sums = [ChunkSum(reading, job.ending, job.max_size) for reading in job.readings]
    for each in sums:
        each.read(job.stride)
    _check_containers(job, sums)
    _check_thread_names(job, sums)
    if job.served is None:
        return renderer_for(job.ending)(job.frames.for_files(sums[0].profile))
    from tidprof.viewer import html

    if len(sums) > 1:
        sides = [job.frames.for_files(each.profile) for each in sums]
        captions = list(map(_caption, ("Before", "After"), job.readings, sides))
        comparison = compare(*map(job.frames.for_people, sides))
        return html.render_comparison(comparison, captions, job.served)
    intervals, stride = sums[0].add_timeline()
    served = job.served._replace(intervals=intervals, stride=stride)
    return html.render(job.frames.for_files(sums[0].profile), job.frames.all_frames, served)


def _check_containers(job: Job, sums: list[ChunkSum]) -> None:
    choice = job.readings[0].threads.containers
    met = {thread.container_name for each in sums for thread in each.met}
    if not choice or any(map(choice.accepts, met)):
        return
    why = "No container matches. " + (
        f"There are: {names}."
        if (names := listed(met))
        else "Only targets that are chosen by container or pod have any, and none ran then."
    )
    if job.served:
        raise NothingToShowError(why, [])
    sums[-1].profile.notes.insert(0, why)


def _check_thread_names(job: Job, sums: list[ChunkSum]) -> None:
    """A file is for a script, which gets an empty profile, and a note where that has room."""
    threads, busy = job.readings[0].threads, Counter[str]()
    met = [pair for each in sums for pair in each.met.items()]
    if not (unmatched := threads.unmatched(thread for thread, _ in met)):
        return
    for thread, nanoseconds in met:
        busy[threads.label_of(thread)] += nanoseconds
    names = [name for name, _ in busy.most_common(_MAX_NAMES_LISTED)]
    more = f" and {len(busy) - len(names):,} more" if len(busy) > len(names) else ""
    why = (
        f"No thread is called {' or '.join(map(_quoted, unmatched))}. A name must match whole, "
        f"and may have * and ?. There are: {', '.join(map(_quoted, names)) or 'none'}{more}."
    )
    if job.served and not any(threads.accepts(thread) for thread, _ in met):
        raise NothingToShowError(why, names)
    sums[-1].profile.notes.insert(0, why)


def _quoted(name: str) -> str:
    return f"'{name}'"


def _caption(side: str, reading: Reading, profile: Profile) -> str:
    period = period_text(reading.stretches[0].start, reading.stretches[-1].end)
    total = total_quality(profile)
    if total.sampled_ns <= 0:
        raise NothingToShowError(f"There are no samples to compare from {period}.", [])
    # Periods may differ in length, and then their totals say little.
    load = f", {total.on_cpu_ns / profile.duration_ns:.1%} of a core" if total.on_cpu_ns else ""
    return f"{side}: {period}, {headline(profile, total)}{load}"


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
    except NothingToShowError as error:
        print(json.dumps(error.args), flush=True)
        os._exit(NOTHING_TO_SHOW_STATUS)
    except MemoryError:
        os._exit(OUT_OF_MEMORY_STATUS)
    os._exit(0)  # freeing the profile would only add to the wait
