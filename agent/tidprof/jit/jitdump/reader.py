"""Turns a jitdump's bytes into code over time."""

import os
import time

from tidprof.jit.aliases import Aliases
from tidprof.jit.archive import Archive, BeyondReachError
from tidprof.jit.brackets import Brackets
from tidprof.jit.code import LONG_AGO, Code
from tidprof.jit.jitdump.code import DumpedCode
from tidprof.jit.jitdump.dump_bytes import DumpBytes
from tidprof.jit.jitdump.format import (
    FIELDS,
    LOAD,
    LOAD_HEAD_BYTES,
    MAX_HEAD_BYTES,
    MOVED_FROM,
    MOVED_TO,
    STAMP,
    VACATED,
    Context,
    Header,
    Load,
    parse_load,
    parse_records,
    parse_stamp,
)
from tidprof.jit.ranges import END, EVERYTHING, ORDER, START, Entries, Entry, as_entries
from tidprof.jit.source import PUBLISHING_DELAY_NS, Claim, Descriptions, Mark
from tidprof.jit.timeline import Timeline
from tidprof.process.procfs import read_file
from tidprof.profile.findings import Findings
from tidprof.support.weak_method import weakly

# At most 4,500 records, which take a few milliseconds.
CHUNK_BYTES = 256 << 10
# Bounds the time to read one section of the archive again.
MAX_SECTION_BYTES = 8 << 20
# Nearly all names are shorter, and then need a single read.
USUAL_NAME_BYTES = 256
# The writer goes on while the file is read, so its stamps may be a little ahead.
MAX_STAMP_LEAD_NS = 1_000_000_000


class DumpReader:
    """Reads one jitdump's records, and keeps them in order of time."""

    def __init__(
        self, dump: DumpBytes, header: Header, context: Context, pid: int, findings: Findings
    ) -> None:
        self.offset = header.size
        self.context = context
        self.has_backlog = False
        # Whether the stamps are our CLOCK_MONOTONIC; None before the first one.
        self.has_times: bool | None = None
        self.quiet_until = LONG_AGO
        self._dump = dump
        self._header = header
        self._pid = pid
        self._findings = findings
        archive = Archive(weakly(self._parse_again))
        self._timeline = Timeline(FIELDS, STAMP, findings, archive, weakly(self._resolve_moves))
        self._descriptions = Descriptions(weakly(self._describe))
        self._aliases = Aliases()
        self._brackets = Brackets()
        self._has_skipped_ahead = False
        # The size at which reading last stopped for want of data.
        self._stalled_at = 0

    def read(self, known_until_ns: int, now_ns: int, deadline: float) -> bool:
        """Read new records, all written after `known_until_ns`. Tell whether there were any."""
        began = self.offset
        while self._dump.size > max(self.offset, self._stalled_at):
            data = self._dump.read(self.offset, CHUNK_BYTES)
            if not self._take(data, known_until_ns, now_ns):
                self._stalled_at = self._dump.size
            elif time.monotonic() >= deadline:
                break
        self.has_backlog = self._dump.size > max(self.offset, self._stalled_at)
        return self.offset > began

    def advance(self, time_ns: int) -> list[Entries]:
        changed = []
        horizon, next_bracket = self._brackets.advance(time_ns)
        if self.has_times:
            horizon = time_ns + PUBLISHING_DELAY_NS
        if self._has_skipped_ahead or self._timeline.is_ahead:
            changed.append(EVERYTHING)
            self._has_skipped_ahead = False
        if (entries := self._timeline.advance(time_ns, horizon)) is not None:
            changed.append(entries)
        self.quiet_until = min(next_bracket, self._timeline.next_key - PUBLISHING_DELAY_NS)
        return changed

    def claim(self, address: int, time_ns: int) -> Claim:
        if (history := self._timeline.history(address)) is None:
            return Claim(is_lost=True)
        upcoming = [entry for entry in history.upcoming if entry[LOAD] != MOVED_FROM]
        possible: list[Code] = []
        while upcoming and self._brackets.earliest(upcoming[0][STAMP]) < time_ns:
            if (code := self._code(upcoming.pop(0))) is None:
                return Claim(is_lost=True)
            possible.append(code)
        current = history.current and self._code(history.current)
        return Claim(current or None, possible, self._code(upcoming[0]) if upcoming else None)

    def marks(self, start: int, end: int) -> list[Mark]:
        return [
            Mark(entry[START], entry[STAMP], entry[LOAD] == VACATED)
            for entry in (self._timeline.within(start, end) if self.has_times else ())
        ]

    def _take(self, data: bytes, known_until_ns: int, now_ns: int) -> bool:
        latest_stamp = max(now_ns, time.monotonic_ns()) + MAX_STAMP_LEAD_NS
        if self.has_times is None:
            if (stamp := parse_stamp(data)) is None:
                return False
            is_foreign = self._header.uses_cycle_counter or _has_own_clock(self._pid)
            self.has_times = not is_foreign and 0 < stamp <= latest_stamp
        if self.has_times:
            self.context.latest_stamp = latest_stamp
        else:
            self.context.stamp = now_ns
        began = self.offset
        entries, self.offset, corrupt = parse_records(data, began, self._dump.size, self.context)
        if corrupt:
            self._findings.problems["corrupt_jitdump_record"] += corrupt
        if entries.shape[1]:
            if self._header.is_v8:
                entries = self._aliases.drop(entries, data, began, self._name_at)
            if not self.has_times:
                self._brackets.add(known_until_ns, now_ns)
            self._has_skipped_ahead |= self._timeline.add(entries)
        return self.offset > began

    def _resolve_moves(self, entries: Entries) -> Entries:
        """Give each moved piece of code the records that described it where it was."""
        if not (entries[LOAD] < 0).any():
            return entries
        resolved: list[Entry] = []
        by_start: dict[int, Entry] = {}
        vacated: Entry = ()
        for entry in entries.T.tolist():
            if entry[LOAD] == MOVED_FROM:
                vacated = entry
                continue
            added = [entry]
            if entry[LOAD] == MOVED_TO:
                added = [[*entry[:LOAD], VACATED, 0, 0]]
                if vacated and (origin := self._origin(vacated, by_start)):
                    added = [[*vacated[:LOAD], VACATED, 0, 0], [*entry[:LOAD], *origin[LOAD:]]]
                else:
                    self._findings.problem("jitdump_move_of_unknown_code")
                vacated = ()
            resolved += added
            by_start.update((item[START], item) for item in added)
        return as_entries(resolved, FIELDS)

    def _origin(self, vacated: Entry, by_start: dict[int, Entry]) -> Entry | None:
        found = by_start.get(vacated[START]) or self._timeline.table.at(vacated[START])
        is_it = found and found[LOAD] > 0 and found[:ORDER] == vacated[:ORDER]
        return found if is_it else None

    def _code(self, entry: Entry) -> Code | None:
        if entry[LOAD] == MOVED_TO:
            # Anything else that is queued for the old place would be the code that moves.
            vacated = self._timeline.first_queued_at(entry[ORDER] - 1)
            if not vacated or not (origin := self._origin(vacated, {})):
                return None
            entry = [*entry[:LOAD], *origin[LOAD:]]
        return self._descriptions.of(entry) if entry[LOAD] > 0 else None

    def _describe(self, entry: Entry) -> Code | None:
        load = self._load_at(entry[LOAD])
        if load is None or not load.name or load.size != entry[END] - entry[START]:
            return None
        earliest = entry[STAMP] if self.has_times else self._brackets.earliest(entry[STAMP])
        published = earliest, entry[STAMP]
        return DumpedCode(entry, load, published, self._dump, self._header, self._findings)

    def _load_at(self, offset: int) -> Load | None:
        load = parse_load(self._dump.read(offset, LOAD_HEAD_BYTES + USUAL_NAME_BYTES))
        if load is None or len(load.name) < USUAL_NAME_BYTES:
            return load
        return parse_load(self._dump.read(offset, MAX_HEAD_BYTES))

    def _name_at(self, offset: int) -> bytes:
        load = self._load_at(offset)
        return load.name if load else b""

    def _parse_again(self, before: int, last: int) -> Entries:
        """Starting at the entry before the section picks up its first entry's rules and lines."""
        start = max(before, self._header.size)
        size = last - start + MAX_HEAD_BYTES
        if size > MAX_SECTION_BYTES:
            raise BeyondReachError
        latest_stamp = self.context.latest_stamp
        context = Context(self.context.pid, latest_stamp, fork=self.context.fork)
        # The second half of a move has an ORDER one past its record.
        context.is_lost = before >= 0
        data = self._dump.read(start, size)
        entries = parse_records(data, start, self._dump.size, context).entries
        entries = self._aliases.drop(entries, b"", start, self._name_at)
        entries[LOAD] = entries[LOAD].clip(VACATED)
        return entries.compress((entries[ORDER] > before) & (entries[ORDER] <= last), axis=1)


def _has_own_clock(pid: int) -> bool:
    """Tell whether the process is in a time namespace whose clocks differ from ours."""
    theirs = read_file(pid, "timens_offsets")
    return bool(theirs) and theirs != read_file(os.getpid(), "timens_offsets")
