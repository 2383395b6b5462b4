"""A profile as the page's script wants it. `assets/data.js` is the reader."""

import base64
import zlib
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cache
from operator import getitem

from tidprof.formats.labels import cut_label, shown_names, visible
from tidprof.formats.numbering import Numbering
from tidprof.profile.frame_options import without_marked
from tidprof.profile.interpreter_frames import InterpreterFrames
from tidprof.profile.model import Frame, Profile, Stack, Thread
from tidprof.profile.per_frame import PerFrame
from tidprof.profile.quality import (
    Quality,
    combine,
    counted,
    headline,
    quality_by_thread,
    quality_line,
)
from tidprof.profile.waits import self_index, wait_of

# Threads that share a name can be picked singly up to this many; a crowd is only one entry.
MAX_LISTED_NAMESAKES = 16

Path = tuple[int, ...]
Namesakes = dict[tuple[str, str], list[Thread]]


def page_data(profile: Profile) -> dict[str, object]:
    qualities = quality_by_thread(profile)
    total = combine(qualities.values())
    return {
        "mode": profile.mode,
        "headline": headline(profile, total),
        "startMs": profile.start_ns // 10**6,
        "periodNs": profile.period_ns,
        "durationNs": profile.duration_ns,
        "quality": [verdict._asdict() for verdict in quality_line(profile, total)],
        "threadQuality": [
            _thread_quality(names, len(threads), combine(qualities[each] for each in threads))
            for names, threads in _namesakes(qualities).items()
        ],
        "sources": sorted(profile.sources),
        "problems": counted(profile.problems),
        "notes": profile.notes,
        **_samples(profile),
    }


def _samples(profile: Profile) -> dict[str, object]:
    """A row is the time that one track spent in one path, and a tick is a part of a row."""
    frames = _FrameTable(profile)
    path_of = cache(frames.path)
    groups, track_of = _tracks({thread for thread, _ in profile.stacks})
    weights: defaultdict[tuple[Path, int], list[int]] = defaultdict(lambda: [0, 0])
    tails_of: dict[Path, tuple[int, int]] = {}
    for (thread, stack), weight in profile.stacks.items():
        path = path_of(stack)
        if path not in tails_of:
            tails_of[path] = frames.tails(stack)
        sums = weights[path, track_of[thread]]
        sums[0] += weight.nanoseconds
        sums[1] += weight.samples
    rows = sorted(weights)
    row_of = {row: index for index, row in enumerate(rows)}
    ticks = sorted(
        (offset_ns, nanoseconds, row_of[path_of(stack), track_of[thread]])
        for offset_ns, nanoseconds, thread, stack in profile.timeline
        if (thread, stack) in profile.stacks
    )
    paths = _without_shared_roots(path for path, _ in rows)
    return {
        "functions": list(frames.functions),
        "frames": list(frames.frames),
        "groups": groups,
        "columns": {
            "paths": _packed("H" if max(paths, default=0) < 2**16 else "I", paths),
            "rowTail": _packed("I", (tails_of[path][0] for path, _ in rows)),
            "rowShownTail": _packed("I", (tails_of[path][1] for path, _ in rows)),
            "rowTrack": _packed("I", (track for _, track in rows)),
            "tickRow": _packed("I", (row for _, _, row in ticks)),
            "rowNs": _packed("d", (weights[row][0] for row in rows)),
            "rowSamples": _packed("d", (weights[row][1] for row in rows)),
            "tickStart": _packed("d", (start for start, _, _ in ticks)),
            "tickNs": _packed("d", (nanoseconds for _, nanoseconds, _ in ticks)),
        },
    }


class _FrameTable:
    def __init__(self, profile: Profile) -> None:
        # Name, module, file, first line, named.
        self.functions = Numbering[tuple[str, str, str, int, bool]]()
        # Function, kind, tier, inlined, the interpreter's, uncertain.
        self.frames = Numbering[tuple[int, str, str, bool, bool, bool]]()
        self._interpreter = InterpreterFrames(profile)
        self._numbers_of = PerFrame(self._numbers)

    def path(self, stack: Stack) -> Path:
        marks = self._interpreter.in_stack(stack)
        path = tuple(map(getitem, self._numbers_of(stack.frames), marks))
        if not stack.cut:
            return path
        function = self.functions[cut_label(stack.cut), "", "", 0, True]
        return self.frames[function, "cut", "", False, False, False], *path

    def tails(self, stack: Stack) -> tuple[int, int]:
        """How many frames lie beyond the one whose self time it is, with all and as first shown."""
        if not wait_of(stack):
            return 0, 0
        shown = without_marked(stack, self._interpreter.in_stack(stack))
        return len(stack.frames) - 1 - self_index(stack), len(shown.frames) - 1 - self_index(shown)

    def _numbers(self, frame: Frame) -> "_Numbers":
        name, module, file, start_line = frame.identity
        function = self.functions[visible(name), module, file, start_line, frame.named]
        traits = function, frame.kind, frame.tier, frame.inlined
        return _Numbers(lambda is_hidden: self.frames[*traits, bool(is_hidden), frame.is_uncertain])


class _Numbers(dict[int, int]):
    """A frame's number, by whether it is the interpreter's in the stack at hand."""

    def __init__(self, number: Callable[[int], int]) -> None:
        self._number = number

    def __missing__(self, is_hidden: int) -> int:
        self[is_hidden] = self._number(is_hidden)
        return self[is_hidden]


def _without_shared_roots(paths: Iterable[Path]) -> list[int]:
    """For each path: how many frames it shares with the one before, how many follow, and those."""
    numbers: list[int] = []
    previous: Path = ()
    for path in paths:
        shared = 0
        for ours, theirs in zip(path, previous, strict=False):
            if ours != theirs:
                break
            shared += 1
        numbers += (shared, len(path) - shared, *path[shared:])
        previous = path
    return numbers


def _packed(type_code: str, numbers: Iterable[int]) -> tuple[str, str]:
    """A browser inflates this into a typed array several times faster than it parses JSON."""
    return type_code, base64.b64encode(zlib.compress(array(type_code, numbers), 3)).decode()


def _namesakes(threads: Iterable[Thread]) -> Namesakes:
    namesakes: Namesakes = {}
    for thread in threads:
        namesakes.setdefault(shown_names(thread), []).append(thread)
    return namesakes


def _tracks(threads: set[Thread]) -> tuple[list[dict[str, object]], dict[Thread, int]]:
    """A track is one thread, or a whole crowd. They are numbered in the order of the groups."""
    groups: list[dict[str, object]] = []
    track_of: dict[Thread, int] = {}
    tracks = 0
    for (process, name), members in _namesakes(sorted(threads)).items():
        is_crowd = len(members) > MAX_LISTED_NAMESAKES
        tids = [None] if is_crowd else [thread.tid for thread in members]
        for index, thread in enumerate(members):
            track_of[thread] = tracks if is_crowd else tracks + index
        tracks += len(tids)
        group = {"process": process, "name": name, "count": len(members), "tids": tids}
        groups.append(group | {"plain": [visible(members[0].process), visible(members[0].name)]})
    return groups, track_of


def _thread_quality(names: tuple[str, str], count: int, quality: Quality) -> dict[str, object]:
    return {
        "process": names[0],
        "name": names[1],
        "count": count,
        "samples": quality.samples,
        "onCpuNs": quality.on_cpu_ns,
        "waitedNs": quality.waited_ns.total(),
        "accountedNs": quality.accounted_ns,
        "whole": quality.whole_stacks,
        "stepped": quality.frame_pointer_stacks,
        "named": quality.named_frames,
        "frames": quality.named_frames + quality.unnamed_frames,
        "cuts": counted(quality.cut_stacks),
    }
