"""A timeline for the Firefox Profiler, in its "processed" format."""

import gzip
import json
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tidprof.formats.firefox.tables import SharedTables, table
from tidprof.formats.labels import process_label, visible
from tidprof.profile.model import Profile, Thread
from tidprof.profile.per_frame import distinct_frames
from tidprof.profile.quality import counted, headline, quality_line, total_quality
from tidprof.profile.waits import wait_of

# The first version in which threads share their tables. The profiler upgrades old versions.
PROCESSED_VERSION = 60
GECKO_VERSION = 33
NO_TIMES = "Sample times were not kept: stacks lie end to end, not in the order they ran."
# The profiler counts a sample wholly in or out of a selection, so a long wait is written as
# several. This many more samples add about a megabyte to the file.
MAX_WAIT_PIECES = 200_000
# More tracks than this push the call tree off the screen. The rest are in the tracks menu.
MAX_VISIBLE_TRACKS = 12
# The profiler draws a sample up to its neighbours, so a gap is closed by a weightless sample
# this long before the next real one.
_GAP_MARGIN_NS = 1000


class _Span(NamedTuple):
    start_ns: int
    nanoseconds: int
    samples: int
    stack: int


def render(profile: Profile) -> bytes:
    tables = SharedTables(distinct_frames([profile]))
    spans = (_as_recorded if profile.timeline else _end_to_end)(profile, tables)
    time_of = {thread: sum(span.nanoseconds for span in spans[thread]) for thread in spans}
    # The profiler refuses a profile without a thread.
    threads = sorted(spans, key=lambda t: (-time_of[t], t)) or [Thread(0, 0, "", "[no samples]")]
    # A process has room for one main track, though renaming makes several threads of it.
    mains = {_pid(thread): thread for thread in reversed(threads) if thread.tid == thread.pid}
    document = {
        "meta": _meta(profile, threads) | {"categories": tables.categories()},
        "libs": tables.libraries(),
        "pages": [],
        "shared": tables.tables(),
        "threads": [
            _track(thread, mains.get(_pid(thread)) == thread)
            | {"samples": _samples(profile, spans[thread], tables.not_sampled)}
            for thread in threads
        ],
    }
    return gzip.compress(json.dumps(document, separators=(",", ":")).encode(), 6, mtime=0)


def _as_recorded(profile: Profile, tables: SharedTables) -> defaultdict[Thread, list[_Span]]:
    waited_ns = sum(tick.nanoseconds for tick in profile.timeline if wait_of(tick.stack))
    piece_ns = max(profile.period_ns, waited_ns // MAX_WAIT_PIECES, 1)
    spans: defaultdict[Thread, list[_Span]] = defaultdict(list)
    for start, nanoseconds, thread, stack in profile.timeline:
        number = tables.stack(stack)
        if nanoseconds > piece_ns and wait_of(stack):
            spans[thread] += (
                _Span(start + done, min(piece_ns, nanoseconds - done), 1, number)
                for done in range(0, nanoseconds, piece_ns)
            )
        else:
            spans[thread].append(_Span(start, nanoseconds, 1, number))
    for track in spans.values():
        track.sort()
    return spans


def _end_to_end(profile: Profile, tables: SharedTables) -> defaultdict[Thread, list[_Span]]:
    spans: defaultdict[Thread, list[_Span]] = defaultdict(list)
    for (thread, stack), weight in profile.stacks.items():
        track = spans[thread]
        start = track[-1].start_ns + track[-1].nanoseconds if track else 0
        track.append(_Span(start, weight.nanoseconds, weight.samples, tables.stack(stack)))
    return spans


def _with_gaps(spans: list[_Span], period_ns: int, not_sampled: int) -> Iterator[_Span]:
    # A timer's jitter is not a gap.
    least_gap_ns = max(period_ns // 2, _GAP_MARGIN_NS)
    end = None
    for span in spans:
        if end is not None and span.start_ns - end > least_gap_ns:
            yield _Span(end, 0, 0, not_sampled)
            yield _Span(span.start_ns - _GAP_MARGIN_NS, 0, 0, not_sampled)
        yield span
        end = max(end or 0, span.start_ns + span.nanoseconds)
    yield _Span(end or 0, 0, 0, not_sampled)


def _samples(profile: Profile, spans: list[_Span], not_sampled: int) -> dict[str, object]:
    spans = list(_with_gaps(spans, profile.period_ns, not_sampled))
    on_cpu = profile.mode == "cpu"
    rows = [
        (s.stack, s.start_ns / 1e6, s.samples if on_cpu else s.nanoseconds / 1e6) for s in spans
    ]
    samples = table(rows, ("stack", "time", "weight"))
    samples["weightType"] = "samples" if on_cpu else "tracing-ms"
    if on_cpu and profile.timeline:
        # Each entry is the CPU time since the sample before.
        samples["threadCPUDelta"] = [0, *(span.nanoseconds for span in spans[:-1])]
    return samples


def _pid(thread: Thread) -> str:
    """Tracks are grouped by this text. Folded stacks name processes but do not number them."""
    return str(thread.pid or visible(thread.process))


def _track(thread: Thread, is_main: bool) -> dict[str, object]:
    return {
        "name": visible(thread.name),
        "processName": process_label(thread),
        "pid": _pid(thread),
        "tid": thread.tid,
        "isMainThread": is_main,
        "processType": "default",
        "processStartupTime": 0,
        "processShutdownTime": None,
        "registerTime": 0,
        "unregisterTime": None,
        "pausedRanges": [],
        "markers": table([], ("data", "name", "startTime", "endTime", "phase", "category")),
    }


def _meta(profile: Profile, threads: list[Thread]) -> dict[str, object]:
    title = f"{process_label(threads[0])} ({profile.mode})" if profile.stacks else "tidprof"
    meta: dict[str, object] = {
        "version": GECKO_VERSION,
        "preprocessedProfileVersion": PROCESSED_VERSION,
        "product": title if profile.timeline else f"{title}, not in time order",
        "importedFrom": "tidprof",
        "interval": profile.period_ns / 1e6 or 1,
        "startTime": profile.start_ns / 1e6,
        "processType": 0,
        "stackwalk": 1,
        # Otherwise the profiler would send addresses and build ids to a symbol server.
        "symbolicated": True,
        "symbolicationNotSupported": True,
        "sourceCodeIsNotOnSearchfox": True,
        "markerSchema": [],
        "sampleUnits": {"time": "ms", "eventDelay": "ms", "threadCPUDelta": "ns"},
        "initialVisibleThreads": list(range(min(len(threads), MAX_VISIBLE_TRACKS))),
        "initialSelectedThreads": [0],
        "extra": [{"label": "tidprof", "entries": _summary(profile)}],
    }
    if profile.timeline or not profile.stacks:
        ends = (tick.offset_ns + tick.nanoseconds for tick in profile.timeline)
        end_ms = max(profile.duration_ns, profile.period_ns, max(ends, default=0)) / 1e6
        meta |= {"profilingStartTime": 0, "profilingEndTime": end_ms}
    return meta


def _summary(profile: Profile) -> list[dict[str, str]]:
    total = total_quality(profile)
    entries = [("Recording", headline(profile, total))]
    entries += [("Quality", verdict.text) for verdict in quality_line(profile, total)]
    if not profile.timeline:
        entries.append(("Note", NO_TIMES))
    entries += [("Note", note) for note in profile.notes]
    if profile.problems:
        entries.append(("Problems", counted(profile.problems)))
    return [{"label": label, "format": "string", "value": text} for label, text in entries]
