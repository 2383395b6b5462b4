"""The ring in which one CPU's perf event reports mmaps, forks, execs and new kernel code."""

import functools
import mmap
import os
import struct
from collections import defaultdict
from collections.abc import Iterator

from tidprof.kernel.barrier import memory_barrier
from tidprof.process.events import (
    Event,
    Executed,
    Forked,
    Gap,
    KernelCode,
    Mapped,
    ProcessEvent,
    Undecoded,
)
from tidprof.process.mappings import Mapping, plain_path
from tidprof.process.time_namespace import OFFSETS

# The first holds the records of about 400 short programs. The others lock less memory.
RING_SIZES = (512 << 10, 256 << 10, 128 << 10)
_HEAD, _TAIL = 128, 129  # in words, within struct perf_event_mmap_page
_COMM, _THROTTLE, _FORK, _MMAP2, _KSYMBOL = 3, 5, 7, 10, 17
_MISC_COMM_EXEC = 1 << 13
_RECORD_START = struct.Struct("IHHII")
_MMAP2_FIELDS = struct.Struct("16xQQQIIQ16x")
_KSYMBOL_FIELDS = struct.Struct("8xQI2xH")
_KSYMBOL_UNREGISTER = 1
# An mmap record with the longest path. With less room than this, the kernel may be dropping some.
_LARGEST_RECORD = 4200


class MappingRing:
    """Decodes the events in one CPU's ring."""

    def __init__(self, event: int, size: int) -> None:
        """Raises PermissionError if this user may lock no more memory."""
        self._size = size
        self._ring = mmap.mmap(event, mmap.PAGESIZE + size)
        self._words = memoryview(self._ring).cast("Q")
        self._last_time = 0
        self.throttles = 0

    def read(self, until: int) -> Iterator[Event]:
        """Later records stay in the ring."""
        head, tail = self._words[_HEAD], self._words[_TAIL]
        if head == tail:
            return
        memory_barrier()
        start = mmap.PAGESIZE + tail % self._size
        data = self._ring[start : start + head - tail]
        data += self._ring[mmap.PAGESIZE : mmap.PAGESIZE + head - tail - len(data)]
        # This loop sees every fork, exec and exit on the host, so it does as little as it can.
        words, until = memoryview(data).cast("Q"), until - OFFSETS.monotonic_ns
        by_pid: defaultdict[int, list[int]] = defaultdict(list)
        position, end, unpack = 0, len(data), _RECORD_START.unpack_from
        while position < end:
            kind, misc, size, pid, other_pid = unpack(data, position)
            if words[(position + size >> 3) - 1] > until:
                break
            if (
                kind == _MMAP2
                or (kind == _FORK and pid != other_pid)
                or (kind == _COMM and misc & _MISC_COMM_EXEC)
            ):
                by_pid[pid].append(position)
            elif kind == _KSYMBOL:
                yield _decode_kernel_code(data[position : position + size])
            elif kind == _THROTTLE:
                self.throttles += 1
            position += size
        overflowed = self._words[_HEAD] - tail > self._size - _LARGEST_RECORD
        memory_barrier()
        self._words[_TAIL] = tail + position
        if position:
            self._last_time = _time_of(data[position - 8 : position])
        if by_pid:
            yield Undecoded(self._last_time, len(data), by_pid, functools.partial(_decode, data))
        # The kernel's own notice of a loss comes only with its next record, which is too late.
        if overflowed:
            yield Gap(self._last_time)

    def close(self) -> None:
        self._words.release()
        self._ring.close()


def _time_of(record: bytes) -> int:
    return int.from_bytes(record[-8:], "little") + OFFSETS.monotonic_ns


def _decode(data: bytes, position: int) -> ProcessEvent:
    kind, _, size, pid, other_pid = _RECORD_START.unpack_from(data, position)
    record = data[position : position + size]
    moment = _time_of(record)
    if kind == _MMAP2:
        return Mapped(moment, pid, _decode_mapping(record, moment))
    return Forked(moment, pid, other_pid) if kind == _FORK else Executed(moment, pid)


def _decode_mapping(record: bytes, moment: int) -> Mapping:
    start, size, offset, major, minor, inode = _MMAP2_FIELDS.unpack_from(record)
    path = plain_path(record[_MMAP2_FIELDS.size :].partition(b"\0")[0])
    device = os.makedev(major, minor)
    return Mapping(start, start + size, offset if inode else 0, device, inode, path, moment)


def _decode_kernel_code(record: bytes) -> KernelCode:
    start, size, flags = _KSYMBOL_FIELDS.unpack_from(record)
    name = record[_KSYMBOL_FIELDS.size :].partition(b"\0")[0]
    is_freed = bool(flags & _KSYMBOL_UNREGISTER)
    return KernelCode(_time_of(record), range(start, start + size), name, is_freed)
