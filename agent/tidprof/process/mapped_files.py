"""Opens the very file that a process has mapped, whatever is at its path by now."""

import functools
import mmap
import os
import time
from collections.abc import Sequence

from tidprof.process import procfs
from tidprof.process.files import OpenFile, RemoteFileError, Root, open_proc_link
from tidprof.process.mappings import VDSO, Mapping, parse_maps
from tidprof.process.memory import ProcessMemory
from tidprof.process.remote_files import copy_file

# File times come from a clock that is only as fine as the scheduler's tick.
_CLOCK_SLACK_NS = 20_000_000
_GONE = "deleted or replaced"


def open_binary(
    pids: Sequence[int], root: Root | None, mapping: Mapping, is_current: bool
) -> OpenFile:
    """From the first of these processes that has it mapped, or by its path. Raises OSError.

    What is on a remote mount comes as a copy.
    """
    opening = functools.partial(_open_binary, pids, root, mapping, is_current)
    device = mapping.device
    if root is None or all(mount.device != device for mount in root.remote_mounts):
        try:
            return opening(may_block=False)
        except RemoteFileError as error:
            device = error.device
    name = mapping.device, mapping.inode
    return copy_file(device, name, lambda: opening(may_block=True), root.fd if root else None)


def open_by_path(root: Root, path: bytes) -> OpenFile:
    """Likewise, for a file that is not mapped."""
    try:
        return root.open(path)
    except RemoteFileError as error:
        return copy_file(error.device, path, lambda: root.open(path, may_block=True), root.fd)


def open_dump(pid: int, root: Root | None, mapping: Mapping, owners: frozenset[int]) -> OpenFile:
    """A file that grows, and must belong to one of `owners` or to root. Raises OSError."""
    file = _open_through_proc(pid, mapping, owners)
    if file is None and root is not None:
        file = root.open_owned(mapping.path, owners)
    if file is None or not _is_mapped_file(file, mapping):
        raise FileNotFoundError(0, _GONE)
    return file


def _open_binary(
    pids: Sequence[int], root: Root | None, mapping: Mapping, is_current: bool, may_block: bool
) -> OpenFile:
    for pid in pids:
        file = _open_through_proc(pid, mapping, None)
        # While a file is mapped, whatever is in it is what runs.
        if file is not None and (is_current or not _rewritten_since(file, mapping)):
            return file
    # The process has gone, or has split the mapping since.
    if root is not None:
        file = root.open(mapping.path, may_block)
        if _is_mapped_file(file, mapping) and not _rewritten_since(file, mapping):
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
    found = os.fstat(file.fd)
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


def _rewritten_since(file: OpenFile, mapping: Mapping) -> bool:
    """A new file can get the inode number of the one that it replaces."""
    mapped_at = time.time_ns() - time.monotonic_ns() + mapping.since + _CLOCK_SLACK_NS
    found = os.fstat(file.fd)
    return bool(mapping.since) and min(found.st_mtime_ns, found.st_ctime_ns) > mapped_at


def _own_mappings() -> list[Mapping]:
    return list(parse_maps(procfs.read_file(os.getpid(), "maps") or b""))
