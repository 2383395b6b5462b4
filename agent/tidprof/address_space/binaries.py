"""The ELF files of all targets. Processes that run the same build share one."""

import functools
import itertools
import os
import zlib
from collections.abc import Hashable
from weakref import WeakValueDictionary

from tidprof.address_space.steady_file import SteadyFile
from tidprof.elf.byte_reader import BytesReader, read_chunks
from tidprof.elf.file import ElfError, ElfFile
from tidprof.elf.module import ElfModule
from tidprof.process.files import OpenFile, Root
from tidprof.process.mapped_files import open_by_path, read_own_vdso
from tidprof.process.mounts import remote_mounts
from tidprof.profile.findings import Findings
from tidprof.runtimes.registry import runtime_of
from tidprof.runtimes.runtime import Runtime
from tidprof.support.bounded_cache import BoundedCache

# Kept for the next short-lived process to use, each at the price of a descriptor or two.
_MAX_IDLE = 32
_numbers = itertools.count(1)


class Binary:
    """One build of an executable or library, and the runtime that it is, if any."""

    def __init__(self, module: ElfModule) -> None:
        self.module = module
        # The kernel's rules are keyed by this. It is never reused, so they cannot go stale.
        self.number = next(_numbers)

    @functools.cached_property
    def runtime(self) -> Runtime | None:
        return runtime_of(self.module)


class Binaries:
    """Opens each build once, however many processes have it mapped."""

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._in_use: WeakValueDictionary[Hashable, Binary] = WeakValueDictionary()
        self._recent = BoundedCache[Hashable, Binary](_MAX_IDLE // 2)

    @functools.cached_property
    def vdso(self) -> Binary | None:
        try:
            return self._make(ElfFile(BytesReader(read_own_vdso())), b"", None)
        except ElfError:
            return None

    def load(self, file: OpenFile, path: bytes, root: Root | None) -> Binary:
        """Raises ElfError."""
        elf, found = ElfFile(SteadyFile(file)), os.fstat(file.fd)
        # The size tells a stripped copy from the one with symbols.
        key = found.st_size, elf.build_id or (found.st_dev, found.st_ino, found.st_mtime_ns)
        binary = self._in_use.get(key)
        if binary is None or not _can_stand_for(binary.module.elf, elf):
            binary = self._in_use[key] = self._make(elf, path, root)
        if self._recent.find(key) is not binary:
            self._recent.put(key, binary)
        return binary

    def _make(self, elf: ElfFile, path: bytes, root: Root | None) -> Binary:
        roots = [host_root()] if root is None else [root, host_root()]
        return Binary(ElfModule(elf, path, functools.partial(_open_first, roots), self._findings))


def host_root() -> Root:
    return Root("/", remote_mounts(os.getpid()))


def _can_stand_for(known: ElfFile, wanted: ElfFile) -> bool:
    one, other = known.source, wanted.source
    assert isinstance(one, SteadyFile)
    assert isinstance(other, SteadyFile)
    # A build id does not cover the symbols, so builds that differ only in names can share one.
    return one.is_unchanged and (
        os.path.sameopenfile(one.fd, other.fd) or _names_checksum(known) == _names_checksum(wanted)
    )


def _names_checksum(elf: ElfFile) -> int:
    checksum, names = 0, elf.section(".strtab")
    for chunk in read_chunks(elf.source, names.offset, names.size) if names else ():
        checksum = zlib.crc32(chunk, checksum)
    return checksum


def _open_first(roots: list[Root], path: bytes) -> OpenFile | None:
    for root in roots:
        try:
            return open_by_path(root, path)
        except OSError:
            continue
    return None
