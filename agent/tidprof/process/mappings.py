"""Executable mappings, and tables of those that existed together."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from operator import attrgetter
from typing import NamedTuple

VDSO = b"[vdso]"
_DELETED = b" (deleted)"
# Shared memory has a name and an inode, but JITs use it as they do anonymous memory.
_MEMORY_FILES = (b"/memfd:", b"/dev/zero", b"/dev/shm/", b"/SYSV", b"/anon_hugepage")
# The loader may map and protect a library several times over, all within this.
_LOADING_NS = 50_000_000
_start = attrgetter("start")


class Mapping(NamedTuple):
    """A range of executable addresses, and the part of a file, if any, that is there."""

    start: int
    end: int
    offset: int
    device: int
    inode: int
    path: bytes
    # When it was mapped; 0 if that was before the agent looked.
    since: int = 0

    @property
    def is_anonymous(self) -> bool:
        return not self.inode and self.path != VDSO

    @property
    def is_memory(self) -> bool:
        return self.is_anonymous or self.path.startswith(_MEMORY_FILES)

    def same_contents(self, other: "Mapping") -> bool:
        """Whether an address that is in both means the same in both."""
        if self.is_anonymous or other.is_anonymous:
            return self.is_anonymous and other.is_anonymous
        placement = self.device, self.inode, self.start - self.offset
        return placement == (other.device, other.inode, other.start - other.offset)

    def may_be_reload_of(self, earlier: "Mapping") -> bool:
        """A file that was replaced may keep its inode, so its next load looks like no change."""
        is_same_range = self[:2] == earlier[:2] and self.since > earlier.since
        return not self.is_memory and (is_same_range or self.since - earlier.since > _LOADING_NS)

    def may_be_same_load_as(self, earlier: "Mapping") -> bool:
        return self.same_contents(earlier) and self.since - earlier.since <= _LOADING_NS

    def clipped(self, start: int, end: int) -> "Mapping":
        return self._replace(start=start, end=end, offset=self.offset + start - self.start)


def plain_path(path: bytes) -> bytes:
    return path.removesuffix(_DELETED)


def parse_maps(text: bytes, permission: bytes = b"x") -> Iterator[Mapping]:
    """The mappings in /proc/PID/maps that have this permission."""
    for line in text.split(b"\n"):
        fields = line.split(None, 5)
        if len(fields) < 5 or permission not in fields[1] or fields[-1] == b"[vsyscall]":
            continue
        start, end = (int(part, 16) for part in fields[0].split(b"-"))
        device = os.makedev(*(int(part, 16) for part in fields[3].split(b":")))
        path = plain_path(b"".join(fields[5:])).replace(b"\\012", b"\n")
        yield Mapping(start, end, int(fields[2], 16), device, int(fields[4]), path)


class MappingTable:
    """Mappings that do not overlap. It only grows: what is true of an address stays true."""

    def __init__(self, since: int, mappings: Iterable[Mapping] = ()) -> None:
        self.since = since
        self.mappings = list(mappings)

    def find(self, address: int) -> Mapping | None:
        index = bisect_right(self.mappings, address, key=_start)
        if index and address < self.mappings[index - 1].end:
            return self.mappings[index - 1]
        return None

    def overlapping(self, start: int, end: int) -> list[Mapping]:
        first = max(bisect_right(self.mappings, start, key=_start) - 1, 0)
        nearby = self.mappings[first : bisect_left(self.mappings, end, key=_start)]
        return [mapping for mapping in nearby if mapping.end > start]

    def fill(self, mapping: Mapping) -> None:
        """Add the parts of `mapping` that nothing covers yet."""
        position = mapping.start
        taken = [(old.start, old.end) for old in self.overlapping(mapping.start, mapping.end)]
        for start, end in [*taken, (mapping.end, mapping.end)]:
            if position < start:
                index = bisect_left(self.mappings, position, key=_start)
                self.mappings.insert(index, mapping.clipped(position, start))
            position = end

    def replaced_with(self, mapping: Mapping) -> "MappingTable":
        kept = []
        for old in self.mappings:
            if old.start < mapping.start:
                kept.append(old.clipped(old.start, min(old.end, mapping.start)))
            if old.end > mapping.end:
                kept.append(old.clipped(max(old.start, mapping.end), old.end))
        table = MappingTable(mapping.since, kept)
        table.fill(mapping)
        return table
