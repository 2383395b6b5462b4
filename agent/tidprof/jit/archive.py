"""A coarse index into a file, to find the entries that the table had no room for."""

from collections.abc import Callable, Iterator

import numpy as np

from tidprof.jit.ranges import END, ORDER, START, Cover, Entries, Entry, covering
from tidprof.support.bounded_cache import BoundedCache
from tidprof.support.work_budget import WorkBudget

# A section of the file holds about this many entries, which take a millisecond or two to parse.
SECTION_ENTRIES = 2048
# A runtime allocates from a few regions at a time, so a few ranges describe a section well.
RANGES_PER_SECTION = 32
# 2 MB of index, for at least 8 million entries.
MAX_SECTIONS = 4096
# Bounds the time of one search.
MAX_SECTIONS_READ = 8


class BeyondReachError(Exception):
    """The answer lies in more of the file than one search may read."""


class Archive:
    """Finds old entries again by reading only the sections of the file that may have them."""

    def __init__(self, parse: Callable[[int, int], Entries]) -> None:
        """`parse` returns the entries whose ORDER is above one argument, up to the other."""
        self._parse = parse
        # For each section: the last ORDER before it and in it, and the addresses it may hold.
        self._orders: list[tuple[int, int]] = []
        self._covers = np.zeros((2, 0, RANGES_PER_SECTION), np.int64)
        self._unfiled: list[Entries] = []
        self._unfiled_count = 0
        self._is_whole = True
        self._filed_until = -1
        self._recent = BoundedCache[tuple[int, int], Entries](MAX_SECTIONS_READ)
        self._reads = WorkBudget(rate=0, burst=MAX_SECTIONS_READ)

    def add(self, entries: Entries) -> None:
        self._unfiled.append(entries[: ORDER + 1].copy())
        self._unfiled_count += entries.shape[1]
        if self._unfiled_count < SECTION_ENTRIES:
            return
        waiting = np.concatenate(self._unfiled, axis=1)
        for section in np.array_split(waiting, self._unfiled_count // SECTION_ENTRIES, axis=1):
            self._file(section)
        self._unfiled, self._unfiled_count = [], 0

    def at(self, address: int) -> Entry | None:
        """Return the last entry that covers `address`, unless a later one overwrote part of it."""
        self._reads.refill()
        for entries in self._newest_first(address, address + 1, 0):
            if entries.shape[1]:
                found: Entry = entries[:, -1].tolist()
                later = self._newest_first(found[START], found[END], found[ORDER])
                if any((others[ORDER] > found[ORDER]).any() for others in later):
                    return None
                return found
        if not self._is_whole:
            raise BeyondReachError
        return None

    def _newest_first(self, start: int, end: int, from_order: int) -> Iterator[Entries]:
        if self._unfiled:
            self._unfiled = [np.concatenate(self._unfiled, axis=1)]
            if covering(self._unfiled[0], start, end).shape[1]:
                orders = self._filed_until, self._unfiled[0].item(ORDER, -1)
                yield covering(self._read(orders), start, end)
        starts, ends = self._covers[:, : len(self._orders)]
        for index in np.flatnonzero(((starts < end) & (ends > start)).any(axis=1))[::-1]:
            if self._orders[index][1] >= from_order:
                yield covering(self._read(self._orders[index]), start, end)

    def _read(self, orders: tuple[int, int]) -> Entries:
        if not self._reads.spend(1):
            raise BeyondReachError
        entries = self._recent.find(orders)
        return self._recent.put(orders, self._parse(*orders)) if entries is None else entries

    def _file(self, section: Entries) -> None:
        if len(self._orders) == MAX_SECTIONS:
            del self._orders[: MAX_SECTIONS // 4]
            self._covers = self._covers[:, MAX_SECTIONS // 4 :]
            self._is_whole = False
        used = len(self._orders)
        if used == self._covers.shape[1]:
            self._covers = np.pad(self._covers, ((0, 0), (0, used // 4 + 1), (0, 0)))
        cover = Cover.of(section).coarsened(RANGES_PER_SECTION)
        self._covers[:, used, : len(cover.starts)] = cover
        self._orders.append((self._filed_until, section.item(ORDER, -1)))
        self._filed_until = self._orders[-1][1]
