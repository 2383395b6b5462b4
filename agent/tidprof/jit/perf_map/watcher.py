"""Follows /tmp/perf-PID.map as it appears, grows, and is rewritten or replaced."""

import os
import time

from tidprof.jit.code import LONG_AGO, NEVER
from tidprof.jit.perf_map.edition import SOURCE, Edition
from tidprof.jit.perf_map.format import MAX_LINE_BYTES, parse_lines
from tidprof.jit.ranges import EVERYTHING, START, Entries
from tidprof.jit.source import Claim, Mark, Source
from tidprof.jit.writer import birth_wall_ns, find_descriptor
from tidprof.process.files import OpenFile, RefusedFileError, Root
from tidprof.process.mapped_files import open_growing
from tidprof.process.memory import Memory
from tidprof.profile.findings import Findings

# File times come from a clock that lags by up to one tick, which is at most 10 ms.
FILE_TIME_LAG_NS = 10_000_000
# A process's start time is known to about this.
START_TIME_ERROR_NS = 20_000_000
# Earlier editions only serve samples that are still waiting. These bound their memory.
MAX_EDITIONS = 16
MAX_EARLIER_BYTES = 32 << 20
# Enough of the end of a stale map to tell it from a new one.
STALE_TAIL_BYTES = 4096


class PerfMap(Source):
    """The source of names that one process's perf map is."""

    name = SOURCE

    def __init__(
        self,
        pid: int,
        own_pid: int,
        user_ids: frozenset[int],
        root: Root | None,
        memory: Memory,
        started_wall_ns: int,
        findings: Findings,
    ) -> None:
        super().__init__()
        self.file: OpenFile | None = None
        self._pid = pid
        self._path = f"/tmp/perf-{own_pid}.map"
        self._user_ids = user_ids
        self._root = root
        self._memory = memory
        self._stale_before = started_wall_ns - START_TIME_ERROR_NS - FILE_TIME_LAG_NS
        self._findings = findings
        self._editions: list[Edition] = []
        self._status: os.stat_result | None = None
        self._is_at_path = False
        self._refusal = ""
        self._stale_tail = b""
        self._polled_ns = LONG_AGO
        # Samples up to this time belong to editions that were dropped.
        self._lost_until = LONG_AGO
        self._has_ended = False
        self._is_complete = False
        self._is_lost_reported = True

    @property
    def is_in_use(self) -> bool:
        return bool(self._editions)

    def refresh(self, now_ns: int, deadline: float) -> None:
        if not self._is_complete:
            self._poll(NEVER - 1 if self._has_ended else now_ns, now_ns)
            self._polled_ns = now_ns
            self._is_complete = self._has_ended
        self.known_until = NEVER if self._is_complete else now_ns
        if not self._editions:
            return
        edition = self._editions[-1]
        if edition.has_backlog:
            edition.read(deadline)
            self.version += 1
        if self._is_complete:
            edition.accept_last_line()
        self.has_backlog = edition.has_backlog
        if self.has_backlog or not self._is_complete:
            self.known_until = edition.known_until

    def finish(self) -> None:
        self._has_ended = True

    def advance(self, time_ns: int, perf_map_size: int | None) -> list[Entries]:
        editions, changed = self._editions, []
        if not editions:
            return []
        while len(editions) > 1 and time_ns >= editions[1].by_ns:
            del editions[0]
            changed = [EVERYTHING]
        rewrite_ns = editions[1].after_ns if len(editions) > 1 else NEVER
        if time_ns > rewrite_ns or time_ns < self._lost_until or not self._is_lost_reported:
            # The size may be that of either edition.
            changed, perf_map_size = [EVERYTHING], None
            self._is_lost_reported = True
        changed += editions[0].advance(min(time_ns, rewrite_ns), perf_map_size)
        self.is_known = editions[0].is_known
        self.quiet_until = min(editions[0].quiet_until, rewrite_ns)
        return changed

    def note_size(self, size: int, time_ns: int) -> None:
        if len(self._editions) == 1:
            self._editions[0].note_size(size, time_ns)

    def claim(self, address: int, time_ns: int) -> Claim:
        if time_ns < self._lost_until:
            return Claim(is_lost=True)
        if not self._editions:
            return Claim()
        claim = self._editions[0].claim(address)
        for edition in self._editions[1:]:
            if time_ns > edition.after_ns:
                other = edition.claim(address, NEVER)
                possible = (*claim.possible, *other.possible)
                claim = claim._replace(possible=possible, is_lost=claim.is_lost or other.is_lost)
            elif not any(claim):
                claim = claim._replace(later=edition.claim(address).later)
        return claim

    def marks(self, start: int, end: int) -> list[Mark]:
        return self._editions[0].marks(start, end) if self._editions else []

    def _poll(self, valid_until_ns: int, now_ns: int) -> None:
        before = self._status
        status = self.file.status() if self.file else None
        if status is None or not self._is_at_path or _differs(before, status):
            opened = self._open()
            found = opened.status() if opened else None
            self._is_at_path = opened is not None
            if opened and found and not (status and os.path.samestat(status, found)):
                self._adopt(opened, found, now_ns)
                before, status = found, found
        if self.file is None or status is None or before is None:
            return
        self._status = status
        edition = self._editions[-1]
        if edition.sizes_valid_from == NEVER and edition.by_ns < now_ns:
            edition.sizes_valid_from = now_ns
        if edition.was_found_rewritten or (
            _differs(before, status) and self._is_rewritten(self.file, edition, status.st_size)
        ):
            edition = self._begin_edition(self.file, 0, now_ns)
        if status.st_size > edition.size:
            edition.size = status.st_size
            age = time.time_ns() - status.st_mtime_ns - FILE_TIME_LAG_NS
            if 0 < age < now_ns - self._polled_ns:
                edition.growth.record(status.st_size, now_ns - age)
        edition.growth.record(status.st_size, now_ns)
        edition.growth.record(status.st_size, valid_until_ns)

    def _open(self) -> OpenFile | None:
        if self._root is None:
            return None
        try:
            return open_growing(self._root, self._path.encode(), self._user_ids)
        # A sandbox may have its root in /proc, in the directory of a process that has ended.
        except (FileNotFoundError, NotADirectoryError, ProcessLookupError):
            return None
        except OSError as error:
            is_refused = isinstance(error, RefusedFileError)
            reason = str(error) if is_refused else f"not readable ({error.strerror})"
        if reason != self._refusal:
            self._refusal = reason
            note = f"{self._path} of process {self._pid} is not used: it is {reason}."
            self._findings.problem("refused_perf_map", note)
        return None

    def _adopt(self, file: OpenFile, status: os.stat_result, now_ns: int) -> None:
        is_replacement = self.file is not None
        stale_bytes = status.st_size if self._holds_stale_lines(file, status) else 0
        self.file = file
        edition = self._begin_edition(file, stale_bytes, now_ns)
        if is_replacement:
            edition.sizes_valid_from = NEVER
        if stale_bytes:
            self._stale_tail = _bytes_before(file, stale_bytes)
            self._findings.problem(
                "stale_perf_map",
                f"{self._path} holds lines from before process {self._pid} began; only lines added"
                " from now on are used. Delete the file before starting the process.",
            )

    def _holds_stale_lines(self, file: OpenFile, status: os.stat_result) -> bool:
        if status.st_mtime_ns < self._stale_before:
            return True
        birth = birth_wall_ns(file)
        if birth is None or birth >= self._stale_before:
            return False
        # Truncation keeps the birth time, so only an appending writer has kept old lines.
        descriptor = find_descriptor(self._pid, file)
        if descriptor is None or not descriptor.appends:
            return False
        # Where they end is unknown. They are harmless if they describe another address layout.
        first = parse_lines(file.read(0, MAX_LINE_BYTES), 0).entries[START].tolist()
        return any(self._memory.read(address, 1) for address in first)

    def _is_rewritten(self, file: OpenFile, edition: Edition, size: int) -> bool:
        if size < edition.size or not edition.text.is_intact(thorough=size == edition.size):
            return True
        if not (stale_bytes := edition.text.start):
            return False
        if _bytes_before(file, stale_bytes) != self._stale_tail:
            return True
        # Without address randomisation, a new run writes the very same lines again.
        writer = find_descriptor(self._pid, file) if edition.size == stale_bytes else None
        return writer is not None and not writer.appends

    def _begin_edition(self, file: OpenFile, start: int, now_ns: int) -> Edition:
        editions = self._editions
        edition = Edition(file, start, self._polled_ns, now_ns, self._findings)
        if editions and editions[-1].sizes_valid_from == NEVER:
            edition.sizes_valid_from = NEVER
        editions.append(edition)
        while (
            len(editions) > MAX_EDITIONS
            or sum(earlier.text.end for earlier in editions[:-1]) > MAX_EARLIER_BYTES
        ):
            del editions[0]
            self._lost_until, self._is_lost_reported = editions[0].by_ns, False
        self.version += 1
        return edition


def _differs(before: os.stat_result | None, now: os.stat_result) -> bool:
    return before is None or (before.st_size, before.st_ctime_ns, before.st_nlink) != (
        now.st_size,
        now.st_ctime_ns,
        now.st_nlink,
    )


def _bytes_before(file: OpenFile, offset: int) -> bytes:
    size = min(offset, STALE_TAIL_BYTES)
    return file.read(offset - size, size)
