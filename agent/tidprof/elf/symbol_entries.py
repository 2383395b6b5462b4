"""Locates a file's symbol tables, and reads their entries and names as they lie in the file."""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidprof.elf.byte_reader import CHUNK_BYTES, read_chunks, read_string
from tidprof.elf.file import PT_DYNAMIC, SHN_LORESERVE, SHT_DYNSYM, ElfFile

# The largest programs have about two million symbols, with 300 MB of names.
MAX_SYMBOLS = 1 << 23
MAX_STRING_TABLE_BYTES = 1 << 30
# Names are cut here. Template-heavy C++ reaches a few thousand bytes.
MAX_NAME_BYTES = 1 << 15
# Other names can end in the one that is sought, but not this many.
MAX_NAME_MATCHES = 1 << 14
# The dynamic segment holds some 30 tags, and one for each library needed.
MAX_DYNAMIC_BYTES = 1 << 16

STB_LOCAL = 0
STT_NOTYPE, STT_FUNC, STT_FILE, STT_GNU_IFUNC = 0, 2, 4, 10
_DT_HASH, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ, _DT_GNU_HASH = 4, 5, 6, 10, 0x6FFFFEF5

_ATTRIBUTES = [("info", "u1"), ("other", "u1"), ("section", "<u2")]
_ENTRY_32 = np.dtype([("name", "<u4"), ("value", "<u4"), ("size", "<u4"), *_ATTRIBUTES])
_ENTRY_64 = np.dtype([("name", "<u4"), *_ATTRIBUTES, ("value", "<u8"), ("size", "<u8")])


class SymbolEntries(NamedTuple):
    """Where a symbol table and its strings are. It holds none of them in memory."""

    elf: ElfFile
    offset: int
    size: int
    strings_offset: int
    strings_size: int

    def is_within_file(self) -> bool:
        end = max(self.offset + self.size, self.strings_offset + self.strings_size)
        return end <= self.elf.source.size

    def chunks(self) -> Iterator[NDArray[np.void]]:
        entry = _entry_type(self.elf)
        size = min(self.size, MAX_SYMBOLS * entry.itemsize)
        for chunk in read_chunks(self.elf.source, self.offset, size, entry.itemsize):
            yield np.frombuffer(chunk, entry)

    def addresses(self, entries: NDArray[np.void]) -> NDArray[np.uint64]:
        values = entries["value"].astype(np.uint64)
        if self.elf.is_relocatable:  # values count from the start of their section
            bases = np.array([*(section.address for section in self.elf.sections), 0], np.uint64)
            values += bases.take(entries["section"], mode="clip")
        return values

    def name_at(self, offset: int) -> bytes:
        """Return the string at `offset`, or none if it runs out of the table."""
        room = self.strings_size - offset
        return read_string(self.elf.source, self.strings_offset + offset, room, MAX_NAME_BYTES)

    def name_of(self, index: int) -> bytes:
        at = index * _entry_type(self.elf).itemsize
        field = self.elf.source.read(self.offset + at, 4) if at < self.size else b""
        return self.name_at(int.from_bytes(field, "little")) if len(field) == 4 else b""

    def address_of(self, name: bytes) -> int | None:
        """Return the value of a defined symbol, a global one rather than a local one."""
        offsets = self._find_string(name + b"\0")
        if not offsets:
            return None
        local = None
        for chunk in self.chunks():
            named = chunk[np.isin(chunk["name"], offsets)]
            named = named[(named["section"] != 0) & (named["info"] & 15 != STT_FILE)]
            for address, info in zip(self.addresses(named), named["info"], strict=True):
                if info >> 4 != STB_LOCAL:
                    return int(address)
                local = int(address) if local is None else local
        return local

    def _find_string(self, string: bytes) -> list[int]:
        # Linkers store a name as the tail of a longer one, so a match may start anywhere.
        offsets: list[int] = []
        size = min(self.strings_size, MAX_STRING_TABLE_BYTES)
        for start in range(0, size, CHUNK_BYTES):
            wanted = min(CHUNK_BYTES + len(string) - 1, size - start)
            chunk = self.elf.source.read(self.strings_offset + start, wanted)
            at = -1
            while len(offsets) < MAX_NAME_MATCHES and (at := chunk.find(string, at + 1)) >= 0:
                offsets.append(start + at)
            if len(chunk) < wanted:
                break
        return offsets


def find_entries(elf: ElfFile, section_type: int) -> SymbolEntries | None:
    """Locate the SHT_SYMTAB or SHT_DYNSYM table."""
    for section in elf.sections:
        if section.type == section_type and 0 < section.link < len(elf.sections):
            strings = elf.sections[section.link]
            return SymbolEntries(elf, section.offset, section.size, strings.offset, strings.size)
    return _find_through_dynamic_segment(elf) if section_type == SHT_DYNSYM else None


def in_real_section(entries: NDArray[np.void]) -> NDArray[np.bool_]:
    """Tell which entries are neither undefined, absolute nor common."""
    is_real: NDArray[np.bool_] = (entries["section"] != 0) & (entries["section"] < SHN_LORESERVE)
    return is_real


def _entry_type(elf: ElfFile) -> np.dtype[np.void]:
    return _ENTRY_64 if elf.is_64bit else _ENTRY_32


def _find_through_dynamic_segment(elf: ElfFile) -> SymbolEntries | None:
    segment = elf.segment(PT_DYNAMIC)
    if segment is None:
        return None
    pair = struct.Struct("<QQ" if elf.is_64bit else "<II")
    data = elf.source.read(segment.offset, min(segment.file_size, MAX_DYNAMIC_BYTES))
    tags: dict[int, int] = {}
    for tag, value in pair.iter_unpack(data[: len(data) - len(data) % pair.size]):
        if tag == 0:
            break
        tags[tag] = value
    symbols = elf.file_range(tags.get(_DT_SYMTAB, -1))
    strings = elf.file_range(tags.get(_DT_STRTAB, -1))
    if symbols is None or strings is None:
        return None
    # Only the hash tables tell how many symbols there are.
    if _DT_HASH in tags:
        count = int.from_bytes(elf.read_at(tags[_DT_HASH] + 4, 4), "little")
    else:
        count = _count_gnu_hashed(elf, tags.get(_DT_GNU_HASH, -1))
    size = min(count * _entry_type(elf).itemsize, symbols[1])
    return SymbolEntries(elf, symbols[0], size, strings[0], min(tags.get(_DT_STRSZ, 0), strings[1]))


def _count_gnu_hashed(elf: ElfFile, address: int) -> int:
    def words(at: int, count: int) -> NDArray[np.uint32]:
        data = elf.read_at(at, 4 * min(count, MAX_SYMBOLS))
        return np.frombuffer(data, "<u4", len(data) // 4)

    header = words(address, 4)
    if len(header) < 4:
        return 0
    bucket_count, first_hashed, filter_words, _ = map(int, header)
    buckets = address + 16 + filter_words * (8 if elf.is_64bit else 4)
    last_chain = int(words(buckets, bucket_count).max(initial=0))
    if last_chain < first_hashed:
        return first_hashed
    chain = words(buckets + 4 * (bucket_count + last_chain - first_hashed), CHUNK_BYTES // 4)
    ends = np.flatnonzero(chain & 1)
    return last_chain + 1 + int(ends[0]) if len(ends) else 0
