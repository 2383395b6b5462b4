"""Hands each batch to the windows that are open: the history's, and those of waiting requests."""

import contextlib
import ctypes
import functools
import queue
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tidprof.profile.findings import Findings
from tidprof.service.config.quantities import SECOND
from tidprof.service.history.chunk_files import MILLISECOND
from tidprof.service.history.part import Part
from tidprof.service.history.store import Store
from tidprof.service.history.usage import Usage
from tidprof.service.history.usage_index import UsageIndex, has_usage
from tidprof.service.history.window import Drain, Window
from tidprof.service.metrics.totals import Totals
from tidprof.service.target_slots import Group

# The first leaves time to answer within a second. The second outlasts the wait for a JIT's names.
_CAPTURE_GRACE_NS = SECOND // 2
_HISTORY_GRACE_NS = 5 * SECOND
# However often pages are asked for, each of which ends a chunk.
_SHORTEST_CHUNK_NS = SECOND // 2
# Less than this between the two clocks is drift, and more is a clock that was set.
_MAX_DRIFT_NS = SECOND // 2
# Windows hold whole stacks, so only a few may wait for a disk that hangs.
_MAX_UNSAVED = 6
_PATIENCE_AT_EXIT_SECONDS = 10
# Encoding leaves holes all over the heap, which glibc would keep.
_return_free_memory = ctypes.CDLL(None).malloc_trim


class Recent(NamedTuple):
    """A window of the history as it is so far. Times are since the epoch."""

    start: int
    end: int
    parts: dict[Group, Part]


class Recorder:
    """Opens and closes the history's windows, and saves them in a thread of its own."""

    def __init__(self, store: Store, totals: Totals, period_ns: int, now: int) -> None:
        self.store, self.period_ns = store, period_ns
        # Held for any long computation outside the sampling thread. That thread then has one rival
        # at most for the interpreter, however many requests there are.
        self.computing = threading.Lock()
        self.usage = UsageIndex(store, totals.problem)
        self._totals = totals
        self._lock = threading.Lock()
        self._captures: list[Window] = []
        self._open: list[Window] = []
        self._unsaved: list[Window] = []
        self._saved: list[Window] = []
        self._to_save: queue.SimpleQueue[Window | None] = queue.SimpleQueue()
        self._last_drain = Drain({}, now, False, now)
        self._problems: Counter[str] = Counter()
        self._open_next(now, now, None)
        self._writer = threading.Thread(target=self._save_all, name="history", daemon=True)
        self._writer.start()

    def wants_sweep(self, now: int) -> bool:
        with self._lock:
            return any(window.wants_sweep(now) for window in self._open + self._captures)

    def seconds_to_next_drain(self, now: int) -> float:
        with self._lock:
            return (min(w.next_drain(now) for w in self._open + self._captures) - now) / SECOND

    def add(self, drain: Drain, findings: Findings) -> None:
        with self._lock:
            if drain.began >= (last := self._open[-1]).span.stop:
                self._open_next(last.span.stop, drain.began, last.wall_end)
            for window in self._open + self._captures:
                window.add(drain)
            self._last_drain = drain._replace(parts={})
            self._captures = [window for window in self._captures if not window.finished.is_set()]
            while self._open[0].finished.is_set():
                self._submit(self._open.pop(0), findings)

    def close(self, now: int, findings: Findings) -> None:
        """Save what is open, cut off at `now`."""
        with self._lock:
            for window in self._open:
                length = -(-(now - window.span.start) // MILLISECOND) * MILLISECOND
                window.span = window.span[:length]
                window.finish()
                self._submit(window, findings)
            self._open = []
            for window in self._captures:
                window.finished.set()
        self._to_save.put(None)
        self._writer.join(_PATIENCE_AT_EXIT_SECONDS)
        self.usage.save()

    def end_chunk_before(self, moment: int, wake_sampler: Callable[[], None]) -> int:
        """Ends the open chunk now if it began before that wall time. Returns where chunks end.

        It waits a moment for the chunk's last samples.
        """
        with self._lock:
            if not self._open:
                return moment
            window = self._open[-1]
            if moment <= window.wall_start:
                return window.wall_start
            age = max(time.monotonic_ns() - window.span.start, _SHORTEST_CHUNK_NS)
            if (length := (age // MILLISECOND + 1) * MILLISECOND) < len(window.span):
                window.end_at(window.span.start + length)
        wake_sampler()
        window.finished.wait((_SHORTEST_CHUNK_NS + _CAPTURE_GRACE_NS) / SECOND)
        return window.wall_end

    def usage_in(self, parts: dict[Group, Part]) -> dict[Group, Usage]:
        measure = self.usage.meter.measure
        return {
            g: measure(p.profile.accounted_ns.items()) for g, p in parts.items() if has_usage(g)
        }

    @contextlib.contextmanager
    def capturing(self, nanoseconds: int) -> Iterator[Window]:
        """From now on. After the block, nothing is added to the window any more."""
        with self._lock:
            now = time.monotonic_ns()
            span = range(now, now + nanoseconds)
            window = Window(span, time.time_ns(), self.period_ns, _CAPTURE_GRACE_NS)
            self._captures.append(window)
        try:
            yield window
        finally:
            with self._lock:
                self._captures = [each for each in self._captures if each is not window]

    def recent(self) -> list[Recent]:
        """All that the store does not have yet, and the last chunk's length of what it has."""
        with self.computing, self._lock:
            now = self._last_drain.began
            windows = [
                Recent(
                    window.wall_start,
                    window.wall_start + max(min(len(window.span), now - window.span.start), 1),
                    {group: part.copy() for group, part in window.parts.items()},
                )
                for window in self._open
            ]
            done = self._saved + self._unsaved
        return [Recent(w.wall_start, w.wall_end, w.parts) for w in done] + windows

    def _open_next(self, start: int, now: int, last_wall_end: int | None) -> None:
        offset = time.time_ns() - time.monotonic_ns()
        wall_start = (start + offset) // MILLISECOND * MILLISECOND
        if last_wall_end is not None and abs(wall_start - last_wall_end) < _MAX_DRIFT_NS:
            wall_start = last_wall_end
        step = self.store.settings.resolution_ns // MILLISECOND * MILLISECOND
        wall_end = ((wall_start + now - start) // step + 1) * step
        span = range(start, start + wall_end - wall_start)
        self._open.append(Window(span, wall_start, self.period_ns, _HISTORY_GRACE_NS))
        self._open[-1].follow(self._last_drain)

    def _submit(self, window: Window, findings: Findings) -> None:
        # An idle window leaves an empty chunk, which tells it from a time when tidprof was not up.
        if (problems := findings.problems - self._problems) or not window.parts:
            window.part(()).profile.problems = problems
        self._problems = findings.problems.copy()
        for part in window.parts.values():
            part.profile.duration_ns, part.profile.sources = len(window.span), set(findings.sources)
        if len(self._unsaved) < _MAX_UNSAVED:
            self._unsaved.append(window)
            self._to_save.put(window)
        else:
            self._totals.problem(
                "history_chunk_dropped",
                "The history has gaps, since writing it is too slow. Check its disk.",
            )

    def _save_all(self) -> None:
        while window := self._to_save.get():
            # However noisy a target is, its share of the history holds a chunk.
            room = self.store.settings.max_size / (len(window.parts) + 1)
            fits = functools.partial(_share_within, room)
            with self.computing:
                chunks = {g: part.render(fits) for g, part in window.parts.items()}
                usage = self.usage_in(window.parts)
            try:
                self.store.add(window.wall_start, window.wall_end, chunks, usage)
            except OSError as error:
                self._totals.problem(
                    "history_write_failed",
                    f"Cannot write the history in {self.store.settings.directory or 'memory'}: "
                    f"{error.strerror}. It has gaps unless that is fixed soon.",
                )
            with self._lock:
                self._unsaved.remove(window)
                since = window.wall_end - self.store.settings.resolution_ns
                self._saved = [each for each in (*self._saved, window) if each.wall_end > since]
            del chunks, window
            _return_free_memory(0)


def _share_within(room: float, _stacks: int, chunk: bytes) -> float:
    return room / len(chunk)
