"""A profile as the page's script wants it. `assets/data.js` is the reader."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from operator import getitem

from tidprof.formats.labels import cut_label, visible
from tidprof.formats.numbering import Numbering
from tidprof.profile.comparison import Comparison
from tidprof.profile.frame_options import without_marked
from tidprof.profile.idle import idle_threads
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
from tidprof.viewer.assembly import packed
from tidprof.viewer.tracks import namesakes, tracks_of

Path = tuple[int, ...]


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
            for names, threads in namesakes(qualities).items()
        ],
        "sources": sorted(profile.sources),
        "problems": counted(profile.problems),
        "notes": profile.notes,
        **_samples(
            [profile], _FrameTable(InterpreterFrames(profile).in_stack), idle_threads(profile)
        ),
    }


def comparison_data(comparison: Comparison, captions: Sequence[str]) -> dict[str, object]:
    """It shows the frames that were compared. Threads are matched by name, as functions are."""
    sides = [_without_ids(comparison.before), _without_ids(comparison.after)]
    frames = _FrameTable(lambda stack: bytes(len(stack.frames)), goes_by_name=True)
    idle = set(map(_by_name, comparison.idle)) - {
        _by_name(thread)
        for side in (comparison.before, comparison.after)
        for thread, _ in side.stacks
        if thread not in comparison.idle
    }
    return {
        "mode": comparison.after.mode,
        "captions": captions,
        "sizes": comparison.sizes,
        "totalChange": comparison.total.summary,
        "notes": list(dict.fromkeys(note for side in sides for note in side.notes)),
        **_samples(sides, frames, idle),
    }


def _without_ids(profile: Profile) -> Profile:
    merged = replace(profile, stacks={})
    for (thread, stack), weight in profile.stacks.items():
        merged.add(_by_name(thread), stack, weight.nanoseconds, weight.samples)
    return merged


def _by_name(thread: Thread) -> Thread:
    number = int(thread.is_main)
    return thread._replace(pid=number, tid=number, kernel_name="")


def _samples(sides: list[Profile], frames: "_FrameTable", idle: set[Thread]) -> dict[str, object]:
    """A row is the time that one track spent in one path on one side. A tick is a part of a row."""
    path_of = cache(frames.path)
    groups, track_of = tracks_of({thread for side in sides for thread, _ in side.stacks}, idle)
    weights: defaultdict[tuple[Path, int, int], list[int]] = defaultdict(lambda: [0, 0])
    tails_of: dict[Path, tuple[int, int]] = {}
    # The later side comes first, so that its files and lines are the ones shown.
    for side, profile in reversed(list(enumerate(sides))):
        for (thread, stack), weight in profile.stacks.items():
            path = path_of(stack)
            if path not in tails_of:
                tails_of[path] = frames.tails(stack)
            sums = weights[path, track_of[thread], side]
            sums[0] += weight.nanoseconds
            sums[1] += weight.samples
    rows = sorted(weights)
    row_of = {row: index for index, row in enumerate(rows)}
    ticks = sorted(
        (offset_ns, nanoseconds, row_of[path_of(stack), track_of[thread], 0])
        for offset_ns, nanoseconds, thread, stack in sides[0].timeline
        if (thread, stack) in sides[0].stacks
    )
    paths = _without_shared_roots(path for path, _, _ in rows)
    return {
        "functions": list(frames.functions),
        "frames": list(frames.frames),
        "groups": groups,
        "columns": {
            "paths": packed("H" if max(paths, default=0) < 2**16 else "I", paths),
            "rowTail": packed("I", (tails_of[path][0] for path, _, _ in rows)),
            "rowShownTail": packed("I", (tails_of[path][1] for path, _, _ in rows)),
            "rowTrack": packed("I", (track for _, track, _ in rows)),
            "rowSide": packed("B", (side for _, _, side in rows)),
            "tickRow": packed("I", (row for _, _, row in ticks)),
            "rowNs": packed("d", (weights[row][0] for row in rows)),
            "rowSamples": packed("d", (weights[row][1] for row in rows)),
            "tickStart": packed("d", (start for start, _, _ in ticks)),
            "tickNs": packed("d", (nanoseconds for _, nanoseconds, _ in ticks)),
        },
    }


class _FrameTable:
    def __init__(self, hidden_in: Callable[[Stack], bytes], goes_by_name: bool = False) -> None:
        # Name, module, file, first line, named.
        self.functions = Numbering[tuple[str, str, str, int, bool]]()
        # Function, kind, tier, inlined, the interpreter's, uncertain, line.
        self.frames = Numbering[tuple[int, str, str, bool, bool, bool, int]]()
        self._hidden_in, self._goes_by_name = hidden_in, goes_by_name
        self._by_name: dict[str, int] = {}
        self._numbers_of = PerFrame(self._numbers)

    def path(self, stack: Stack) -> Path:
        path = tuple(map(getitem, self._numbers_of(stack.frames), self._hidden_in(stack)))
        if not stack.cut:
            return path
        function = self.functions[cut_label(stack.cut), "", "", 0, True]
        return self.frames[function, "cut", "", False, False, False, 0], *path

    def tails(self, stack: Stack) -> tuple[int, int]:
        """How many frames lie beyond the one whose self time it is, with all and as first shown."""
        if not wait_of(stack):
            return 0, 0
        shown = without_marked(stack, self._hidden_in(stack))
        return len(stack.frames) - 1 - self_index(stack), len(shown.frames) - 1 - self_index(shown)

    def _numbers(self, frame: Frame) -> "_Numbers":
        name, module, file, start_line = frame.identity
        function = self._by_name.get(name) if self._goes_by_name else None
        if function is None:
            function = self.functions[visible(name), module, file, start_line, frame.named]
            self._by_name[name] = function
        traits = function, frame.kind, frame.tier, frame.inlined
        return _Numbers(
            lambda is_hidden: self.frames[*traits, bool(is_hidden), frame.is_uncertain, frame.line]
        )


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
