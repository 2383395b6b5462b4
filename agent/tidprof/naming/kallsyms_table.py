"""Parses the listing of /proc/kallsyms, which gives each symbol a start but no size."""

import marshal
import os
from array import array
from bisect import bisect_right
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tidprof.profile.text import printable

# Code that the kernel generates is listed under these names, each piece allocated by itself.
GENERATED = ("bpf", "__builtin__ftrace", "__builtin__kprobes")

_PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")
# The bytes before a function, where the kernel may put a call thunk or a type check for it.
_PADDING_PREFIXES = (b"__pfx_", b"__cfi_")
_ASSEMBLERS_MARKS = (b"$", b".L")
# A line has 16 digits of address, a letter for the kind of symbol, and the name.
_KIND_AT, _NAME_AT, _LONGEST_PREFIX = 17, 19, 8
# By a character: its value, or 255 if it is no digit.
_DIGITS = np.array([b"0123456789abcdef".find(byte) % 256 for byte in range(256)], np.uint8)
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


def parse_table(listing: bytes) -> SymbolTable:
    """In numpy, since a first start waits for this, and there are a few hundred thousand lines."""
    # A module's name gets a line of its own, so that every symbol's name ends its line.
    text = b"\n\n" + listing.replace(b"\t[", b"\n[") + b"\n" + bytes(_NAME_AT + _LONGEST_PREFIX)
    data = np.frombuffer(text, np.uint8)
    line_starts = np.flatnonzero(data == ord("\n")) + 1
    heads = sliding_window_view(data, _NAME_AT + _LONGEST_PREFIX)[line_starts]

    def named(*prefixes: bytes) -> NDArray[np.bool_]:
        words = np.ascontiguousarray(heads[:, _NAME_AT:]).view("<u8")[:, 0]
        masked = ((256 ** len(each) - 1, int.from_bytes(each, "little")) for each in prefixes)
        return np.asarray(np.any([words & np.uint64(m) == np.uint64(n) for m, n in masked], 0))

    digits = _DIGITS[heads[:, : _KIND_AT - 1]]
    is_spaced = (heads[:, _KIND_AT - 1] == ord(" ")) & (heads[:, _NAME_AT - 1] == ord(" "))
    is_symbol = is_spaced & (digits < 16).all(1) & ~named(*_ASSEMBLERS_MARKS)
    starts = (digits[:, ::2] << 4 | digits[:, 1::2]).view(">u8")[:, 0].astype(np.uint64)
    offsets = np.where(named(*_PADDING_PREFIXES), _PADDING, line_starts + _NAME_AT)
    offsets[~np.isin(heads[:, _KIND_AT], list(b"tTwW")) | (starts == 0)] = _NOT_CODE
    modules, module_numbers = {b"": 0}, np.zeros(len(line_starts), np.uint16)
    for line in np.flatnonzero(heads[:-1, 0] == ord("[")).tolist():
        module = text[line_starts[line] : line_starts[line + 1] - 1]
        module_numbers[line - 1] = modules.setdefault(module, len(modules))
    ends = (starts[is_symbol & named(name)] for name in (b"_stext\n", b"_etext\n"))

    # Of the names at one address the kernel lists the best first, and the sort is stable.
    order = np.lexsort((offsets <= _PADDING, starts))
    order = order[is_symbol[order]]
    kept = order[np.unique(starts[order], return_index=True)[1]]
    return SymbolTable(
        range(*(int(each.max(initial=0)) for each in ends)),
        text,
        [printable(module.strip(b"[]")) for module in modules],
        array("Q", starts[kept].tobytes()),
        array("I", offsets[kept].astype(np.uint32).tobytes()),
        array("H", module_numbers[kept].tobytes()),
    )


def pack_table(table: SymbolTable) -> bytes:
    columns = map(bytes, (table.starts, table.name_offsets, table.module_numbers))
    return marshal.dumps((table.text.start, table.text.stop, table.names, table.modules, *columns))


def unpack_table(data: bytes) -> SymbolTable:
    start, stop, names, modules, *columns = marshal.loads(data)
    return SymbolTable(range(start, stop), names, modules, *map(array, "QIH", columns))
