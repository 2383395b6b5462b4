"""Reads what a process has written to a file through glibc's stdio, but not yet flushed."""

import struct
from typing import NamedTuple

from tidprof.jit.code import LONG_AGO
from tidprof.jit.writer import read_descriptor, refers_to
from tidprof.process.files import OpenFile
from tidprof.process.memory import Memory

# Processes have a handful of streams. This ends a list that is torn or has a cycle.
MAX_STREAMS = 1024
# Runtimes ask for 2 MB, and glibc gives them one block.
MAX_BUFFER_BYTES = 8 << 20
# A writer without a stream may yet call fdopen, but hardly ever does once it has written.
SEARCH_INTERVAL_NS = 1_000_000_000

# The public part of FILE on 64-bit glibc. Compiled programs rely on it, so it never changes.
_FILE = struct.Struct("<I28xQQ8xQQ32xQi")
_MAGIC, _MAGIC_MASK = 0xFBAD0000, 0xFFFF0000
_NO_WRITES = 0x8
_STANDARD_STREAMS = 3


class _Stream(NamedTuple):
    flags: int
    write_base: int
    write_end: int
    buffer_start: int
    buffer_end: int
    next: int
    fd: int


class StdioBuffer:
    """Looks into the buffer of one open FILE in another process."""

    def __init__(self, pid: int, file: OpenFile, memory: Memory, list_address: int) -> None:
        # Whether the last search saw all of the process's streams, and none was for the file.
        self.is_absent = False
        self._pid = pid
        self._file = file
        self._memory = memory
        self._list_address = list_address
        self._address = 0
        self._fd = -1
        self._searched_ns = LONG_AGO
        # The last result, with the file's size and the buffer's address at the time.
        self._last = (-1, 0, b"")

    def peek(self, size: int, now_ns: int) -> bytes | None:
        """Return the bytes that follow the file's first `size`, or None if that is not certain."""
        stream = self._read(self._address)
        if stream is None or stream.fd != self._fd:
            if self._address or size == 0 or now_ns - self._searched_ns >= SEARCH_INTERVAL_NS:
                self._searched_ns = now_ns
                self._search()
            if (stream := self._read(self._address)) is None:
                return None
        base, length = stream.write_base, stream.write_end - stream.write_base
        is_inside = stream.buffer_start <= base <= stream.write_end <= stream.buffer_end
        if not is_inside or length > MAX_BUFFER_BYTES:
            return None
        known = self._last[2] if self._last[:2] == (size, base) else b""
        if length < len(known):
            known = b""
        if length > len(known):
            if (added := self._read_steadily(stream, len(known))) is None:
                return None
            if not known and not self._is_unwritten(added, size):
                return None
            known += added
        if self._file.size != size:
            return None
        self._last = size, base, known
        return known

    def _read_steadily(self, stream: _Stream, skip: int) -> bytes | None:
        """Read the buffer, making sure that it was not emptied and refilled meanwhile."""
        start = stream.write_base + skip
        data = self._memory.read(start, stream.write_end - start)
        again = self._read(self._address)
        if again is None or again.write_base != stream.write_base:
            return None
        if again.write_end < stream.write_end or len(data) < stream.write_end - start:
            return None
        return data if self._memory.read(start, len(data)) == data else None

    def _is_unwritten(self, data: bytes, size: int) -> bool:
        """A flush resets the pointers only after its write, so the file may have these bytes."""
        descriptor = read_descriptor(self._pid, self._fd)
        # The position moves when a write returns: if it lags the size, one is under way.
        if descriptor is None or descriptor.position != size:
            return False
        if not refers_to(self._pid, self._fd, self._file):
            self._address = 0
            return False
        return len(data) > size or self._file.read(size - len(data), len(data)) != data

    def _search(self) -> None:
        self._address, self.is_absent = 0, False
        head = self._memory.read(self._list_address, 8)
        address, saw_all = int.from_bytes(head, "little"), len(head) == 8
        for _ in range(MAX_STREAMS):
            if (stream := self._read(address)) is None:
                self.is_absent = saw_all and address == 0
                return
            if stream.fd >= 0 and not stream.flags & _NO_WRITES:
                is_ours = refers_to(self._pid, stream.fd, self._file)
                if is_ours:
                    self._address, self._fd = address, stream.fd
                    return
                # A daemon closes the standard descriptors, but their streams stay.
                saw_all &= is_ours is not None or stream.fd < _STANDARD_STREAMS
            address = stream.next

    def _read(self, address: int) -> _Stream | None:
        data = self._memory.read(address, _FILE.size) if address else b""
        stream = _Stream(*_FILE.unpack(data)) if len(data) == _FILE.size else None
        return stream if stream and stream.flags & _MAGIC_MASK == _MAGIC else None
