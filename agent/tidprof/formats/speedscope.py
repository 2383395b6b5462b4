"""speedscope's own format: all threads together, and then each one."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from itertools import groupby
from operator import attrgetter, itemgetter

from tidprof import __version__
from tidprof.formats.labels import cut_label, thread_label, visible
from tidprof.formats.numbering import Numbering
from tidprof.profile.model import JIT_MODULE, Profile, Stack, Thread
from tidprof.profile.per_frame import PerFrame
from tidprof.profile.quality import headline, total_quality

# The format repeats a stack in full for each sample. This many frames make about 40 MB.
MAX_TIMELINE_FRAMES = 10_000_000
# Beyond this, threads that share a name share an entry in speedscope's menu.
MAX_LISTED_THREADS = 100

_Path = tuple[int, ...]


def render(profile: Profile) -> bytes:
    functions = Numbering[tuple[str, str, str, int]]()

    numbers_of = PerFrame(lambda frame: functions[frame.identity])

    @cache
    def path_of(stack: Stack) -> _Path:
        cut = (functions[cut_label(stack.cut), "", "", 0],) if stack.cut else ()
        return cut + numbers_of(stack.frames) or (functions["[no frames]", "", "", 0],)

    is_crowded = len({thread for thread, _ in profile.stacks}) > MAX_LISTED_THREADS

    @cache
    def entry_of(thread: Thread) -> Thread:
        return thread._replace(pid=0, tid=0, kernel_name="") if is_crowded else thread

    everything: Counter[_Path] = Counter()
    threads: defaultdict[Thread, Counter[_Path]] = defaultdict(Counter)
    for (thread, stack), weight in profile.stacks.items():
        everything[path_of(stack)] += weight.nanoseconds
        threads[entry_of(thread)][path_of(stack)] += weight.nanoseconds

    in_order: defaultdict[Thread, list[tuple[_Path, int]]] = defaultdict(list)
    if not is_crowded and sum(len(t.stack.frames) for t in profile.timeline) <= MAX_TIMELINE_FRAMES:
        for tick in sorted(profile.timeline, key=attrgetter("offset_ns")):
            in_order[tick.thread].append((path_of(tick.stack), tick.nanoseconds))

    views = [] if len(threads) == 1 else [_view("All threads", sorted(everything.items()))]
    for thread in sorted(threads, key=lambda thread: -threads[thread].total()):
        rows = in_order.get(thread) or sorted(threads[thread].items())
        views.append(_view(thread_label(thread), rows))
    file = {
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "exporter": f"tidprof@{__version__}",
        "name": headline(profile, total_quality(profile)),
        "activeProfileIndex": 0,
        "shared": {"frames": [_frame(*identity) for identity in functions]},
        "profiles": views,
    }
    return json.dumps(file, separators=(",", ":")).encode() + b"\n"


def _view(name: str, rows: Iterable[tuple[_Path, int]]) -> dict[str, object]:
    runs = [(path, sum(ns for _, ns in run)) for path, run in groupby(rows, itemgetter(0))]
    return {
        "type": "sampled",
        "name": name,
        "unit": "nanoseconds",
        "startValue": 0,
        "endValue": sum(ns for _, ns in runs),
        "samples": [path for path, _ in runs],
        "weights": [ns for _, ns in runs],
    }


def _frame(name: str, module: str, file: str, start_line: int) -> dict[str, object]:
    details = {"file": file or ("" if module == JIT_MODULE.name else module), "line": start_line}
    return {"name": visible(name), **{key: value for key, value in details.items() if value}}
