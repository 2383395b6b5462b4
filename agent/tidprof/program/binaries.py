"""The ELF files of all targets. Processes that run the same build share one."""

import functools
import itertools
import os
from collections import OrderedDict
from collections.abc import Hashable
from weakref import WeakValueDictionary

from tidprof.elf.file import ElfError, ElfFile
from tidprof.elf.module import ElfModule
from tidprof.elf.source import BytesSource
from tidprof.process.files import OpenFile, Root
from tidprof.process.mapped_files import read_own_vdso
from tidprof.profile.findings import Findings
from tidprof.runtimes.registry import runtime_of
from tidprof.runtimes.runtime import Runtime

# Kept for the next short-lived process to use, each at the price of a descriptor or two.
_MAX_IDLE = 32
_numbers = itertools.count(1)


class Binary:
    def __init__(self, module: ElfModule) -> None:
        self.module = module
        # The kernel's rules are keyed by this. It is never reused, so they cannot go stale.
        self.number = next(_numbers)

    @functools.cached_property
    def runtime(self) -> Runtime | None:
        return runtime_of(self.module)


class Binaries:
    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._host_root = Root("/")
        self._in_use: WeakValueDictionary[Hashable, Binary] = WeakValueDictionary()
        self._recent: OrderedDict[Hashable, Binary] = OrderedDict()

    @functools.cached_property
    def vdso(self) -> Binary | None:
        try:
            return self._make(ElfFile(BytesSource(read_own_vdso())), b"", None)
        except ElfError:
            return None

    def load(self, file: OpenFile, path: bytes, root: Root | None) -> Binary:
        """Raises ElfError."""
        elf, found = ElfFile(file), os.fstat(file.fd)
        # The size tells a stripped copy from the one with symbols.
        key = found.st_size, elf.build_id or (found.st_dev, found.st_ino, found.st_mtime_ns)
        binary = self._in_use.get(key)
        if binary is None or not self._is_intact(binary, elf):
            binary = self._in_use[key] = self._make(elf, path, root)
        self._recent[key] = binary
        self._recent.move_to_end(key)
        if len(self._recent) > _MAX_IDLE:
            self._recent.popitem(last=False)
        return binary

    @staticmethod
    def _is_intact(binary: Binary, wanted: ElfFile) -> bool:
        """The file that it reads may have been overwritten in place since."""
        try:
            return ElfFile(binary.module.elf.source).build_id == wanted.build_id
        except ElfError:
            return False

    def _make(self, elf: ElfFile, path: bytes, root: Root | None) -> Binary:
        roots = [self._host_root] if root is None else [root, self._host_root]
        return Binary(ElfModule(elf, path, functools.partial(_open_first, roots), self._findings))


def _open_first(roots: list[Root], path: bytes) -> OpenFile | None:
    for root in roots:
        try:
            return root.open(path)
        except OSError:
            continue
    return None
