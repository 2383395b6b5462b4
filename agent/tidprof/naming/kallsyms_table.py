"""Parses the listing of /proc/kallsyms, which gives each symbol a start but no size."""

import marshal
import os
from array import array
from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tidprof.profile.text import printable

# Code that the kernel generates is listed under these names, each piece allocated by itself.
GENERATED = ("bpf", "__builtin__ftrace", "__builtin__kprobes")

_PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")
# The bytes before a function, where the kernel may put a call thunk or a type check for it.
_PADDING_PREFIXES = (b"__pfx_", b"__cfi_")
# Offsets into the names that stand for no name.
_NOT_CODE, _PADDING = 0, 1


class KernelSymbol(NamedTuple):
    """A function of the kernel, of one of its modules or of a BPF program."""

    name: str
    # Empty for vmlinux.
    module: str
    start: int


class SymbolTable(NamedTuple):
    """Kernel symbols, sorted by address.

    One entry for each address. An entry without a name only ends the one before it.
    """

    # The code of vmlinux.
    text: range
    names: bytes
    modules: list[str]
    starts: "array[int]"
    name_offsets: "array[int]"
    module_numbers: "array[int]"

    def lookup(self, address: int) -> KernelSymbol | None:
        position = bisect_right(self.starts, address) - 1
        if position < 0 or not self._reaches(position, address):
            return None
        if self.name_offsets[position] == _PADDING and self._is_followed_by_own_code(position):
            position += 1
        offset = self.name_offsets[position]
        if offset <= _PADDING:
            return None
        name = self.names[offset : self.names.index(b"\n", offset)]
        return KernelSymbol(printable(name), self._module(position), self.starts[position])

    def _reaches(self, position: int, address: int) -> bool:
        if not self._module(position):
            return address in self.text
        # Where the next symbol does not bound it, code is sure only of its own page.
        is_same_page = address // _PAGE_SIZE == self.starts[position] // _PAGE_SIZE
        return is_same_page or self._is_followed_by_own_code(position)

    def _is_followed_by_own_code(self, position: int) -> bool:
        module = self._module(position)
        return (
            position + 1 < len(self.starts)
            and module not in GENERATED
            and self._module(position + 1) == module
            and self.name_offsets[position + 1] != _NOT_CODE
        )

    def _module(self, position: int) -> str:
        return self.modules[self.module_numbers[position]]


def parse_table(lines: Iterable[bytes]) -> SymbolTable:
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

    starts, offsets = np.array(addresses, np.uint64), np.array(name_offsets, np.uint32)
    # Of the names at one address the kernel lists the best first, and the sort is stable.
    order = np.lexsort((offsets <= _PADDING, starts))
    kept = order[np.unique(starts[order], return_index=True)[1]]
    return SymbolTable(
        range(text_start, text_end),
        bytes(names),
        [printable(module.strip(b"[]")) for module in modules],
        array("Q", starts[kept].tobytes()),
        array("I", offsets[kept].tobytes()),
        array("H", np.array(module_numbers, np.uint16)[kept].tobytes()),
    )


def pack_table(table: SymbolTable) -> bytes:
    columns = map(bytes, (table.starts, table.name_offsets, table.module_numbers))
    return marshal.dumps((table.text.start, table.text.stop, table.names, table.modules, *columns))


def unpack_table(data: bytes) -> SymbolTable:
    start, stop, names, modules, *columns = marshal.loads(data)
    return SymbolTable(range(start, stop), names, modules, *map(array, "QIH", columns))
