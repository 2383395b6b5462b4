"""The history: pprof chunks in a directory, or in memory where they cannot be written."""

import bisect
import contextlib
import errno
import fcntl
import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

from tidprof.errors import TidprofError
from tidprof.service.config import HistorySettings
from tidprof.service.roster import Group

MILLISECOND = 1_000_000
SUBDIRECTORY = "chunks"
_CHUNK_NAME = re.compile(r"(\d{1,16})-(\d{1,16})\.pb\.gz(\.partial)?", re.ASCII)
# The cap is on what the disk gives up, and a file takes whole blocks.
_BLOCK_SIZE = 4096
# What may wait in memory for a disk that is full.
_MAX_UNWRITTEN_SIZE = 32 << 20
_START = attrgetter("start")


@dataclass(slots=True, eq=False)
class Interval:
    """One chunk for each group that was busy. Times are whole milliseconds, in nanoseconds."""

    start: int
    end: int
    groups: tuple[Group, ...]
    size: int
    # None once they are on disk.
    unwritten: dict[Group, bytes] | None = None


class Store:
    """One thread adds, and any may read."""

    def __init__(self, settings: HistorySettings) -> None:
        self.settings = settings
        self._lock = threading.Lock()
        self._intervals: list[Interval] = []
        self._unwritten: list[Interval] = []
        self._written_size = 0
        self._root = settings.directory and os.path.join(settings.directory, SUBDIRECTORY)
        self._claim: int | None = None
        if self._root:
            self._open()

    def add(self, start: int, end: int, chunks: dict[Group, bytes]) -> None:
        """Raises OSError if they could not be written. Most are held, and tried again."""
        if _on_disk(chunks) > self.settings.max_size:
            raise OSError(errno.EFBIG, "one chunk is larger than history.max_size")
        interval = Interval(start, end, tuple(chunks), sum(map(len, chunks.values())), chunks)
        # Only a clock that was set back gives the same start twice.
        for twin in self.overlapping(start, start + 1):
            if twin.start == start:
                self._remove(twin)
        with self._lock:
            bisect.insort(self._intervals, interval, key=_START)
            self._unwritten.append(interval)
        try:
            while self._root and self._unwritten:
                self.trim(end, room=_on_disk(self._unwritten[0].unwritten or {}))
                if self._unwritten:
                    self._write(self._unwritten[0])
        finally:
            self.trim(end)

    def trim(self, now: int, room: int = 0) -> None:
        settings = self.settings
        while self._intervals and (
            self._intervals[0].end < now - settings.retention_ns
            or self._written_size + room > settings.max_size
        ):
            self._remove(self._intervals[0])
        limit = _MAX_UNWRITTEN_SIZE if self._root else settings.max_size
        excess = self.sizes()["memory"] - limit
        while excess > 0:
            excess -= self._unwritten[0].size
            self._remove(self._unwritten[0])

    def overlapping(self, start: int, end: int) -> list[Interval]:
        with self._lock:
            return [each for each in self._intervals if each.start < end and each.end > start]

    def everything(self) -> list[Interval]:
        with self._lock:
            return list(self._intervals)

    def chunks_of(self, interval: Interval) -> dict[Group, bytes | str]:
        """Each is its bytes, or the path of a file that may expire before it is read."""
        if (unwritten := interval.unwritten) is not None:
            return dict(unwritten)
        return {group: self._path(interval, group) for group in interval.groups}

    def oldest(self) -> int | None:
        with self._lock:
            return self._intervals[0].start if self._intervals else None

    def sizes(self) -> dict[str, int]:
        with self._lock:
            return {"disk": self._written_size, "memory": sum(i.size for i in self._unwritten)}

    def close(self) -> None:
        if self._claim is not None:
            os.close(self._claim)

    def _open(self) -> None:
        try:
            os.makedirs(self._root, 0o700, exist_ok=True)
            self._claim = os.open(self._root, os.O_RDONLY | os.O_DIRECTORY)
            fcntl.flock(self._claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
            found = list(_scan(self._root, ()))
        except OSError as error:
            self.close()
            is_taken = isinstance(error, BlockingIOError)
            raise TidprofError(
                f"cannot keep the history in {self._root}: "
                f"{'another tidprof does' if is_taken else error.strerror}. "
                "Name another directory under [history]."
            ) from None
        sizes: defaultdict[tuple[int, int], dict[Group, int]] = defaultdict(dict)
        for start, end, group, size in found:
            sizes[start, end][group] = size
        for (start, end), by_group in sorted(sizes.items()):
            self._intervals.append(Interval(start, end, tuple(by_group), sum(by_group.values())))
        self._written_size = sum(interval.size for interval in self._intervals)

    def _path(self, interval: Interval, group: Group) -> str:
        name = f"{interval.start // MILLISECOND}-{interval.end // MILLISECOND}.pb.gz"
        return os.path.join(self._root, *group, name)

    def _write(self, interval: Interval) -> None:
        chunks = interval.unwritten or {}
        try:
            for group, data in chunks.items():
                path = self._path(interval, group)
                os.makedirs(os.path.dirname(path), 0o700, exist_ok=True)
                with open(f"{path}.partial", "wb", opener=_open_private) as file:
                    file.write(data)
                os.rename(f"{path}.partial", path)
        except OSError:
            self._delete_files(interval)
            raise
        with self._lock:
            self._unwritten.remove(interval)
            interval.size, interval.unwritten = _on_disk(chunks), None
            self._written_size += interval.size

    def _remove(self, interval: Interval) -> None:
        with self._lock:
            self._intervals.remove(interval)
            if interval.unwritten is not None:
                self._unwritten.remove(interval)
                return
            self._written_size -= interval.size
        self._delete_files(interval)

    def _delete_files(self, interval: Interval) -> None:
        for group in interval.groups:
            for ending in ("", ".partial"):
                with contextlib.suppress(OSError):
                    os.unlink(self._path(interval, group) + ending)
            with contextlib.suppress(OSError):
                for depth in range(len(group), 0, -1):
                    os.rmdir(os.path.join(self._root, *group[:depth]))


def _scan(directory: str, group: Group) -> Iterator[tuple[int, int, Group, int]]:
    """Removes what a crash left half written. Files with other names are left alone."""
    for entry in list(os.scandir(directory)):
        if entry.is_dir(follow_symlinks=False):
            yield from _scan(entry.path, (*group, entry.name))
        elif (match := _CHUNK_NAME.fullmatch(entry.name)) and entry.is_file(follow_symlinks=False):
            if match[3]:
                with contextlib.suppress(OSError):
                    os.unlink(entry.path)
            else:
                start, end = int(match[1]) * MILLISECOND, int(match[2]) * MILLISECOND
                yield start, end, group, _whole_blocks(entry.stat().st_size)


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NOFOLLOW, 0o600)


def _on_disk(chunks: dict[Group, bytes]) -> int:
    return sum(_whole_blocks(len(data)) for data in chunks.values())


def _whole_blocks(size: int) -> int:
    return -(-size // _BLOCK_SIZE) * _BLOCK_SIZE
