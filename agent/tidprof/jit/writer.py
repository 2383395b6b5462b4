"""What the kernel can tell about a file's origin, and about how a process holds it open."""

import ctypes
import os
import struct
from itertools import islice
from typing import NamedTuple

from tidprof.process.files import OpenFile
from tidprof.process.procfs import read_file

# Runtimes open their maps at start-up, so these are among the first descriptors.
MAX_DESCRIPTORS = 1024

_libc = ctypes.CDLL(None)
_AT_FDCWD, _AT_EMPTY_PATH = -100, 0x1000
# Take what the kernel has cached, and ask nothing of a mount that may hang.
_AT_STATX_DONT_SYNC = 0x4000
_STATX_INO, _STATX_BTIME = 0x100, 0x800
_STATX = struct.Struct("=I28xQ40xqI44xII112x")


class Descriptor(NamedTuple):
    """How a process holds a file open."""

    position: int
    appends: bool


class _Origin(NamedTuple):
    identity: tuple[int, int, int]
    birth_wall_ns: int | None


def _origin_of(descriptor: int, path: bytes = b"") -> _Origin | None:
    result = ctypes.create_string_buffer(_STATX.size)
    flags = _AT_EMPTY_PATH | _AT_STATX_DONT_SYNC
    if _libc.statx(descriptor, path, flags, _STATX_INO | _STATX_BTIME, result) != 0:
        return None
    mask, inode, seconds, nanoseconds, major, minor = _STATX.unpack(result.raw)
    birth = seconds * 10**9 + nanoseconds if mask & _STATX_BTIME else None
    return _Origin((major, minor, inode), birth)


def birth_wall_ns(file: OpenFile) -> int | None:
    origin = _origin_of(file.fd)
    return None if origin is None else origin.birth_wall_ns


def refers_to(pid: int, fd: int, file: OpenFile) -> bool | None:
    """Tell whether the process's descriptor is `file`; None if that cannot be seen."""
    theirs, ours = _origin_of(_AT_FDCWD, b"/proc/%d/fd/%d" % (pid, fd)), _origin_of(file.fd)
    return None if theirs is None or ours is None else theirs.identity == ours.identity


def read_descriptor(pid: int, fd: int) -> Descriptor | None:
    fields = (read_file(pid, f"fdinfo/{fd}") or b"").split()
    if fields[0:3:2] != [b"pos:", b"flags:"]:
        return None
    flags = int(fields[3], 8)
    if flags & os.O_ACCMODE == os.O_RDONLY:
        return None
    return Descriptor(int(fields[1]), bool(flags & os.O_APPEND))


def find_descriptor(pid: int, file: OpenFile) -> Descriptor | None:
    """Describe the descriptor through which the process writes `file`."""
    try:
        with os.scandir(f"/proc/{pid}/fd") as listing:
            numbers = [int(entry.name) for entry in islice(listing, MAX_DESCRIPTORS)]
    except OSError:
        return None
    found = (read_descriptor(pid, fd) for fd in numbers if refers_to(pid, fd, file))
    return next(filter(None, found), None)
