"""An ELF image registered through the GDB JIT interface, copied before its owner frees it."""

from typing import NamedTuple

import numpy as np

from tidprof.elf.byte_reader import ByteReader
from tidprof.elf.cfi import JitFrameIndex
from tidprof.elf.file import (
    SHF_EXECINSTR,
    SHN_LORESERVE,
    SHT_NOBITS,
    SHT_SYMTAB,
    ElfError,
    ElfFile,
    Section,
)
from tidprof.elf.rules import Row
from tidprof.jit.code import MAX_NAME_BYTES, Code, clipped_row
from tidprof.jit.ranges import ADDRESS_LIMIT, END, START, Entries, Entry, is_code_range
from tidprof.process.memory import Memory

SOURCE = "gdb_jit"
# A large WebAssembly module has 100,000 functions, whose tables take a few megabytes each.
MAX_TABLE_BYTES = 8 << 20
# The code's bytes only tell similar images apart. Those of a larger one are not copied.
MAX_COPIED_CODE_BYTES = 1 << 20
# One for each function at worst, and an image with thousands of those is no JIT's.
MAX_CODE_SECTIONS = 4096

_STT_FUNC = 2
_SYMBOL = np.dtype(
    {
        "names": ["name", "info", "section", "value", "size"],
        "formats": ["<u4", "u1", "<u2", "<i8", "<i8"],
        "offsets": [0, 4, 6, 8, 16],
    }
)


class Block(NamedTuple):
    """A copy of some of the process's memory."""

    address: int
    data: bytes


class Image(NamedTuple):
    """What is kept of a registered image: its functions, code and unwind rules."""

    # START, END, and the offset of each function's name in `names`.
    packed_functions: bytes
    names: bytes
    code: tuple[Block, ...]
    # Copies of .eh_frame, the most likely first. Which is right shows only on decoding.
    frames: tuple[Block, ...]
    # LLVM registers an image before it relocates it, so it has to be copied again.
    is_unrelocated: bool

    @property
    def functions(self) -> Entries:
        # An array for each of 50,000 images would take more room than their contents.
        return np.frombuffer(self.packed_functions, np.int64).reshape(3, -1)

    @property
    def byte_count(self) -> int:
        blocks = sum(len(block.data) for block in (*self.code, *self.frames))
        return len(self.packed_functions) + len(self.names) + blocks


def copy_image(source: ByteReader, memory: Memory, with_code: bool) -> Image | None:
    try:
        elf = ElfFile(source)
    except ElfError:
        return None
    sections = elf.sections
    table = next((section for section in sections if section.type == SHT_SYMTAB), None)
    if not elf.is_64bit or table is None or table.link >= len(sections):
        return None
    if max(table.size, sections[table.link].size) > MAX_TABLE_BYTES:
        return None
    code = {
        index: section
        for index, section in enumerate(sections[:SHN_LORESERVE])
        if section.flags & SHF_EXECINSTR and is_code_range(section.address, section.size)
    }
    if len(code) > MAX_CODE_SECTIONS:
        return None
    names = source.read(sections[table.link].offset, sections[table.link].size)
    functions = _functions(source.read(table.offset, table.size), code, len(sections), len(names))
    blocks: tuple[Block, ...] = ()
    if with_code and sum(section.size for section in code.values()) <= MAX_COPIED_CODE_BYTES:
        copies = (Block(s.address, memory.read(s.address, s.size)) for s in code.values())
        blocks = tuple(block for block in copies if block.data)
    frames, is_unrelocated = _frames(elf, next(iter(code.values()), None), memory)
    return Image(functions.tobytes(), names, blocks, frames, is_unrelocated)


def _functions(data: bytes, code: dict[int, Section], sections: int, names: int) -> Entries:
    symbols = np.frombuffer(data, _SYMBOL, len(data) // _SYMBOL.itemsize)
    bounds = np.zeros((2, sections + 1), np.int64)
    for index, section in code.items():
        bounds[:, index] = section.address, section.address + section.size
    low, high = bounds.take(symbols["section"], axis=1, mode="clip")
    values, sizes = symbols["value"].clip(-1, ADDRESS_LIMIT), symbols["size"].clip(0, ADDRESS_LIMIT)
    # Whatever the file's type says, LLVM and wasmtime count from the start of the section.
    starts = np.where(values < low, values + low, values)
    is_function = (symbols["info"] & 15 == _STT_FUNC) & (symbols["name"] < names)
    is_function &= (sizes > 0) & (starts >= low) & (starts + sizes <= high)
    return np.array((starts, starts + sizes, symbols["name"])).compress(is_function, axis=1)


def _frames(elf: ElfFile, text: Section | None, memory: Memory) -> tuple[tuple[Block, ...], bool]:
    section = elf.section(".eh_frame")
    if section is None or text is None or section.size > MAX_TABLE_BYTES:
        return (), False
    stored = b"" if section.type == SHT_NOBITS else elf.source.read(section.offset, section.size)
    if not section.address:
        # wasmtime loads the whole image, so sections lie as they do in the file.
        return (Block(text.address + section.offset - text.offset, stored),), False
    live = Block(section.address, memory.read(section.address, section.size))
    if elf.section(".rela.eh_frame") is not None:
        return (live,), live.data == stored
    return tuple(dict.fromkeys((Block(section.address, stored), live))), False


class ImageInUse:
    """An image, the time of its registration, and its unwind tables once they are needed."""

    __slots__ = ("_tables", "earliest_ns", "image", "latest_ns")

    def __init__(self, image: Image, earliest_ns: int, latest_ns: int) -> None:
        self.image = image
        self.earliest_ns = earliest_ns
        self.latest_ns = latest_ns
        self._tables: list[JitFrameIndex] | None = None

    @property
    def span(self) -> tuple[int, int]:
        starts, ends, _ = self.image.functions.tolist()
        return min(starts), max(ends)

    def replace(self, image: Image) -> None:
        self.image, self._tables = image, None

    def tables(self) -> list[JitFrameIndex]:
        if self._tables is None:
            frames = () if self.image.is_unrelocated else self.image.frames
            self._tables = [JitFrameIndex(block.data, block.address) for block in frames]
        return self._tables


class RegisteredCode(Code):
    """One function of a registered image."""

    __slots__ = ("_owner",)

    def __init__(self, entry: Entry, name_offset: int, owner: ImageInUse) -> None:
        name = owner.image.names[name_offset : name_offset + MAX_NAME_BYTES].partition(b"\0")[0]
        super().__init__(entry[START], entry[END], name, SOURCE, owner.earliest_ns, owner.latest_ns)
        self._owner = owner

    @property
    def has_rules(self) -> bool:
        return bool(self._owner.image.frames)

    def row_at(self, address: int) -> Row | None:
        if not self.start <= address < self.end:
            return None
        for table in self._owner.tables():
            function = table.function_at(address)
            # A table that was put at the wrong address does not line up with the symbols.
            if function and (function.start == self.start or function.end == self.end):
                return clipped_row(table.row_at(address), 0, self)
        return None

    def read(self, address: int, size: int) -> bytes:
        if self.start <= address < self.end and size > 0:
            for block in self._owner.image.code:
                if 0 <= (offset := address - block.address) < len(block.data):
                    return block.data[offset : offset + min(size, self.end - address)]
        return b""
