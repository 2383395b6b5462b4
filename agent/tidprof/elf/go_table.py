"""Go's function table, which its runtime needs and so no strip removes. Go 1.18 and later.

The layouts are those of `pcHeader`, `functab`, `_func` and `moduledata` in Go's runtime.
"""

import struct
from bisect import bisect_right
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tidprof.elf.byte_reader import read_chunks, read_string
from tidprof.elf.cursor import Cursor, DwarfError
from tidprof.elf.file import SHT_RELA, ElfFile, Section
from tidprof.elf.symbol_entries import MAX_NAME_BYTES
from tidprof.elf.symbols import Symbol

GO_SOURCE = "gopclntab"
# A function's flags: it is the root of a stack; it moves the stack pointer by an unknown amount.
TOP_FRAME, WRITES_SP = 1, 2

# The index takes 8 bytes for each function. The largest programs have half a million.
MAX_FUNCTIONS = 1 << 22
# One of a function's tables takes some 2 bytes for each line, or 4 for each place it returns from.
MAX_RUN_BYTES = 1 << 15
# The constants or the relocations of the largest programs take half of this.
MAX_SEARCHED_BYTES = 256 << 20
# Other data could look like a header by chance, but not again and again.
MAX_CANDIDATES = 16

_HEADER = struct.Struct("<I2xBBQ8x8x5Q")
_TEXT_IN_HEADER, _TEXT_IN_MODULE_DATA = 24, 176
# The offsets of a function's start, name and stack heights, and its flags; by the table's magic.
_RECORDS = {0xFFFFFFF0: struct.Struct("<II8xI17xB"), 0xFFFFFFF1: struct.Struct("<II8xI21xB")}
# Where it is depends on the linker, and on whether the program is position-independent.
_SECTIONS = (".gopclntab", ".data.rel.ro.gopclntab", ".data.rel.ro")
# One read of this size holds the heights of nearly any function.
_FIRST_READ_BYTES = 128

Words: TypeAlias = NDArray[np.uint64]


class GoFunction(NamedTuple):
    """One function's entry in Go's table."""

    start: int
    end: int
    flags: int
    name_offset: int
    heights_offset: int
    # The address of the entry itself.
    record: int


class Run(NamedTuple):
    """From `start` up to `end`, one of a function's tables has this value."""

    start: int
    end: int
    value: int


class GoTable:
    """Finds a Go function's name and stack heights by address.

    Only the index is kept in memory. The constructor raises DwarfError.
    """

    def __init__(self, elf: ElfFile, address: int) -> None:
        header = Cursor(elf.read_at(address, _HEADER.size)).take(_HEADER.size)
        magic, self._quantum, word_size, count, *offsets = _HEADER.unpack(header)
        if magic not in _RECORDS or word_size != 8 or not 0 < count <= MAX_FUNCTIONS:
            raise DwarfError("not a function table")
        self.elf = elf
        self.text = _find_text(elf, address)
        self._record = _RECORDS[magic]
        self.has_start_lines = magic == max(_RECORDS)
        self._header = address
        self._names, self._units, self._files, self._runs, self._records = (
            address + offset for offset in offsets
        )
        size = 8 * count + 4  # the last function's end follows
        index = memoryview(Cursor(elf.read_at(self._records, size)).take(size)).cast("I")
        self._edges, self._offsets = index[0::2], index[1::2]
        # As offsets from `text`.
        self.starts = self._edges[:-1]
        self.function(0)

    def function(self, position: int) -> GoFunction | None:
        """None for C code, which Go's own linker lists too. Raises DwarfError."""
        record = self._records + self._offsets[position]
        data = self.elf.read_at(record, self._record.size)
        start, name, heights, flags = self._record.unpack(Cursor(data).take(self._record.size))
        end = self._edges[position + 1]
        if start != self._edges[position] or end < start:
            raise DwarfError("the index and the entry disagree")
        if not heights:
            return None
        return GoFunction(self.text + start, self.text + end, flags, name, heights, record)

    def function_at(self, address: int) -> GoFunction | None:
        """Raises DwarfError."""
        position = bisect_right(self._edges, address - self.text) - 1
        return self.function(position) if 0 <= position < len(self.starts) else None

    def name(self, offset: int) -> bytes:
        """Empty unless a name starts there."""
        address = self._names + offset
        is_start = not offset or self.elf.read_at(address - 1, 1) == b"\0"
        return self._string(address) if is_start and address < self._units else b""

    def file_name(self, index: int) -> bytes:
        offset = self.elf.read_at(self._units + 4 * index, 4)
        address = self._files + int.from_bytes(offset, "little")
        return self._string(address) if offset and address < self._runs else b""

    def heights(self, function: GoFunction) -> list[Run]:
        """How far the stack pointer is below where it was on entry. Raises DwarfError."""
        return self.runs(function, function.heights_offset)

    def runs(self, function: GoFunction, offset: int) -> list[Run]:
        """One of a function's tables. It covers all but the padding. Raises DwarfError."""
        address = self._runs + offset
        try:
            return self._decode_runs(self.elf.read_at(address, _FIRST_READ_BYTES), function)
        except DwarfError:
            return self._decode_runs(self.elf.read_at(address, MAX_RUN_BYTES), function)

    def pointer_in_module(self, offset: int) -> int:
        """A field of `moduledata`, which starts with the address of this table. 0 if not found."""
        for module in islice(_slots_holding(self.elf, self._header), MAX_CANDIDATES):
            if _pointer_at(self.elf, module + _TEXT_IN_MODULE_DATA) == self.text:
                return _pointer_at(self.elf, module + offset)
        return 0

    def symbol_at(self, address: int) -> Symbol | None:
        try:
            function = self.function_at(address)
        except DwarfError:
            return None
        if function is None or not (name := self.name(function.name_offset)):
            return None
        return Symbol(name, function.start, function.end - function.start, GO_SOURCE)

    def _string(self, address: int) -> bytes:
        found = self.elf.file_range(address)
        return read_string(self.elf.source, *found, MAX_NAME_BYTES) if found else b""

    def _decode_runs(self, data: bytes, function: GoFunction) -> list[Run]:
        cursor, start, value = Cursor(data), function.start, -1
        runs: list[Run] = []
        # Only the first change may be 0: after it, that ends the table.
        while (zigzag := cursor.uleb128()) or not runs:
            value += -(zigzag & 1) ^ zigzag >> 1
            end = start + cursor.uleb128() * self._quantum
            if not start < end <= function.end:
                raise DwarfError("a run outside the function")
            runs.append(Run(start, end, value))
            start = end
        return runs


def is_go(elf: ElfFile) -> bool:
    return elf.is_64bit and elf.section(".noptrdata") is not None


def find_go_table(elf: ElfFile) -> GoTable | None:
    section = next(filter(None, map(elf.section, _SECTIONS)), None)
    candidates = _candidates(elf, section) if section else ()
    for _, address in zip(range(MAX_CANDIDATES), candidates, strict=False):
        try:
            return GoTable(elf, address)
        except DwarfError:
            continue
    return None


def _candidates(elf: ElfFile, section: Section) -> Iterator[int]:
    for address, words in _words_of(elf, section):
        # The magic, two zeros, the size of an instruction and that of a pointer.
        is_header = words & np.uint64(0xFF00_FFFF_FFFF_FFFE) == np.uint64(0x0800_0000_FFFF_FFF0)
        yield from (address + 8 * index for index in np.flatnonzero(is_header).tolist())


def _find_text(elf: ElfFile, header: int) -> int:
    """Go 1.26 took this out of the header, and gave the module's data a section of its own."""
    module = elf.section(".go.module")
    if module is None:
        text = _pointer_at(elf, header + _TEXT_IN_HEADER)
    elif _pointer_at(elf, module.address) == header:
        text = _pointer_at(elf, module.address + _TEXT_IN_MODULE_DATA)
    else:
        raise DwarfError("not the module's table")
    if not 0 < text < 1 << 63 or elf.file_range(text) is None:
        raise DwarfError("no such code")
    return text


def _pointer_at(elf: ElfFile, address: int) -> int:
    """lld leaves a pointer that the loader must adjust as 0, with its value in a relocation."""
    if pointer := int.from_bytes(elf.read_at(address, 8), "little"):
        return pointer
    for slots, addends in _relocations(elf) if address < 1 << 64 else ():
        for addend in addends[slots == np.uint64(address)]:
            return int(addend)
    return 0


def _slots_holding(elf: ElfFile, pointer: int) -> Iterator[int]:
    """Among the data where a `moduledata` can be."""
    if section := elf.section(".go.module") or elf.section(".noptrdata"):
        for address, words in _words_of(elf, section):
            found = np.flatnonzero(words == np.uint64(pointer))
            yield from (address + 8 * index for index in found.tolist())
    for slots, addends in _relocations(elf):
        yield from slots[addends == np.uint64(pointer)].tolist()


def _words_of(elf: ElfFile, section: Section) -> Iterator[tuple[int, Words]]:
    """In pieces, each with its address."""
    address = section.address
    for chunk in read_chunks(elf.source, section.offset, min(section.size, MAX_SEARCHED_BYTES), 8):
        yield address, np.frombuffer(chunk, "<u8")
        address += len(chunk)


def _relocations(elf: ElfFile) -> Iterator[tuple[Words, Words]]:
    """In pieces: the slots, and what is to be put in them."""
    section = next((section for section in elf.sections if section.type == SHT_RELA), None)
    if section is not None:
        size = min(section.size, MAX_SEARCHED_BYTES)
        for chunk in read_chunks(elf.source, section.offset, size, 24):
            slots, _, addends = np.frombuffer(chunk, "<u8").reshape(-1, 3).T
            yield slots, addends
