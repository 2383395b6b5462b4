"""Reads a running process's memory without stopping it."""

import ctypes
import errno
import math
import os
import struct
import time
from abc import ABC, abstractmethod
from array import array
from collections.abc import Callable, Collection, Sequence

from tidprof.process import guarded
from tidprof.process.mappings import MappingTable, parse_maps
from tidprof.process.mounts import HungMountError
from tidprof.process.procfs import living_thread

_libc = ctypes.CDLL(None, use_errno=True)
_read_vectors = _libc.process_vm_readv
_read_vectors.restype = ctypes.c_ssize_t
_IoVector = ctypes.c_uint64 * 2
_fill_vector = struct.Struct("QQ").pack_into
# UIO_MAXIOV, in include/uapi/linux/uio.h.
_MAX_VECTORS = 1024
_ADDRESS_LIMIT = 1 << 63
_ONE, _NO_FLAGS = ctypes.c_ulong(1), ctypes.c_ulong(0)
# Most reads are small, and making a buffer would cost more than the read.
_USUAL_SIZE = 4096
_BURST_SECONDS, _LISTING_SECONDS = 0.05, 1
_GET_ROBUST_LIST = {"x86_64": 274, "aarch64": 100}.get(os.uname().machine, -1)


def find_thread_block(tid: int) -> int:
    """An address inside the C library's own record of a thread, or 0.

    glibc tells the kernel where each thread's list of robust mutexes is, and keeps the list there.
    """
    head, size = ctypes.c_uint64(), ctypes.c_size_t()
    _libc.syscall(*map(ctypes.c_long, (_GET_ROBUST_LIST, tid)), *map(ctypes.byref, (head, size)))
    return head.value


class Memory(ABC):
    """A process's memory, which may change or go at any moment."""

    @abstractmethod
    def read(self, address: int, size: int) -> bytes:
        """Return up to `size` bytes: fewer, or none, where memory cannot be read."""

    def word(self, address: int) -> int:
        """The 64-bit word at an address, or 0 if it cannot be read."""
        return int.from_bytes(self.read(address, 8), "little")

    def read_spans(self, spans: Sequence[int]) -> bytes:
        """Join several reads, given as address, size, address, size and so on, for the cost of one.

        The result ends where one of them first fails.
        """
        joined = b""
        for address, size in zip(spans[::2], spans[1::2], strict=True):
            joined += (data := self.read(address, size))
            if len(data) < size:
                break
        return joined


class ProcessMemory(Memory):
    """The memory of one process image. Call `close` when it exits or execs."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._reader: int | None = pid
        # Not ctypes' buffers: it makes a class for each size, which only a collection frees.
        self._buffer = array("B", [0]) * _USUAL_SIZE
        self._view, self._address = memoryview(self._buffer), self._buffer.buffer_info()[0]
        self._local, self._remote = _IoVector(), _IoVector()

    def read(self, address: int, size: int) -> bytes:
        if size > _USUAL_SIZE:
            return self._read_much(address, size)
        if self._reader is None or size <= 0 or not 0 < address < _ADDRESS_LIMIT:
            return b""
        _fill_vector(self._local, 0, self._address, size)
        _fill_vector(self._remote, 0, address, size)
        count = _read_vectors(self._reader, self._local, _ONE, self._remote, _ONE, _NO_FLAGS)
        if count >= 0:
            return self._view[:count].tobytes()
        return self.read(address, size) if self._finds_other_reader() else b""

    def read_spans(self, spans: Sequence[int]) -> bytes:
        total, most = sum(spans[1::2]), 2 * _MAX_VECTORS
        if self._reader is None or not total:
            return b""
        if len(spans) > most:
            first = self.read_spans(spans[:most])
            is_whole = len(first) == sum(spans[1:most:2])
            return first + self.read_spans(spans[most:]) if is_whole else first
        buffer = self._buffer if total <= _USUAL_SIZE else array("B", [0]) * total
        _fill_vector(self._local, 0, buffer.buffer_info()[0], total)
        remote, length = array("Q", spans).tobytes(), ctypes.c_ulong(len(spans) // 2)
        count = _read_vectors(self._reader, self._local, _ONE, remote, length, _NO_FLAGS)
        if count >= 0:
            return memoryview(buffer)[:count].tobytes()
        return self.read_spans(spans) if self._finds_other_reader() else b""

    def _read_much(self, address: int, size: int) -> bytes:
        is_possible = 0 < address < _ADDRESS_LIMIT
        return ProcessMemory.read_spans(self, (address, size)) if is_possible else b""

    def _finds_other_reader(self) -> bool:
        """A thread that has exited, the leader included, no longer leads to the memory."""
        if ctypes.get_errno() != errno.ESRCH:
            return False
        other = living_thread(self._pid)
        self._reader = None if other == self._reader else other
        return True

    def close(self) -> None:
        self._reader = None


class GuardedMemory(ProcessMemory):
    """For a process that has mounts which may hang. Where a read would block, it gives nothing.

    A guarded read costs fifty times a plain one. So only those of remote files are guarded, and
    the first of each burst, which finds out whether the address space is locked.
    """

    def __init__(self, pid: int, remote_devices: Callable[[], Collection[int]]) -> None:
        super().__init__(pid)
        self._remote_devices = remote_devices
        self._remote_files = MappingTable(0)
        self._listed_at = self._answered_at = -math.inf

    def read(self, address: int, size: int) -> bytes:
        now = time.monotonic()
        if self._reader is None:
            return b""
        if now - self._listed_at > _LISTING_SECONDS:
            self._list_remote_files(now)
        is_remote = self._remote_files.overlapping(address, address + size)
        if not is_remote and now - self._answered_at < _BURST_SECONDS:
            return super().read(address, size)
        try:
            # With buffers of its own, since it may be left behind.
            data = guarded.call(self._pid, lambda: ProcessMemory(self._pid).read(address, size))
        except HungMountError:
            self._answered_at = -math.inf
            return b""
        self._answered_at = time.monotonic()
        return data

    def read_spans(self, spans: Sequence[int]) -> bytes:
        return Memory.read_spans(self, spans)

    def _list_remote_files(self, now: float) -> None:
        devices, text = self._remote_devices(), guarded.read_memory_file(self._pid, "maps")
        if text:
            mappings = (each for each in parse_maps(text, b"") if each.device in devices)
            self._remote_files, self._listed_at = MappingTable(0, mappings), now
