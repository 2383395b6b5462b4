"""Copies a binary from a mount that may hang."""

import errno
import os
import select
import time
from collections.abc import Callable, Hashable
from weakref import WeakValueDictionary

from tidprof.process.abandonable import PATIENCE_SECONDS, abandon, start_child
from tidprof.process.files import OpenFile
from tidprof.support.descriptors import memory_file, process_descriptor

# The copy is held in memory. A browser, without its debug information, is half of this.
MAX_COPY_BYTES = 512 << 20
_LONGEST_COPY_SECONDS = 8
_PIECE_BYTES = 1 << 20
_IS_UNCHANGED = 255
_copies: WeakValueDictionary[Hashable, OpenFile] = WeakValueDictionary()


def copy_file(
    device: int, name: Hashable, open_file: Callable[[], OpenFile], descriptor: int | None
) -> OpenFile:
    """`open_file` may use that one descriptor. A copy by this name is reused. Raises OSError."""
    known, copy = _copies.get((device, name)), OpenFile(memory_file("tidprof"))
    version = None if known is None else _version(known)
    child = start_child(device, lambda: _copy(open_file(), version, copy), (copy.fd, descriptor))
    if not _await_end(child, copy):
        raise abandon(device, child)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    if known is not None and status == _IS_UNCHANGED:
        return known
    if status:
        raise OSError(abs(status), os.strerror(abs(status)))
    _copies[device, name] = copy
    return copy


def _version(file: OpenFile) -> tuple[int, int]:
    found = os.fstat(file.fd)
    return found.st_size, found.st_mtime_ns


def _await_end(child: int, copy: OpenFile) -> bool:
    deadline, copied = time.monotonic() + _LONGEST_COPY_SECONDS, -1
    ending, poll = process_descriptor(child), select.poll()
    poll.register(ending, select.POLLIN)
    try:
        while copied < (copied := copy.size) and time.monotonic() < deadline:
            if poll.poll(PATIENCE_SECONDS * 1000):
                return True
        return False
    finally:
        os.close(ending)


def _copy(file: OpenFile, known_version: tuple[int, int] | None, copy: OpenFile) -> int:
    size, written_at = version = _version(file)
    if version == known_version:
        return _IS_UNCHANGED
    if size > MAX_COPY_BYTES:
        return errno.EFBIG
    for offset in range(0, size, _PIECE_BYTES):
        os.pwrite(copy.fd, os.pread(file.fd, _PIECE_BYTES, offset), offset)
    os.utime(copy.fd, ns=(written_at, written_at))
    return 0
