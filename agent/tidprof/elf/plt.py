"""Names PLT stubs, which have no symbols, after the function whose GOT slot they jump through."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tidprof.elf.byte_reader import read_chunks
from tidprof.elf.file import EM_AARCH64, EM_X86_64, SHF_ALLOC, SHT_DYNSYM, SHT_RELA, ElfFile
from tidprof.elf.symbol_entries import find_entries
from tidprof.elf.symbols import Symbol

# A browser has about a million relocations, in two sections.
MAX_RELOCATION_BYTES = 64 << 20
MAX_RELOCATION_SECTIONS = 4

_STUB_SECTIONS = (".plt", ".plt.sec", ".plt.got", ".iplt")
_RELOCATION = np.dtype([("slot", "<u8"), ("type", "<u4"), ("symbol", "<u4"), ("addend", "<u8")])


class _Stub(NamedTuple):
    start: int
    size: int
    slot: int


class _Convention(NamedTuple):
    stub_at: Callable[[ElfFile, int], _Stub | None]
    # The relocations that fill a slot: with a symbol, or with what an ifunc resolver returns.
    symbol_relocations: tuple[int, ...]
    ifunc_relocation: int


# [endbr64] [mov $index, %r11d] [bnd] jmp *slot(%rip) [the nop that ends an 8-byte stub]
_X86_64_STUB = re.compile(
    rb"(?:\xf3\x0f\x1e\xfa)?(?:\x41\xbb....)?\xf2?\xff\x25(....)(\x66?\x90)?", re.DOTALL
)


def _x86_64_stub_at(elf: ElfFile, address: int) -> _Stub | None:
    for start in (address & -8, (address & -8) - 8):
        if match := _X86_64_STUB.match(elf.read_at(start, 16)):
            size = 8 if match[2] and match.end() == 8 else 16
            slot = start + match.end(1) + int.from_bytes(match[1], "little", signed=True)
            return _Stub(start, size, slot) if address < start + size else None
    return None


# [bti c] adrp x16, page; ldr x17, [x16, #offset]; add x16, x16, #offset; [autia1716] br x17
_ARM64_STUB = re.compile(
    rb"(?:\x5f\x24\x03\xd5)?(....)(....)....(?:\x9f\x21\x03\xd5)?\x20\x02\x1f\xd6", re.DOTALL
)
_ARM64_LONGEST_STUB = 24


def _arm64_stub_at(elf: ElfFile, address: int) -> _Stub | None:
    for start in range((address & -8) - 16, address + 1, 8):
        match = _ARM64_STUB.match(elf.read_at(start, _ARM64_LONGEST_STUB))
        if match is None or address >= start + match.end():
            continue
        adrp, load = (int.from_bytes(word, "little") for word in match.groups())
        if adrp & 0x9F00_001F == 0x9000_0010 and load & 0xFFC0_03FF == 0xF940_0211:
            pages = (adrp >> 5 & 0x7FFFF) << 2 | adrp >> 29 & 3
            page = ((start + match.start(1) >> 12) + pages - (pages >> 20 << 21)) << 12
            return _Stub(start, match.end(), page + 8 * (load >> 10 & 0xFFF))
    return None


_CONVENTIONS = {
    EM_X86_64: _Convention(_x86_64_stub_at, (6, 7), 37),
    EM_AARCH64: _Convention(_arm64_stub_at, (1025, 1026), 1032),
}


class PltStubs:
    """Names the stubs in one file's PLT sections."""

    def __init__(self, elf: ElfFile) -> None:
        self._elf = elf
        self._sections = [section for name in _STUB_SECTIONS if (section := elf.section(name))]
        if not elf.is_64bit or elf.machine not in _CONVENTIONS:
            self._sections = []

    def symbol_at(self, address: int, function_at: Callable[[int], Symbol | None]) -> Symbol | None:
        """`function_at` names the resolver of an ifunc, which bears the function's own name."""
        for section in self._sections:
            if 0 <= address - section.address < section.size:
                break
        else:
            return None
        stub = _CONVENTIONS[self._elf.machine].stub_at(self._elf, address)
        if stub is None or not 0 <= stub.slot < 1 << 64:
            return None
        name = self._name_in_slot(stub.slot, function_at)
        return Symbol(name + b"@plt", stub.start, stub.size, "plt") if name else None

    def _name_in_slot(self, slot: int, function_at: Callable[[int], Symbol | None]) -> bytes:
        matches = self._relocations[self._relocations["slot"] == np.uint64(slot)]
        if len(matches) == 0:
            return b""
        _, kind, index, addend = matches[0].item()
        if kind == _CONVENTIONS[self._elf.machine].ifunc_relocation:
            resolver = function_at(addend)
            return resolver.name if resolver and resolver.start == addend else b""
        entries = find_entries(self._elf, SHT_DYNSYM)
        return entries.name_of(index) if entries else b""

    @cached_property
    def _relocations(self) -> NDArray[np.void]:
        convention = _CONVENTIONS[self._elf.machine]
        kinds = [*convention.symbol_relocations, convention.ifunc_relocation]
        sections = [s for s in self._elf.sections if s.type == SHT_RELA and s.flags & SHF_ALLOC]
        parts = [np.empty(0, _RELOCATION)]
        for section in sections[:MAX_RELOCATION_SECTIONS]:
            size = min(section.size, MAX_RELOCATION_BYTES)
            for chunk in read_chunks(self._elf.source, section.offset, size, _RELOCATION.itemsize):
                relocations = np.frombuffer(chunk, _RELOCATION)
                parts.append(relocations[np.isin(relocations["type"], kinds)])
        return np.concatenate(parts)
