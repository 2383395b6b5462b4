"""Adds the chunks of one period up into a profile. It runs in the process of render_child.py."""

import functools
import os
import random
from array import array
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from tidprof.errors import TidprofError
from tidprof.formats.pprof import reader as pprof_reader
from tidprof.profile.merging import note_rate, set_periods, total_weight
from tidprof.profile.model import Frame, Profile, Stack, Thread, Tick, Weight
from tidprof.profile.quality import plural
from tidprof.profile.suspended import notes_on_missing_waits
from tidprof.profile.thinning import Thinner, size_of
from tidprof.service.history.merging import merge
from tidprof.service.names import ThreadFilter
from tidprof.service.target_slots import Group

# About an hour of one busy CPU with varied stacks, which takes some twenty seconds to read.
COMFORTABLE_SIZE = 10 << 20
# Of a page's lanes. Beyond so many ticks, or intervals, neighbouring intervals are made one.
_MAX_TICKS, _MAX_INTERVALS = 300_000, 1024


class Stretch(NamedTuple):
    """One interval of the history."""

    start: int
    end: int
    # Each is pprof bytes, or the path of such a file.
    chunks: dict[Group, bytes | str]


class Reading(NamedTuple):
    """What is to be read of one period."""

    # Empty but for its start and notes.
    profile: Profile
    stretches: list[Stretch]
    threads: ThreadFilter
    targets: frozenset[str]
    # The targets' threads as they are now, if some are asked for by name.
    living: set[Thread]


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


class ChunkSum:
    """Fills in a reading's profile, and keeps that within `max_size`; see `size_of`. 0 keeps all.

    For a page, it also keeps when each stack was seen, and names the target of each thread.
    """

    def __init__(self, reading: Reading, ending: str, max_size: int) -> None:
        self.profile = reading.profile
        # The CPU time of every thread that was met, chosen or not.
        self.met: Counter[Thread] = Counter(dict.fromkeys(reading.living, 0))
        self._reading, self._max_size, self._is_for_page = reading, max_size, ending == ".html"
        self._simplify = _Simplifier(keeps_addresses=ending == ".pb.gz")
        self._accepts = functools.cache(reading.threads.accepts)
        self._in_target = functools.cache(_in_target)
        self._thinner = Thinner()
        self._periods: set[int] = set()
        self._size = 0
        # For each stack, by turns: the index of a stretch that was read, and its time there.
        self._times: dict[tuple[Thread, Stack], array[int]] = {}
        # For each stretch that was read, those that it stands for.
        self._read: list[list[Stretch]] = []

    def read(self, stride: int | None) -> None:
        """Reads one stretch in `stride`. None leaves that to their size."""
        profile, asked, unreadable = self.profile, self._reading.stretches, 0
        # A fixed step could keep time with a periodic job, and show it always or never.
        choose = random.Random(0).choice
        for neighbours in _in_runs(asked, stride):
            self._read.append(neighbours)
            stretch = choose(neighbours)
            profile.duration_ns += stretch.end - stretch.start
            for group, chunk in stretch.chunks.items():
                try:
                    self._add(group, chunk)
                except (OSError, TidprofError):
                    unreadable += 1
        if len(self._read) < len(asked):
            profile.notes.insert(
                0,
                f"This shows {len(self._read):,} of the {len(asked):,} intervals asked for, spread "
                "over the whole time, so a short burst may be missing. Add stride=1 for all.",
            )
        set_periods(profile, self._periods)
        note_rate(profile, total_weight(profile))
        if unreadable:
            profile.problems["history_chunk_unreadable"] = unreadable
            profile.notes.append(f"Left out, as damaged or expired: {plural(unreadable, 'chunk')}.")
        profile.notes += self._reading.threads.notes(thread for thread, _ in profile.stacks)
        profile.notes[:0] = notes_on_missing_waits(profile)

    def add_timeline(self) -> tuple[list[tuple[int, int]], float]:
        """Returns the intervals that the ticks stand for, and the time in them for each read."""
        profile, read, asked = self.profile, self._read, self._reading.stretches
        ticks = sum(map(len, self._times.values())) // 2
        joined = max(len(read) // _MAX_INTERVALS, min(ticks // _MAX_TICKS, len(read) // 64)) + 1
        parts = (read[at : at + joined] for at in range(0, len(read), joined))
        origin = profile.start_ns
        intervals = [(each[0][0].start - origin, each[-1][-1].end - origin) for each in parts]
        for key, weight in profile.stacks.items():
            times = self._times.pop(key)
            # Thinning may have given the stack the weight of others.
            scale, sums = weight.nanoseconds / (sum(times[1::2]) or 1), Counter[int]()
            for index, nanoseconds in zip(times[::2], times[1::2], strict=True):
                sums[intervals[index // joined][0]] += nanoseconds
            profile.timeline += (Tick(at, round(ns * scale), *key) for at, ns in sums.items())
        return intervals, sum(each.end - each.start for each in asked) / profile.duration_ns

    def _add(self, group: Group, chunk: bytes | str) -> None:
        """Raises OSError or TidprofError."""
        profile, targets = self.profile, self._reading.targets
        label = ", ".join(sorted(targets.intersection(group)))
        label = label if self._is_for_page and len(targets) > 1 else ""
        data = Path(chunk).read_bytes() if isinstance(chunk, str) else chunk
        part, samples = pprof_reader.parse_in_parts(data)
        all_ns = chosen_ns = 0
        for thread, stack, nanoseconds, count in samples:
            all_ns += nanoseconds
            self.met.setdefault(thread, 0)
            if self._accepts(thread):
                chosen_ns += nanoseconds
                self._add_stack(self._in_target(thread, label), stack, Weight(count, nanoseconds))
        self.met.update(part.accounted_ns)
        accounted = {self._in_target(t, label): ns for t, ns in part.accounted_ns.items()}
        part.accounted_ns, part.stolen_ns, stolen_ns = Counter(accounted), 0, part.stolen_ns
        merge(profile, part, self._accepts)
        profile.stolen_ns += stolen_ns * chosen_ns // (all_ns or 1)
        if chosen_ns:
            self._periods |= {part.period_ns, part.shortest_period_ns}

    def _add_stack(self, thread: Thread, stack: Stack, weight: Weight) -> None:
        profile, limit = self.profile, self._max_size
        if (kept := self._thinner.admit(thread, weight)) is None:
            return
        known, stack = len(profile.stacks), self._simplify(stack)
        profile.add(thread, stack, kept.nanoseconds, kept.samples)
        if self._is_for_page:
            times = self._times.setdefault((thread, stack), array("q"))
            times.extend((len(self._read) - 1, kept.nanoseconds))
        self._size += size_of(stack) * (len(profile.stacks) - known)
        if limit and self._size > limit:
            self._thinner.shrink(profile, limit * 3 // 4)
            self._size = sum(size_of(each) for _, each in profile.stacks)
            self._times = {key: each for key, each in self._times.items() if key in profile.stacks}


def _in_target(thread: Thread, label: str) -> Thread:
    """Tells a thread from its namesakes in other targets that run the same program."""
    return thread._replace(subject=f"{thread.subject} [{label}]".lstrip()) if label else thread


def _in_runs(stretches: list[Stretch], stride: int | None) -> list[list[Stretch]]:
    sizes = (_size(chunk) for stretch in stretches for chunk in stretch.chunks.values())
    stride = stride or sum(sizes) // COMFORTABLE_SIZE + 1
    return [stretches[at : at + stride] for at in range(0, len(stretches), stride)]


def _size(chunk: bytes | str) -> int:
    try:
        return os.stat(chunk).st_size if isinstance(chunk, str) else len(chunk)
    except OSError:
        return 0
