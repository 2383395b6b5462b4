"""Frames for kernel and native addresses. These are the same in every process."""

import functools
import os
from weakref import WeakKeyDictionary

from tidprof.address_space.binaries import Binary
from tidprof.address_space.regions import Region
from tidprof.naming.demangle import MAX_MANGLED_BYTES, Demangler
from tidprof.naming.kept_files import KeptFiles
from tidprof.naming.kernel_frames import KernelFrames
from tidprof.profile.findings import Findings
from tidprof.profile.frame_pool import FramePool
from tidprof.profile.model import CodeKind, Frame, Module
from tidprof.profile.text import printable
from tidprof.support.bounded_cache import BoundedCache
from tidprof.support.weak_method import weakly

# Each is a few hundred bytes. The bounds are several times what a large program keeps hot.
_MAX_NAMES = 16384
_MAX_FRAMES = 32768
_MAX_KERNEL_CHAINS = 8192


def unnamed_frame(kind: CodeKind, module: Module, address: int, function_start: int) -> Frame:
    label = f"[{module.name.strip('[]')}+{function_start:#x}]"
    return Frame(label, kind, module, address, named=False)


@functools.lru_cache(maxsize=1024)
def _module(path: bytes, build_id: str) -> Module:
    return Module(printable(os.path.basename(path)), printable(path), build_id)


class Symbols:
    """Holds the names that all processes share: the kernel's, and those in files."""

    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.kernel = KernelFrames(findings)
        self.demangler = Demangler(findings)
        self.demangle = functools.lru_cache(_MAX_NAMES)(self.demangler.demangle)
        self._spellings = functools.lru_cache(_MAX_NAMES)(weakly(self._spell))
        self._native: WeakKeyDictionary[Binary, BoundedCache[tuple[bytes, int], Frame]] = (
            WeakKeyDictionary()
        )
        self.kept: KeptFiles | None = None
        # Numbers the frames of all processes.
        self.pool = FramePool()
        # By a chain of kernel addresses, for as long as `_kernel_version` is the kernel's.
        self._kernel_ids = BoundedCache[bytes, bytes](_MAX_KERNEL_CHAINS)
        self._kernel_version = 0

    def renew_pool(self) -> None:
        """Leave the frames that are no longer in use behind. Every `FrameTable` must follow."""
        self.pool = FramePool()
        self._kernel_ids.clear()

    def kernel_ids(self, addresses: bytes, moment: int) -> bytes:
        """Both are from the leaf."""
        kernel = self.kernel
        if moment < kernel.changed_at:
            return self.pool.ids_of(kernel.frames(addresses, moment))
        if self._kernel_version != kernel.version:
            self._kernel_version = kernel.version
            self._kernel_ids.clear()
        return self._kernel_ids.find(addresses) or self._kernel_ids.put(
            addresses, self.pool.ids_of(kernel.frames(addresses, moment))
        )

    def keep_files(self) -> None:
        """From now on, hold the file of each native frame open, for its source detail."""
        self.kept = KeptFiles()

    def native_frame(self, region: Region, address: int) -> Frame:
        path, address = region.path, address - region.bias
        if region.binary is None:
            return unnamed_frame(CodeKind.NATIVE, _module(path, ""), address, address)
        if (known := self._native.get(region.binary)) is None:
            known = self._native[region.binary] = BoundedCache(_MAX_FRAMES)
        return known.find((path, address)) or known.put(
            (path, address), self._name_native_address(region.binary, path, address)
        )

    def named_frame(self, name: bytes, module: Module, address: int) -> Frame:
        function, symbol = self._spellings(name)
        return Frame(function, CodeKind.NATIVE, module, address, symbol=symbol)

    def _spell(self, name: bytes) -> tuple[str, str]:
        function = self.demangler.demangle(name)
        symbol = printable(name) if len(name) <= MAX_MANGLED_BYTES else ""
        return function, "" if symbol == function else symbol

    def _name_native_address(self, binary: Binary, path: bytes, address: int) -> Frame:
        module = _module(path, binary.module.elf.build_id)
        if self.kept is not None:
            self.kept.add(module, binary.module)
        if (symbol := binary.module.symbol_at(address)) is not None:
            self.findings.sources.add(symbol.source)
            return self.named_frame(symbol.name, module, address)
        # Call-frame information still says where the function starts, which keeps it one node.
        start = binary.module.frames.function_start(address)
        return unnamed_frame(CodeKind.NATIVE, module, address, address if start is None else start)
