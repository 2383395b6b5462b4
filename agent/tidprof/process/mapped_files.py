"""Opens the very file that a process has mapped, whatever is at its path by now."""

import mmap
import os
import time

from tidprof.process import procfs
from tidprof.process.files import OpenFile, Root, open_proc_link
from tidprof.process.mappings import VDSO, Mapping, parse_maps
from tidprof.process.memory import ProcessMemory

# File times come from a clock that is only as fine as the scheduler's tick.
_CLOCK_SLACK_NS = 20_000_000


def open_mapped_file(
    pid: int, root: Root | None, mapping: Mapping, owners: frozenset[int] | None = None
) -> OpenFile:
    """Raises OSError. With `owners`, the file must belong to one of them or to root."""
    link = f"/proc/{procfs.living_thread(pid)}/map_files/{mapping.start:x}-{mapping.end:x}"
    try:
        file = open_proc_link(link, owners)
        if _is_mapped_file(file, mapping):
            return file
    except (FileNotFoundError, PermissionError, ProcessLookupError):
        pass
    # The process has gone, or has split the mapping since.
    if root is not None:
        file = root.open(mapping.path) if owners is None else root.open_owned(mapping.path, owners)
        if _is_mapped_file(file, mapping) and (owners or not _rewritten_since(file, mapping)):
            return file
    raise FileNotFoundError(0, "deleted or replaced")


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
