"""The generated code of one process image, merged from all its sources, moving through time."""

import os
import time
from collections.abc import Sequence

from tidprof.jit.answers import Answers
from tidprof.jit.code import LONG_AGO, NEVER, Code
from tidprof.jit.gdb.watcher import GdbJit
from tidprof.jit.jitdump.watcher import Jitdump
from tidprof.jit.merge import Evidence, decide
from tidprof.jit.perf_map.watcher import PerfMap
from tidprof.jit.ranges import ADDRESS_LIMIT, as_entries
from tidprof.jit.source import PUBLISHING_DELAY_NS, Source
from tidprof.process.files import OpenFile, Root
from tidprof.process.memory import Memory
from tidprof.profile.findings import Findings

# No step begins after this long, which keeps a refresh near 20 ms and the sample rings drained.
REFRESH_SECONDS = 0.012
# A process has one or two runtimes, each with a jitdump or a descriptor or both.
MAX_SOURCES = 16


class CodeMap:
    """Says which generated code was at an address when a sample was taken.

    Feed it a process's samples in time order: `advance` to each, then `find` its addresses.

    An answer other than None holds until `advance` returns a range with its address in it.
    None holds until `version` changes.
    """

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
        self.version = 0
        self.has_backlog = False
        self.sources: set[str] = set()
        self._pids = pid, own_pid
        self._started_wall_ns = started_wall_ns
        self._dumps: list[Jitdump] = []
        self._descriptors: set[int] = set()
        self._stdio_list = 0
        self._memory = memory
        self._findings = findings
        self._perf_map = PerfMap(pid, own_pid, user_ids, root, memory, started_wall_ns, findings)
        self._all: list[Source] = [self._perf_map]
        self._in_use: list[Source] = []
        self._answers = Answers()
        self._refreshed_ns = LONG_AGO
        self._settled_until = LONG_AGO
        self._has_ended = False
        self._time_ns = LONG_AGO
        self._perf_map_size: int | None = None
        # Before this time, and at the same size of the perf map, `advance` has nothing to do.
        self._quiet_until = LONG_AGO
        self._is_behind = False
        self._has_passing_answer = False
        # Code that this sample's bytes singled out, which its other frames must agree with.
        self._recognised: Code | None = None

    @property
    def perf_map_file(self) -> OpenFile | None:
        """The file whose size `advance` takes. A `refresh` may replace it."""
        return self._perf_map.file

    def add_jitdump(self, path: bytes, file: OpenFile) -> None:
        """Follow a jitdump. Adding the same file again does nothing."""
        status = file.status()
        if not any(os.path.samestat(status, dump.file.status()) for dump in self._dumps):
            pids, started = self._pids, self._started_wall_ns
            dump = Jitdump(path, file, pids, self._memory, started, self._findings)
            if self._add(dump):
                self._dumps.append(dump)
                self.set_stdio_list(self._stdio_list)

    def add_gdb_descriptor(self, address: int) -> None:
        """Follow the list at a ``__jit_debug_descriptor``. Adding it again does nothing."""
        if address not in self._descriptors and self._add(
            GdbJit(address, self._memory, self._findings)
        ):
            self._descriptors.add(address)

    def set_stdio_list(self, address: int) -> None:
        """Give the address of glibc's ``_IO_list_all``, to see records that are not flushed."""
        self._stdio_list = address
        for dump in self._dumps if address else ():
            dump.set_stdio_list(address)

    def refresh(self, now_ns: int) -> None:
        """Poll all sources. `now_ns` is CLOCK_MONOTONIC, read just before the call."""
        self._refreshed_ns = now_ns
        began, elapsed = time.monotonic(), 0.0
        for source in self._all:
            version = source.version
            source.refresh(now_ns + int(elapsed * 1e9), began + REFRESH_SECONDS)
            elapsed = time.monotonic() - began
            self.version += source.version - version
        self._in_use = [source for source in self._all if source.is_in_use]
        self.sources = {source.name for source in self._in_use}
        self.has_backlog = any(source.has_backlog for source in self._all)
        self._settled_until = min(x.known_until for x in self._all if not x.is_abandoned)
        if self._has_ended and not self.has_backlog:
            self._settled_until = NEVER
        elif self._in_use:
            self._settled_until -= PUBLISHING_DELAY_NS
        self._quiet_until, self._is_behind = LONG_AGO, True

    def is_settled(self, time_ns: int) -> bool:
        """Tell whether waiting longer could not change the answers for a sample at this time."""
        return time_ns <= self._settled_until

    def finish(self) -> None:
        """The image is gone. Go on calling `refresh` for as long as `has_backlog`."""
        self._has_ended = True
        for source in self._all:
            source.finish()
        self.refresh(max(time.monotonic_ns(), self._refreshed_ns))

    def advance(self, time_ns: int, perf_map_size: int | None) -> Sequence[tuple[int, int]]:
        """Move to a sample's moment. Return the ranges whose earlier answers may not hold."""
        previous_ns = self._time_ns
        if time_ns > previous_ns:
            self._time_ns = time_ns
        if self._time_ns < self._quiet_until and perf_map_size == self._perf_map_size:
            return ()
        if self._perf_map_size is not None:
            # The last sample with the old size bounds when the lines after it were written.
            self._perf_map.note_size(self._perf_map_size, previous_ns)
        self._perf_map_size = perf_map_size
        self._recognised = None
        if self._has_passing_answer:
            self._has_passing_answer = False
            self.version += 1
        self._catch_up()
        return self._answers.take_withdrawn()

    def find(self, address: int, code_bytes: bytes = b"") -> Code | None:
        """Return the code at `address`. `code_bytes` are those a sample saw there."""
        if not self._in_use or not 0 < address < ADDRESS_LIMIT:
            return None
        if self._is_behind:
            self._catch_up()
        code = self._recognised
        if code is not None and code.start <= address < code.end and not code_bytes:
            return code
        evidence = Evidence(address, code_bytes, self._memory)
        code, is_lasting, problem = decide(self._in_use, address, self._time_ns, evidence)
        if problem and code is None:
            self._findings.problem(problem)
        if code is not None:
            self._findings.sources.add(code.source)
            remember = self._answers.add if is_lasting else self._answers.add_for_one_sample
            remember(code.start, code.end)
            if code_bytes and not is_lasting:
                self._recognised = code
        elif problem:
            self._answers.withdraw(as_entries([(address, address + 1)], 2))
        self._has_passing_answer |= not is_lasting
        if self._has_passing_answer or self._answers.has_withdrawn:
            self._quiet_until = LONG_AGO
        return code

    def _add(self, source: Source) -> bool:
        if len(self._all) >= MAX_SOURCES:
            self._findings.problem("too_many_jit_sources")
            return False
        if self._has_ended:
            source.finish()
        self._all.append(source)
        self._settled_until, self.has_backlog = LONG_AGO, True
        return True

    def _catch_up(self) -> None:
        self._is_behind = False
        self._quiet_until = NEVER
        for source in self._in_use:
            was_known = source.is_known
            changes = source.advance(self._time_ns, self._perf_map_size)
            for changed in changes:
                self._answers.withdraw(changed)
            if source.is_known != was_known:
                self._answers.withdraw_all()
            if changes or source.is_known != was_known:
                self.version += 1
                self._quiet_until = LONG_AGO
            self._quiet_until = min(self._quiet_until, source.quiet_until)
