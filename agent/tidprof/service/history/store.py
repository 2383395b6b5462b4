"""The history: pprof chunks in a directory, or in memory where they cannot be written."""

import bisect
import errno
import threading
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from operator import attrgetter

from tidprof.service.config.settings import HistorySettings
from tidprof.service.history.chunk_files import ChunkFiles, size_on_disk
from tidprof.service.history.usage import Usage
from tidprof.service.target_slots import Group

# What may wait in memory for a disk that is full.
_MAX_UNWRITTEN_SIZE = 32 << 20
_START = attrgetter("start")


@dataclass(slots=True, eq=False)
class Interval:
    """One chunk for each group that was busy. Times are whole milliseconds, in nanoseconds."""

    start: int
    end: int
    # Each is replaced and never changed, so that other threads can read it.
    sizes: dict[Group, int]
    # None once they are on disk.
    unwritten: dict[Group, bytes] | None = None
    # For the status page's chart. usage_index.py fills in what is missing.
    usage: dict[Group, Usage] = field(default_factory=dict)


class Store:
    """Holds the history's chunks, within its limits of age and size.

    One thread adds, and any may read.

    When room runs out, the group that takes the most loses its oldest chunk. So a quiet target
    keeps its history beside a noisy one.
    """

    def __init__(self, settings: HistorySettings) -> None:
        self.settings = settings
        self._lock = threading.Lock()
        self._intervals: list[Interval] = []
        self._unwritten: list[Interval] = []
        self._on_disk: Counter[Group] = Counter()
        self._in_memory: Counter[Group] = Counter()
        # For the groups that have lost chunks while others of that time are still held.
        self._deleted_until: dict[Group, int] = {}
        self._files = ChunkFiles(settings.directory) if settings.directory else None
        if self._files:
            self._adopt(self._files)

    def add(
        self,
        start: int,
        end: int,
        chunks: dict[Group, bytes],
        usage: dict[Group, Usage] | None = None,
    ) -> None:
        """Raises OSError if they could not be written. Most are held, and tried again."""
        if _room_for(chunks) > self.settings.max_size:
            raise OSError(errno.EFBIG, "one chunk is larger than history.max_size")
        sizes = {group: len(data) for group, data in chunks.items()}
        interval = Interval(start, end, sizes, chunks, usage or {})
        # Only a clock that was set back gives the same start twice.
        for twin in self.overlapping(start, start + 1):
            if twin.start == start:
                self._remove(twin)
        with self._lock:
            bisect.insort(self._intervals, interval, key=_START)
            self._unwritten.append(interval)
            self._in_memory.update(interval.sizes)
        try:
            while self._files and self._unwritten:
                self.trim(end, room=_room_for(self._unwritten[0].unwritten or {}))
                if self._unwritten:
                    self._write(self._files, self._unwritten[0])
        finally:
            self.trim(end)

    def trim(self, now: int, room: int = 0) -> None:
        settings = self.settings
        while self._on_disk and self._on_disk.total() + room > settings.max_size:
            self._evict(self._on_disk, (i for i in self._intervals if i.unwritten is None))
        while self._in_memory.total() > (_MAX_UNWRITTEN_SIZE if self._files else settings.max_size):
            self._evict(self._in_memory, self._unwritten)
        while self._intervals and (
            self._intervals[0].end < now - settings.retention_ns or not self._intervals[0].sizes
        ):
            self._remove(self._intervals[0])
        for group, until in self._deleted_until.items():
            if not self._intervals or until <= self._intervals[0].start:
                self._mark(group, None)

    def overlapping(self, start: int, end: int) -> list[Interval]:
        with self._lock:
            return [each for each in self._intervals if each.start < end and each.end > start]

    def everything(self) -> list[Interval]:
        with self._lock:
            return list(self._intervals)

    def chunks_of(self, interval: Interval) -> dict[Group, bytes | str]:
        """Each is its bytes, or the path of a file that may expire before it is read."""
        if (unwritten := interval.unwritten) is not None or self._files is None:
            return dict(unwritten or {})
        return {g: self._files.path(g, interval.start, interval.end) for g in interval.sizes}

    def gone_until(self, targets: Iterable[str], counts: Callable[[Group], bool]) -> dict[str, int]:
        """For each target, the time before which it has lost chunks that count, or 0."""
        marks = [(group, until) for group, until in self._deleted_until.items() if counts(group)]
        return {t: max((at for group, at in marks if t in group), default=0) for t in targets}

    def oldest(self) -> int | None:
        with self._lock:
            return self._intervals[0].start if self._intervals else None

    def sizes(self) -> dict[str, int]:
        with self._lock:
            return {"disk": self._on_disk.total(), "memory": self._in_memory.total()}

    def close(self) -> None:
        if self._files:
            self._files.close()

    def _adopt(self, files: ChunkFiles) -> None:
        intervals: dict[tuple[int, int], Interval] = {}
        for group, start, end, size in sorted(files.found_at_start, key=attrgetter("end")):
            if start is None:
                self._mark(group, end)
            else:
                intervals.setdefault((start, end), Interval(start, end, {})).sizes[group] = size
                self._on_disk += Counter({group: size})
        self._intervals = [intervals[span] for span in sorted(intervals)]
        files.found_at_start.clear()

    def _write(self, files: ChunkFiles, interval: Interval) -> None:
        chunks = interval.unwritten or {}
        try:
            for group, data in chunks.items():
                files.write(group, interval.start, interval.end, data)
        except OSError:
            for group in chunks:
                files.delete(group, interval.start, interval.end)
            raise
        with self._lock:
            self._unwritten.remove(interval)
            self._in_memory -= Counter(interval.sizes)
            interval.sizes = {group: size_on_disk(len(data)) for group, data in chunks.items()}
            interval.unwritten = None
            self._on_disk += Counter(interval.sizes)

    def _evict(self, usage: Counter[Group], intervals: Iterable[Interval]) -> None:
        ((group, _),) = usage.most_common(1)
        interval = next(each for each in intervals if group in each.sizes)
        self._mark(group, max(interval.end, self._deleted_until.get(group, 0)))
        self._remove_chunk(interval, group)

    def _mark(self, group: Group, until: int | None) -> None:
        if self._files:
            self._files.move_mark(group, self._deleted_until.get(group), until)
        others = {each: at for each, at in self._deleted_until.items() if each != group}
        self._deleted_until = others if until is None else others | {group: until}

    def _remove_chunk(self, interval: Interval, group: Group) -> None:
        with self._lock:
            size = Counter({group: interval.sizes[group]})
            interval.sizes = {g: each for g, each in interval.sizes.items() if g != group}
            if interval.unwritten is not None:
                interval.unwritten = {g: interval.unwritten[g] for g in interval.sizes}
                self._in_memory -= size
                return
            self._on_disk -= size
        if self._files:
            self._files.delete(group, interval.start, interval.end)

    def _remove(self, interval: Interval) -> None:
        for group in interval.sizes:
            self._remove_chunk(interval, group)
        with self._lock:
            self._intervals.remove(interval)
            if interval.unwritten is not None:
                self._unwritten.remove(interval)


def _room_for(chunks: dict[Group, bytes]) -> int:
    return sum(size_on_disk(len(data)) for data in chunks.values())
