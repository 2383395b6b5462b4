"""Follows a jitdump as it grows, and works out how far it can be trusted to be complete."""

import time

from tidprof.jit.code import LONG_AGO, NEVER
from tidprof.jit.jitdump.code import SOURCE
from tidprof.jit.jitdump.dump_bytes import DumpBytes
from tidprof.jit.jitdump.format import HEADER_BYTES, Context, parse_header, parse_stamp
from tidprof.jit.jitdump.reader import DumpReader
from tidprof.jit.jitdump.stdio import StdioBuffer
from tidprof.jit.ranges import EVERYTHING, Entries
from tidprof.jit.source import Claim, Mark, Source
from tidprof.process.files import OpenFile
from tidprof.process.memory import Memory
from tidprof.profile.findings import Findings
from tidprof.profile.text import printable

# A full buffer is flushed in blocks, so a file of such a size may have lost its end.
BLOCK_BYTES = 4096
# A record that turns up this much later than its stamp was held back, not just preempted.
MAX_WRITE_DELAY_NS = 500_000_000
# A writer without a buffer finishes a record well within this, if it ever does.
MAX_STALL_NS = 1_000_000_000


class Jitdump(Source):
    """The source of names that one jitdump file is."""

    name = SOURCE
    is_prompt = False

    def __init__(
        self,
        path: bytes,
        file: OpenFile,
        pids: tuple[int, int],
        memory: Memory,
        started_wall_ns: int,
        findings: Findings,
    ) -> None:
        """`pids` are the process's id here and in its own namespace."""
        super().__init__()
        self.file = file
        self._path = printable(path)
        self._pid, self._own_pid = pids
        self._memory = memory
        self._started_ns = started_wall_ns - time.time_ns() + time.monotonic_ns()
        self._findings = findings
        self._dump = DumpBytes(file)
        self._header_bytes = b""
        self._reader: DumpReader | None = None
        self._buffer: StdioBuffer | None = None
        self._may_peek = True
        self._size_at_peek = -1
        self._is_refused = False
        self._has_restarted = False
        # Whether the writer was ever seen to hold bytes back.
        self._has_buffered = False
        # The last time at which the writer had no stream and the file ended with a whole record.
        self._was_direct_ns = LONG_AGO
        self._progress_ns = LONG_AGO
        self._has_ended = False
        self._has_last_bytes = False
        self._may_lack_end = True

    @property
    def is_in_use(self) -> bool:
        return self._reader is not None or self._has_restarted

    def set_stdio_list(self, address: int) -> None:
        if self._may_peek and self._buffer is None:
            self._buffer = StdioBuffer(self._pid, self.file, self._memory, address)

    def finish(self) -> None:
        self._has_ended = True

    def refresh(self, now_ns: int, deadline: float) -> None:
        if self._is_refused:
            return
        has_all = not self._has_last_bytes and self._poll(now_ns)
        if self._reader is None and self._dump.size >= HEADER_BYTES:
            self._begin()
        if (reader := self._reader) is None:
            if has_all or self._is_direct or self._has_ended:
                self.known_until = max(self.known_until, now_ns)
            return
        began = reader.offset
        if reader.read(self.known_until, now_ns, deadline):
            self.version += 1
            self._progress_ns = now_ns
            if self._is_direct and reader.has_times:
                stamp = parse_stamp(self._dump.read(began, HEADER_BYTES)) or NEVER
                self._has_buffered = stamp < self._was_direct_ns - MAX_WRITE_DELAY_NS
        self.has_backlog, self.has_times = reader.has_backlog, bool(reader.has_times)
        if self.has_times:
            self.known_until = max(self.known_until, reader.context.stamp)
        # Past a corrupt record, bytes in which no record starts hide nothing that can be read.
        if reader.offset == self._dump.size or (reader.context.is_lost and not self.has_backlog):
            self._note_whole_end(has_all, reader.context.is_closed, now_ns)
        # .NET stops for good in mid-record when it cannot read the code that it is logging.
        self.is_abandoned = (
            self._is_direct and now_ns - max(self._progress_ns, self.known_until) > MAX_STALL_NS
        )

    def advance(self, time_ns: int, perf_map_size: int | None) -> list[Entries]:
        changed = [EVERYTHING] if self._has_restarted else []
        self._has_restarted = False
        self.is_known = time_ns <= self.known_until
        self.quiet_until = self.known_until + 1 if self.is_known else NEVER
        if self._reader is not None:
            changed += self._reader.advance(time_ns)
            self.quiet_until = min(self.quiet_until, self._reader.quiet_until)
        return changed

    def claim(self, address: int, time_ns: int) -> Claim:
        return self._reader.claim(address, time_ns) if self._reader else Claim()

    def marks(self, start: int, end: int) -> list[Mark]:
        return self._reader.marks(start, end) if self._reader else []

    @property
    def _is_direct(self) -> bool:
        return self._buffer is not None and self._buffer.is_absent and not self._has_buffered

    def _poll(self, now_ns: int) -> bool:
        """Take in new bytes. Tell whether they are all that the writer has written."""
        size = self.file.size
        has_grown = size > self._dump.flushed
        if size < self._dump.flushed or (has_grown and self._has_new_header()):
            self._restart("was rewritten")
        if not self._dump.grow(size):
            self._buffer, self._may_peek = None, False
            self._restart("differs from its writer's buffer")
            self._dump.grow(size)
        if self._has_ended:
            # An exit flushes. A crash leaves the file as the last full buffer or flush did.
            self._may_lack_end = self._dump.size > size or size % BLOCK_BYTES == 0
            self._may_lack_end |= self._has_buffered and size == self._size_at_peek
            self._may_lack_end &= not self._is_direct
            self._has_last_bytes = True
            return False
        tail = self._buffer.peek(size, now_ns) if self._buffer else None
        if tail is not None:
            self._size_at_peek = size
        if tail:
            self._dump.continue_with(tail)
            self._has_buffered = True
        return tail is not None

    def _note_whole_end(self, has_all: bool, is_closed: bool, now_ns: int) -> None:
        if self._has_ended:
            if is_closed or not self._may_lack_end:
                self.known_until = NEVER
        elif has_all or is_closed or self._is_direct:
            self.known_until = max(self.known_until, now_ns)
            if self._is_direct:
                self._was_direct_ns = now_ns

    def _has_new_header(self) -> bool:
        known = self._header_bytes[: self._dump.flushed]
        return bool(known) and self.file.read(0, len(known)) != known

    def _begin(self) -> None:
        self._header_bytes = self._dump.read(0, HEADER_BYTES)
        if (header := parse_header(self._header_bytes)) is None:
            note = f"{self._path} is not used: it does not start like a jitdump."
            self._findings.problem("corrupt_jitdump", note)
            self._is_refused, self.known_until = True, NEVER
            return
        context = Context(header.pid or self._own_pid)
        if context.pid not in (self._pid, self._own_pid):
            # A child inherits the mapping, and the code that its parent had at the fork.
            context.fork = self._own_pid, self._started_ns
        self._reader = DumpReader(self._dump, header, context, self._pid, self._findings)

    def _restart(self, reason: str) -> None:
        self._findings.problem("restarted_jitdump", f"{self._path} {reason}, and is read afresh.")
        self._dump.discard()
        self._dump, self._header_bytes, self._reader = DumpBytes(self.file), b"", None
        self._has_restarted, self.has_backlog, self.known_until = True, False, LONG_AGO
        self.version += 1
