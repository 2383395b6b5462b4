"""A profile as the flame graph's script wants it. `assets/stacks.js` is the reader."""

from collections import Counter, defaultdict
from functools import cache

from tidprof.export.labels import cut_label, visible
from tidprof.export.numbering import Numbering
from tidprof.profile.model import Frame, Profile, Stack, Thread
from tidprof.profile.quality import counted, headline, quality_line, total_quality

# Threads that share a name can be picked singly up to this many; a crowd is only one entry.
MAX_LISTED_NAMESAKES = 16

Path = tuple[int, ...]


def page_data(profile: Profile) -> dict[str, object]:
    frames = _FrameTable()
    path_of = cache(frames.path)
    weights: defaultdict[Thread, list[tuple[Path, int, int]]] = defaultdict(list)
    for (thread, stack), weight in profile.stacks.items():
        weights[thread].append((path_of(stack), weight.nanoseconds, weight.samples))
    paths = sorted({path for rows in weights.values() for path, _, _ in rows})
    total = total_quality(profile)
    return {
        "headline": headline(profile, total),
        "startMs": profile.start_ns // 10**6,
        "quality": [verdict._asdict() for verdict in quality_line(profile, total)],
        "problems": counted(profile.problems),
        "notes": profile.notes,
        "functions": list(frames.functions),
        "frames": list(frames.frames),
        "stacks": _without_shared_roots(paths),
        "groups": _thread_groups(weights, {path: index for index, path in enumerate(paths)}),
    }


class _FrameTable:
    def __init__(self) -> None:
        # Name, module, file, first line, named.
        self.functions = Numbering[tuple[str, str, str, int, bool]]()
        # Function, kind, tier.
        self.frames = Numbering[tuple[int, str, str]]()
        self._number_of = cache(self._number)

    def path(self, stack: Stack) -> Path:
        path = tuple(map(self._number_of, stack.frames))
        if not stack.cut:
            return path
        return self.frames[self.functions[cut_label(stack.cut), "", "", 0, True], "cut", ""], *path

    def _number(self, frame: Frame) -> int:
        name, module, file, start_line = frame.identity
        function = self.functions[visible(name), module, file, start_line, frame.named]
        return self.frames[function, frame.kind, frame.tier]


def _without_shared_roots(paths: list[Path]) -> list[Path]:
    """Each path as the number of frames it shares with the one before, then the rest."""
    shortened: list[Path] = []
    previous: Path = ()
    for path in paths:
        shared = 0
        for ours, theirs in zip(path, previous, strict=False):
            if ours != theirs:
                break
            shared += 1
        shortened.append((shared, *path[shared:]))
        previous = path
    return shortened


def _thread_groups(
    weights: dict[Thread, list[tuple[Path, int, int]]], stack_numbers: dict[Path, int]
) -> list[dict[str, object]]:
    def rows(threads: list[Thread]) -> list[tuple[int, int, int]]:
        nanoseconds: Counter[int] = Counter()
        samples: Counter[int] = Counter()
        for thread in threads:
            for path, path_ns, path_samples in weights[thread]:
                stack = stack_numbers[path]
                nanoseconds[stack] += path_ns
                samples[stack] += path_samples
        return [(stack, nanoseconds[stack], samples[stack]) for stack in samples]

    namesakes: defaultdict[tuple[str, str], list[Thread]] = defaultdict(list)
    for thread in sorted(weights):
        namesakes[visible(thread.process), visible(thread.name)].append(thread)
    return [
        {
            "process": process,
            "name": name,
            "count": len(threads),
            "members": [{"tid": thread.tid, "rows": rows([thread])} for thread in threads]
            if len(threads) <= MAX_LISTED_NAMESAKES
            else [{"rows": rows(threads)}],
        }
        for (process, name), threads in namesakes.items()
    ]
