"""Reads a running process's memory without stopping it."""

import ctypes
import errno
import math
import os
import time
from collections.abc import Callable, Collection
from typing import Protocol

from tidprof.process import guarded
from tidprof.process.mappings import MappingTable, parse_maps
from tidprof.process.mounts import HungMountError
from tidprof.process.procfs import living_thread

_libc = ctypes.CDLL(None, use_errno=True)
_libc.process_vm_readv.restype = ctypes.c_ssize_t
_IoVector = ctypes.c_uint64 * 2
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


class Memory(Protocol):
    def read(self, address: int, size: int) -> bytes:
        """Return up to `size` bytes: fewer, or none, where memory cannot be read."""


class ProcessMemory:
    """The memory of one process image. Call `close` when it exits or execs."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._reader: int | None = pid
        self._buffer = ctypes.create_string_buffer(_USUAL_SIZE)
        self._local, self._remote = _IoVector(), _IoVector()

    def read(self, address: int, size: int) -> bytes:
        if self._reader is None or size <= 0 or not 0 < address < 1 << 63:
            return b""
        buffer = self._buffer if size <= _USUAL_SIZE else ctypes.create_string_buffer(size)
        local, remote = self._local, self._remote
        local[0], remote[0] = ctypes.addressof(buffer), address
        local[1] = remote[1] = size
        count = _libc.process_vm_readv(self._reader, local, _ONE, remote, _ONE, _NO_FLAGS)
        if count < 0 and ctypes.get_errno() == errno.ESRCH:
            # A thread that has exited, the leader included, no longer leads to the memory.
            other = living_thread(self._pid)
            self._reader = None if other == self._reader else other
            return self.read(address, size)
        return bytes(memoryview(buffer)[: max(count, 0)])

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

    def _list_remote_files(self, now: float) -> None:
        devices, text = self._remote_devices(), guarded.read_memory_file(self._pid, "maps")
        if text:
            mappings = (each for each in parse_maps(text, b"") if each.device in devices)
            self._remote_files, self._listed_at = MappingTable(0, mappings), now
