"""Copies a file from a mount that may hang, in a child that can be abandoned.

Any call on such a file can block for good, and a thread that is stuck would keep the agent from
exiting. The child is forked, because one that called exec would have no capabilities.
"""

import contextlib
import errno
import gc
import os
import select
import signal
import time
from collections.abc import Callable, Hashable
from typing import NoReturn
from weakref import WeakValueDictionary

from tidprof.process.files import OpenFile

# The copy is held in memory. A browser, without its debug information, is half of this.
MAX_COPY_BYTES = 512 << 20
# For any progress, and for the whole copy. Meanwhile the samples wait in the ring.
_PATIENCE_SECONDS, _LONGEST_COPY_SECONDS = 1.5, 8
_RETRY_AFTER_SECONDS = 60
_PIECE_BYTES = 1 << 20
_IS_UNCHANGED = 255
_copies: WeakValueDictionary[Hashable, OpenFile] = WeakValueDictionary()
# By device: the child that was given up on, and when.
_abandoned: dict[int, tuple[int, float]] = {}


class HungMountError(OSError):
    def __init__(self) -> None:
        super().__init__(0, "its mount does not answer")


def copy_file(
    device: int, name: Hashable, open_file: Callable[[], OpenFile], descriptor: int | None
) -> OpenFile:
    """`open_file` may use that one descriptor. A copy by this name is reused. Raises OSError."""
    if _is_still_hung(device):
        raise HungMountError
    known, copy = _copies.get((device, name)), OpenFile(os.memfd_create("tidprof"))
    version = None if known is None else _version(known)
    child = os.fork()
    if not child:
        _be_child(open_file, version, copy, descriptor)
    if not _await_end(child, copy):
        os.kill(child, signal.SIGKILL)
        _abandoned[device] = child, time.monotonic()
        raise HungMountError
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


def _is_still_hung(device: int) -> bool:
    if device not in _abandoned:
        return False
    child, since = _abandoned[device]
    if time.monotonic() - since < _RETRY_AFTER_SECONDS or not os.waitpid(child, os.WNOHANG)[0]:
        return True
    del _abandoned[device]
    return False


def _await_end(child: int, copy: OpenFile) -> bool:
    deadline, copied = time.monotonic() + _LONGEST_COPY_SECONDS, -1
    ending, poll = os.pidfd_open(child), select.poll()
    poll.register(ending, select.POLLIN)
    try:
        while copied < (copied := copy.size) and time.monotonic() < deadline:
            if poll.poll(_PATIENCE_SECONDS * 1000):
                return True
        return False
    finally:
        os.close(ending)


def _be_child(
    open_file: Callable[[], OpenFile],
    known_version: tuple[int, int] | None,
    copy: OpenFile,
    descriptor: int | None,
) -> NoReturn:
    status = errno.EIO
    try:
        gc.disable()  # a finaliser would close a number that has since been used again
        signal.set_wakeup_fd(-1)
        # If it gets stuck, it must hold neither the agent's BPF programs nor its pipes and sockets.
        for number in set(map(int, os.listdir("/proc/self/fd"))) - {copy.fd, descriptor}:
            with contextlib.suppress(OSError):
                os.close(number)
        status = _copy(open_file(), known_version, copy)
    except OSError as error:
        status = error.errno or errno.ENOENT
    finally:
        os._exit(status)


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
