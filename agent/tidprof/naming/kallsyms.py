"""Names kernel addresses from /proc/kallsyms, which gives each symbol a start but no size."""

import os
import time
from array import array
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tidprof.profile.findings import Findings
from tidprof.profile.text import printable

# A reload takes about 0.2 s. The wait doubles, so that a short recording sees a new module soon
# and a service spends under 0.2% of a core.
FIRST_RELOAD_SECONDS = 2.0
MAX_RELOAD_SECONDS = 128.0

_PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")
# The bytes before a function, where the kernel may put a call thunk or a type check for it.
_PADDING_PREFIXES = (b"__pfx_", b"__cfi_")
# Code that the kernel generates is listed under these names, each piece allocated by itself.
_GENERATED = ("bpf", "__builtin__ftrace", "__builtin__kprobes")
# Offsets into the names that stand for no name.
_NOT_CODE, _PADDING = 0, 1


class KernelSymbol(NamedTuple):
    name: str
    # Empty for vmlinux.
    module: str
    start: int


class KernelSymbols:
    """Reads the table when it is first needed, and again when it may be out of date."""

    def __init__(
        self,
        findings: Findings,
        proc: Path = Path("/proc"),
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._findings = findings
        self._proc = proc
        self._clock = clock
        self._table: _Table | None = None
        self._loaded_modules: list[list[bytes]] = []
        self._reload_after = 0.0
        self._reload_wait = FIRST_RELOAD_SECONDS

    @property
    def text_start(self) -> int:
        """The address of vmlinux's code, or 0 if it is hidden."""
        return (self._table or self._load()).text.start

    def lookup(self, address: int) -> KernelSymbol | None:
        table = self._table or self._load()
        found = table.lookup(address)
        if address in table.text or self._clock() < self._reload_after:
            return found
        if found and found.module not in _GENERATED and self._modules() == self._loaded_modules:
            return found
        return self._load().lookup(address)

    def _load(self) -> "_Table":
        self._loaded_modules = self._modules()
        try:
            with open(self._proc / "kallsyms", "rb") as lines:
                table = _Table(lines)
        except OSError as error:
            table = _Table([])
            self._findings.note(f"Kernel frames are unnamed: /proc/kallsyms: {error.strerror}.")
        else:
            if not table.text:
                self._findings.note(
                    "Kernel frames are unnamed: /proc/kallsyms hides its addresses. Run with "
                    "CAP_SYSLOG, and with the sysctl kernel.kptr_restrict at 0 or 1."
                )
        self._table = table
        self._reload_after = self._clock() + self._reload_wait
        self._reload_wait = min(2 * self._reload_wait, MAX_RELOAD_SECONDS)
        return table

    def _modules(self) -> list[list[bytes]]:
        """Return each module's name, size and address."""
        try:
            lines = (self._proc / "modules").read_bytes().splitlines()
        except OSError:  # a kernel built without modules
            return []
        return [fields[:2] + fields[5:6] for fields in map(bytes.split, lines)]


class _Table:
    """One entry for each address. An entry without a name only ends the one before it."""

    def __init__(self, lines: Iterable[bytes]) -> None:
        addresses, name_offsets, module_numbers = array("Q"), array("I"), array("H")
        names = bytearray(b"\n\n")
        modules = {b"": 0}
        text_start = text_end = 0
        for line in lines:
            try:
                number, kind, name, *module = line.split()
                if name.startswith((b"$", b".L")):  # an assembler's marks inside functions
                    continue
                address = int(number, 16)
                addresses.append(address)
            except (ValueError, OverflowError):
                continue
            module_numbers.append(modules.setdefault(module[0], len(modules)) if module else 0)
            if name == b"_stext":
                text_start = address
            elif name == b"_etext":
                text_end = address
            if kind not in b"tTwW" or not address:
                name_offsets.append(_NOT_CODE)
            elif name.startswith(_PADDING_PREFIXES):
                name_offsets.append(_PADDING)
            else:
                name_offsets.append(len(names))
                names += name + b"\n"

        self.text = range(text_start, text_end)
        self._names = bytes(names)
        self._modules = [printable(module.strip(b"[]")) for module in modules]
        starts, offsets = np.array(addresses, np.uint64), np.array(name_offsets, np.uint32)
        # Of the names at one address the kernel lists the best first, and the sort is stable.
        order = np.lexsort((offsets <= _PADDING, starts))
        self._starts, firsts = np.unique(starts[order], return_index=True)
        self._name_offsets = offsets[order[firsts]]
        self._module_numbers = np.array(module_numbers, np.uint16)[order[firsts]]

    def lookup(self, address: int) -> KernelSymbol | None:
        if not 0 <= address < 1 << 64:
            return None
        position = int(self._starts.searchsorted(np.uint64(address), "right")) - 1
        if position < 0 or not self._reaches(position, address):
            return None
        if self._name_offsets[position] == _PADDING and self._is_followed_by_own_code(position):
            position += 1
        offset = int(self._name_offsets[position])
        if offset <= _PADDING:
            return None
        name = self._names[offset : self._names.index(b"\n", offset)]
        return KernelSymbol(printable(name), self._module(position), int(self._starts[position]))

    def _reaches(self, position: int, address: int) -> bool:
        if not self._module(position):
            return address in self.text
        # Where the next symbol does not bound it, code is sure only of its own page.
        is_same_page = address // _PAGE_SIZE == int(self._starts[position]) // _PAGE_SIZE
        return is_same_page or self._is_followed_by_own_code(position)

    def _is_followed_by_own_code(self, position: int) -> bool:
        module = self._module(position)
        return (
            position + 1 < len(self._starts)
            and module not in _GENERATED
            and self._module(position + 1) == module
            and int(self._name_offsets[position + 1]) != _NOT_CODE
        )

    def _module(self, position: int) -> str:
        return self._modules[int(self._module_numbers[position])]
