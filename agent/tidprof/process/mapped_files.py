"""Opens the very file that a process has mapped, whatever is at its path by now."""

import errno
import functools
import mmap
import os
import time
from collections.abc import Sequence
from typing import NamedTuple

from tidprof.process import guarded, procfs
from tidprof.process.files import OpenFile, RemoteFileError, Root, open_proc_link
from tidprof.process.mappings import VDSO, Mapping, parse_maps
from tidprof.process.memory import ProcessMemory
from tidprof.process.proxied_files import ProxiedFile
from tidprof.process.remote_files import copy_file

_REALTIME_COARSE = 5
# A file's times come from a clock that lags by a tick, or by more if that tick is late.
_CLOCK_LAG_NS = round(2e9 * time.clock_getres(_REALTIME_COARSE))
# Some file systems keep only whole, or even, seconds.
_WHOLE_SECONDS_LAG_NS = 2 * 10**9
_GONE = "deleted or replaced"
# Only a process that may not be looked into has no root.
_FORBIDDEN = os.strerror(errno.EACCES)


class Evidence(NamedTuple):
    """What shows that a file still has the contents that ran.

    Its inode's number does not: a file can be written over, and a new one can get the number of
    the one that it replaces.
    """

    # The process has not ended, and nothing has been mapped over this since.
    is_still_mapped: bool
    # When the mapping was there. A file that last changed before then is the one that ran.
    seen_at: int
    # The same, if the file also seems older than the mapping.
    probably_seen_at: int


def open_binary(
    pids: Sequence[int], root: Root | None, mapping: Mapping, evidence: Evidence
) -> OpenFile:
    """From the first of these processes that has it mapped, or by its path. Raises OSError.

    What is on a remote mount comes as a copy.
    """
    opening = functools.partial(_open_binary, pids, root, mapping, evidence)
    device = mapping.device
    if root is None or not root.remote_mounts:
        return opening(may_block=False)
    if device not in root.remote_devices():
        try:
            return guarded.call(pids[0], lambda: opening(may_block=False))
        except RemoteFileError as error:
            device = error.device
    name = mapping.device, mapping.inode
    return copy_file(device, name, lambda: opening(may_block=True), root.fd)


def open_by_path(root: Root, path: bytes) -> OpenFile:
    """Likewise, for a file that is not mapped."""
    try:
        return root.open(path)
    except RemoteFileError as error:
        return copy_file(error.device, path, lambda: root.open(path, may_block=True), root.fd)


def open_growing(root: Root, path: bytes, owners: frozenset[int]) -> OpenFile:
    """A file that must belong to one of `owners` or to root. Raises OSError."""
    try:
        return root.open_owned(path, owners)
    except RemoteFileError as error:
        return ProxiedFile(error.device, root, path, owners)


def open_dump(pid: int, root: Root | None, mapping: Mapping, owners: frozenset[int]) -> OpenFile:
    """Likewise, for one that is mapped."""
    file, through_proc = None, functools.partial(_open_through_proc, pid, mapping, owners)
    if root is None or not root.remote_mounts:
        file = through_proc()
    elif mapping.device not in root.remote_devices():
        file = guarded.call(pid, through_proc)
    if file is None:
        if root is None:
            raise PermissionError(errno.EACCES, _FORBIDDEN)
        file = open_growing(root, mapping.path, owners)
    if not _is_mapped_file(file, mapping):
        raise FileNotFoundError(0, _GONE)
    return file


def _open_binary(
    pids: Sequence[int], root: Root | None, mapping: Mapping, evidence: Evidence, may_block: bool
) -> OpenFile:
    for pid in pids:
        file = _open_through_proc(pid, mapping, None)
        # While a file is mapped, whatever is in it is what runs.
        is_running = evidence.is_still_mapped and pid == pids[0]
        if file is not None and (is_running or _is_unchanged(file, mapping, evidence)):
            return file
    # The process has gone, or has split the mapping since.
    if root is None:
        raise PermissionError(errno.EACCES, _FORBIDDEN)
    file = root.open(mapping.path, may_block)
    if _is_mapped_file(file, mapping) and _is_unchanged(file, mapping, evidence):
        return file
    raise FileNotFoundError(0, _GONE)


def _open_through_proc(
    pid: int, mapping: Mapping, owners: frozenset[int] | None
) -> OpenFile | None:
    link = f"/proc/{procfs.living_thread(pid)}/map_files/{mapping.start:x}-{mapping.end:x}"
    try:
        file = open_proc_link(link, owners)
    except (FileNotFoundError, PermissionError, ProcessLookupError):
        return None
    return file if _is_mapped_file(file, mapping) else None


def read_own_vdso() -> bytes:
    """All 64-bit processes share one vDSO, so the agent's own will do for any of them."""
    for mapping in _own_mappings():
        if mapping.path == VDSO:
            return ProcessMemory(os.getpid()).read(mapping.start, mapping.end - mapping.start)
    return b""


def _is_mapped_file(file: OpenFile, mapping: Mapping) -> bool:
    found = file.status()
    if (found.st_dev, found.st_ino) == (mapping.device, mapping.inode):
        return True
    # On overlayfs and btrfs, stat and mappings report different numbers. Compare like with like.
    try:
        with mmap.mmap(file.fd, 1, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC):
            mapped = {(own.device, own.inode) for own in _own_mappings() if _is_probe(own)}
    except (OSError, ValueError):
        return False
    return (mapping.device, mapping.inode) in mapped


def _is_probe(mapping: Mapping) -> bool:
    return mapping.offset == 0 and mapping.end - mapping.start == mmap.PAGESIZE


def _is_unchanged(file: OpenFile, mapping: Mapping, evidence: Evidence) -> bool:
    """By the time of the inode's last change, which unlike the file's own no program can set."""
    stamp, now = file.status().st_ctime_ns, time.monotonic_ns()
    earliest = stamp - time.time_ns() + now
    if earliest > now + _WHOLE_SECONDS_LAG_NS:
        return True  # another clock stamped it, so only the inode's number is left to go by
    latest = earliest + (_CLOCK_LAG_NS if stamp % 10**9 else _WHOLE_SECONDS_LAG_NS)
    is_older = earliest <= mapping.since
    return latest <= (evidence.probably_seen_at if is_older else evidence.seen_at)


def _own_mappings() -> list[Mapping]:
    return list(parse_maps(procfs.read_file(os.getpid(), "maps") or b""))
