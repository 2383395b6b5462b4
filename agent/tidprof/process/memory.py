"""Reads a running process's memory without stopping it."""

import ctypes
import errno
from typing import Protocol

from tidprof.process.procfs import living_thread

_libc = ctypes.CDLL(None, use_errno=True)
_libc.process_vm_readv.restype = ctypes.c_ssize_t
_IoVector = ctypes.c_uint64 * 2
_ONE = ctypes.c_ulong(1)


class Memory(Protocol):
    def read(self, address: int, size: int) -> bytes:
        """Return up to `size` bytes: fewer, or none, where memory cannot be read."""


class ProcessMemory:
    """The memory of one process image. Call `close` when it exits or execs."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._reader: int | None = pid

    def read(self, address: int, size: int) -> bytes:
        if self._reader is None or size <= 0 or not 0 < address < 1 << 63:
            return b""
        buffer = ctypes.create_string_buffer(size)
        local, remote = _IoVector(ctypes.addressof(buffer), size), _IoVector(address, size)
        count = _libc.process_vm_readv(self._reader, local, _ONE, remote, _ONE, ctypes.c_ulong())
        if count < 0 and ctypes.get_errno() == errno.ESRCH:
            # A thread that has exited, the leader included, no longer leads to the memory.
            other = living_thread(self._pid)
            self._reader = None if other == self._reader else other
            return self.read(address, size)
        return buffer.raw[: max(count, 0)]

    def close(self) -> None:
        self._reader = None
