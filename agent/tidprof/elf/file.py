"""The headers, segments and sections of a little-endian ELF file.

pyelftools takes about 1 ms for each small file, too slow for thousands of JIT images.
"""

import os
import struct
from functools import cached_property
from typing import NamedTuple

from tidprof.elf.byte_reader import ByteReader
from tidprof.elf.compression import unpack_zlib, unpack_zstd

ET_REL = 1
EM_X86_64, EM_AARCH64 = 62, 183
PT_LOAD, PT_DYNAMIC, PT_NOTE, PT_GNU_EH_FRAME = 1, 2, 4, 0x6474E550
PF_X = 1
SHT_SYMTAB, SHT_RELA, SHT_NOTE, SHT_NOBITS, SHT_DYNSYM = 2, 4, 7, 8, 11
SHF_ALLOC, SHF_EXECINSTR, SHF_COMPRESSED = 0x2, 0x4, 0x800
SHN_LORESERVE, SHN_XINDEX = 0xFF00, 0xFFFF
NT_GNU_BUILD_ID = 3

# A section is read whole only for unwinding or MiniDebugInfo; a browser's need half of this.
MAX_SECTION_BYTES = 128 << 20
# Linked files have about 15 segments.
MAX_SEGMENTS = 256
# A JIT's object file may have a section for each function; symbols cannot number more than this.
MAX_SECTIONS = SHN_LORESERVE
# Only the short standard names are ever looked for.
MAX_SECTION_NAME_BYTES = 256
# The build id is among the first few notes, and is a hash of at most 512 bits.
MAX_NOTE_AREAS = 16
MAX_NOTE_BYTES = 1 << 14
MAX_BUILD_ID_BYTES = 64

_PAGE_SIZE = os.sysconf("SC_PAGE_SIZE")
_UNPACKERS = {1: unpack_zlib, 2: unpack_zstd}


class ElfError(Exception):
    """The bytes are not an ELF file that can be read."""


class Segment(NamedTuple):
    """An entry of the program header table."""

    type: int
    flags: int
    offset: int
    address: int
    file_size: int
    memory_size: int


class Section(NamedTuple):
    """An entry of the section header table."""

    name: str
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    entry_size: int


class _Layout(NamedTuple):
    header: struct.Struct
    segment: struct.Struct
    section: struct.Struct
    compression: struct.Struct


_LAYOUTS = {
    b"\x7fELF\x01\x01": _Layout(
        *map(struct.Struct, ("<16xHH4xIII8xH2xHH", "<III4xIII4x", "<7I8xI", "<II4x"))
    ),
    b"\x7fELF\x02\x01": _Layout(
        *map(struct.Struct, ("<16xHH4xQQQ8xH2xHH", "<IIQQ8xQQ8x", "<II4QI12xQ", "<I4xQ8x"))
    ),
}


class ElfFile:
    """Reads an ELF file's headers, and its bytes by address.

    Only the constructor raises. A part that cannot be read is empty.
    """

    def __init__(self, source: ByteReader) -> None:
        header = source.read(0, 64)
        layout = _LAYOUTS.get(header[:6])
        if layout is None:
            raise ElfError("not a little-endian ELF file")
        if len(header) < layout.header.size:
            raise ElfError("the ELF header is cut short")
        self.source = source
        self._layout = layout
        self.is_64bit = header[4] == 2
        fields: tuple[int, ...] = layout.header.unpack_from(header)
        kind, self.machine, self.entry, self._segments_offset, self._sections_offset = fields[:5]
        self._segment_count, self._section_count, self._names_index = fields[5:]
        self.is_relocatable = kind == ET_REL

    @cached_property
    def segments(self) -> list[Segment]:
        count = min(self._segment_count, MAX_SEGMENTS)
        rows = self._read_table(self._layout.segment, self._segments_offset, count)
        if self.is_64bit:
            return [Segment(*row) for row in rows]
        return [Segment(row[0], row[5], *row[1:5]) for row in rows]

    @cached_property
    def sections(self) -> list[Section]:
        first = self._read_table(self._layout.section, self._sections_offset, 1)
        if not first:
            return []
        # Numbers too large for the file header are kept in section 0.
        count = min(self._section_count or first[0][5], MAX_SECTIONS)
        names_index = first[0][6] if self._names_index == SHN_XINDEX else self._names_index
        rows = self._read_table(self._layout.section, self._sections_offset, count)
        names = b""
        if names_index < len(rows):
            offset, size = rows[names_index][4:6]
            names = self.source.read(offset, min(size, len(rows) * MAX_SECTION_NAME_BYTES))
        return [Section(_section_name(names, row[0]), *row[1:]) for row in rows]

    @cached_property
    def build_id(self) -> str:
        # Sections come first: in a separate debug file the segments' offsets may be stale.
        areas = [(s.offset, s.size) for s in self.sections if s.type == SHT_NOTE]
        areas = areas or [(s.offset, s.file_size) for s in self.segments if s.type == PT_NOTE]
        for offset, size in areas[:MAX_NOTE_AREAS]:
            if found := _find_build_id(self.source.read(offset, min(size, MAX_NOTE_BYTES))):
                return found.hex()
        return ""

    def segment(self, kind: int) -> Segment | None:
        return next((segment for segment in self.segments if segment.type == kind), None)

    def section(self, name: str) -> Section | None:
        return next((section for section in self.sections if section.name == name), None)

    def section_data(self, section: Section) -> bytes:
        """Return the contents, decompressed; none if they are absent, corrupt or too large."""
        if section.type == SHT_NOBITS or section.size > MAX_SECTION_BYTES:
            return b""
        data = self.source.read(section.offset, section.size)
        if section.flags & SHF_COMPRESSED:
            header = self._layout.compression
            if len(data) < header.size:
                return b""
            method, size = header.unpack_from(data)
            unpack, packed = _UNPACKERS.get(method), data[header.size :]
        elif section.name.startswith(".zdebug") and data.startswith(b"ZLIB"):
            unpack, size, packed = unpack_zlib, int.from_bytes(data[4:12], "big"), data[12:]
        else:
            return data
        return unpack(packed, size) if unpack and size <= MAX_SECTION_BYTES else b""

    def placements(self, offset: int, size: int) -> list[int]:
        """The virtual addresses at which a mapping of this part of the file may start, best first.

        A page that two segments share is mapped once for each, so an offset alone does not tell.
        """

        def rank(load: Segment) -> tuple[bool, bool, int]:
            start, end = load.offset & -_PAGE_SIZE, -(-(load.offset + load.file_size) & -_PAGE_SIZE)
            fits = offset + size <= end
            return not load.flags & PF_X, not fits, abs(start - offset) + abs(end - offset - size)

        holding = (
            load
            for load in self._loads
            if load.offset & -_PAGE_SIZE <= offset < load.offset + load.file_size
            or (load.flags & PF_X and offset < load.offset < offset + size)
        )
        return [offset + load.address - load.offset for load in sorted(holding, key=rank)]

    def holds_code(self, start: int, end: int) -> bool:
        """Whether these addresses overlap an executable segment."""
        return any(
            load.flags & PF_X and start < load.address + load.file_size and load.address < end
            for load in self._loads
        )

    @property
    def code_extent(self) -> range:
        """From the start of the first executable segment to the end of the last."""
        code = [load for load in self._loads if load.flags & PF_X]
        end = max((load.address + load.file_size for load in code), default=0)
        return range(min((load.address for load in code), default=0), end)

    def file_range(self, address: int) -> tuple[int, int] | None:
        """Return the file offset of `address`, and how many bytes its segment has from there."""
        for load in self._loads:
            if 0 <= (within := address - load.address) < load.file_size:
                return load.offset + within, load.file_size - within
        return None

    def read_at(self, address: int, size: int) -> bytes:
        """Return the file's bytes at a virtual address, up to the end of their segment."""
        found = self.file_range(address)
        if found is None or size <= 0:
            return b""
        return self.source.read(found[0], min(size, found[1], MAX_SECTION_BYTES))

    @cached_property
    def _loads(self) -> list[Segment]:
        loads = [segment for segment in self.segments if segment.type == PT_LOAD]
        # An object file has no segments. A JIT writes load addresses into its sections.
        return loads or [
            Segment(PT_LOAD, bool(s.flags & SHF_EXECINSTR), s.offset, s.address, s.size, s.size)
            for s in self.sections
            if s.flags & SHF_ALLOC and s.type != SHT_NOBITS
        ]

    def _read_table(self, entry: struct.Struct, offset: int, count: int) -> list[tuple[int, ...]]:
        data = self.source.read(offset, count * entry.size) if offset else b""
        return list(entry.iter_unpack(data[: len(data) - len(data) % entry.size]))


def _section_name(names: bytes, offset: int) -> str:
    return names[offset : offset + MAX_SECTION_NAME_BYTES].partition(b"\0")[0].decode("latin-1")


def _find_build_id(notes: bytes) -> bytes:
    at = 0
    while at + 12 <= len(notes):
        name_size, size, kind = struct.unpack_from("<III", notes, at)
        name = notes[at + 12 : at + 12 + name_size]
        at += 12 + (name_size + 3 & -4)
        if kind == NT_GNU_BUILD_ID and name == b"GNU\0":
            is_whole = size <= min(MAX_BUILD_ID_BYTES, len(notes) - at)
            return notes[at : at + size] if is_whole else b""
        at += size + 3 & -4
    return b""
