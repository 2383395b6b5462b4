"""One source's entries over time: those in force, and a queue of those to come."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tidprof.jit.archive import Archive, BeyondReachError
from tidprof.jit.code import LONG_AGO, NEVER
from tidprof.jit.ranges import END, ORDER, START, Entries, Entry, covering
from tidprof.jit.table import EntryTable
from tidprof.profile.findings import Findings

# One call may apply the whole queue, which at this length takes 10 to 20 ms.
MAX_QUEUED = 32768
# Code at one address rarely changes more often than this while a sample waits.
MAX_UPCOMING = 64
# Enough to see whether a range was overwritten, without a long search.
MAX_NEIGHBOURS = 16


class EntryHistory(NamedTuple):
    """What covers an address now, and what will, in order."""

    current: Entry | None
    upcoming: list[Entry]


class Timeline:
    """Entries come due when `reached` passes their `key` field, which never decreases."""

    def __init__(
        self,
        fields: int,
        key: int,
        findings: Findings,
        archive: Archive | None = None,
        prepare: Callable[[Entries], Entries] = lambda entries: entries,
    ) -> None:
        self.table = EntryTable(fields)
        self.reached = LONG_AGO
        self._key = key
        self._findings = findings
        self._archive = archive
        self._prepare = prepare
        self._queue: Entries = np.zeros((fields, 0), np.int64)
        # A full queue applies entries early, which loses what they overwrite.
        self._applied_early_until = LONG_AGO
        self._overwritten_until = LONG_AGO

    @property
    def next_key(self) -> int:
        return self._queue.item(self._key, 0) if self._queue.shape[1] else NEVER

    @property
    def is_ahead(self) -> bool:
        """Whether entries were applied that were not due at the last `advance`."""
        return self._applied_early_until > self.reached

    def add(self, entries: Entries) -> bool:
        """Queue entries. Tell whether some had to be applied at once to make room."""
        self._queue = np.concatenate((self._queue, entries), axis=1)
        if (excess := self._queue.shape[1] - MAX_QUEUED) <= 0:
            return False
        self._applied_early_until = self._queue.item(self._key, excess - 1)
        if self._apply(excess):
            self._overwritten_until = self._applied_early_until
        return True

    def advance(self, key: int, horizon: int) -> Entries | None:
        """Apply the entries up to `key`. Return them, and those still queued up to `horizon`."""
        self.reached = max(self.reached, key)
        horizon = max(horizon, self.reached)
        if self.next_key > horizon:
            return None
        due, near = self._queue[self._key].searchsorted((self.reached, horizon), "right")
        changed = self._queue[:2, :near]
        if due:
            self._apply(due)
        return changed

    def history(self, address: int) -> EntryHistory | None:
        """Return None where what covered the address can no longer be told."""
        try:
            current = self._entry_at(address)
        except BeyondReachError:
            self._findings.problem(
                "jit_entry_forgotten",
                f"A runtime published over {self.table.capacity:,} pieces of live code;"
                " some of the oldest are left unnamed.",
            )
            return None
        upcoming = covering(self._queue, address, address + 1)[:, :MAX_UPCOMING].T.tolist()
        if current is not None and current[self._key] <= self.reached:
            return EntryHistory(current, upcoming)
        if self._overwritten_until > self.reached:
            return None
        return EntryHistory(None, upcoming if current is None else [current, *upcoming])

    def _entry_at(self, address: int) -> Entry | None:
        entry = self.table.at(address)
        if entry is not None or not self.table.forgotten_before:
            return entry
        if self._archive is None:
            raise BeyondReachError
        return self._archive.at(address)

    def first_queued_at(self, order: int) -> Entry | None:
        """Return the queued entry with this ORDER, unless an earlier one is queued in its place."""
        index = self._queue[ORDER].searchsorted(order)
        if index == self._queue.shape[1] or self._queue[ORDER, index] != order:
            return None
        entry: Entry = self._queue[:, index].tolist()
        return None if covering(self._queue[:, :index], entry[START], entry[END]).size else entry

    def within(self, start: int, end: int) -> list[Entry]:
        entries = self.table.within(start, end, MAX_NEIGHBOURS)
        return [entry for entry in entries if entry[self._key] <= self.reached]

    def _apply(self, count: int) -> bool:
        entries = self._prepare(self._queue[:, :count])
        rest = self._queue[:, count:]
        # A view, even an empty one, would keep the applied entries in memory.
        self._queue = rest.copy() if rest.shape[1] < count else rest
        if not entries.shape[1]:
            return False
        if self._archive is not None:
            self._archive.add(entries)
        return self.table.apply(entries)
