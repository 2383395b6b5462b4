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
_AT_EMPTY_PATH = 0x1000
_STATX_BTIME = 0x800
_STATX = struct.Struct("=I76xqI164x")


class Descriptor(NamedTuple):
    position: int
    appends: bool


def birth_wall_ns(file: OpenFile) -> int | None:
    result = ctypes.create_string_buffer(_STATX.size)
    if _libc.statx(file.fd, b"", _AT_EMPTY_PATH, _STATX_BTIME, result) != 0:
        return None
    mask, seconds, nanoseconds = _STATX.unpack(result.raw)
    return seconds * 10**9 + nanoseconds if mask & _STATX_BTIME else None


def refers_to(pid: int, fd: int, file: OpenFile) -> bool | None:
    """Tell whether the process's descriptor is `file`; None if that cannot be seen."""
    try:
        return os.path.samestat(os.stat(f"/proc/{pid}/fd/{fd}"), os.fstat(file.fd))
    except OSError:
        return None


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
