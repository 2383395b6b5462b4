"""Reads strings, arrays and the names of symbols from a running Ruby."""

import struct
from collections.abc import Callable
from weakref import WeakKeyDictionary

from tidprof.elf.file import PT_LOAD
from tidprof.elf.module import ElfModule
from tidprof.runtimes.reader import Host
from tidprof.runtimes.ruby.releases import Release

# An object's flags, class and next three words; include/ruby/internal/core/rstring.h and rarray.h.
_OBJECT = struct.Struct("<5Q")
_TYPE_MASK, _STRING, _ARRAY = 0x1F, 5, 7
_STRING_NOT_EMBEDDED = _ARRAY_EMBEDDED = 1 << 13
_MAX_STRING_BYTES = 2048
# symbol.h and symbol.c. Each piece of the table has a name and a symbol for each of its ids.
_SYMBOLS_IDS, _IDS_PER_PIECE, _ID_SCOPE_BITS = 16, 512, 4
# No id but an operator's is lower, in any release; defs/id.def.
_FIRST_WITH_SCOPE = 256
_PF_W = 2
_MAX_DATA_BYTES = 4 << 20

# Where in their file the variables were found that it does not export.
_found: WeakKeyDictionary[ElfModule, dict[bytes, int]] = WeakKeyDictionary()


class Objects:
    """Reads one process's Ruby objects by their addresses. What is not one reads as nothing."""

    def __init__(self, host: Host, release: Release) -> None:
        self._host, self._memory, self._release = host, host.memory, release
        self._symbols = 0

    def string(self, address: int) -> bytes | None:
        flags, _, size, characters, _ = self._object(address)
        if flags & _TYPE_MASK != _STRING:
            return None
        if not flags & _STRING_NOT_EMBEDDED:
            characters = address + self._release.string_embedded
            size = flags >> 14 & 31 if self._release.string_embedded == 16 else size
        return self._memory.read(characters, min(size, _MAX_STRING_BYTES))

    def name_of_id(self, number: int) -> bytes | None:
        """A method's id keeps its name for as long as the process lives."""
        self._symbols = self._symbols or self.variable(
            b"ruby_global_symbols", self._is_symbol_table
        )
        serial = number >> _ID_SCOPE_BITS if number >= _FIRST_WITH_SCOPE else number
        return self._name_in(self._symbols, serial) if self._symbols else None

    def variable(self, name: bytes, fits: Callable[[int, "memoryview[int]"], bool]) -> int:
        """The address of a global, or 0. In a stripped file, that of the first which fits.

        `fits` is given an address and the words from there on. It holds once Ruby has started.
        """
        module, bias = self._host.module, self._host.bias
        known = _found.setdefault(module, {})
        if address := known.get(name) or module.address_of(name):
            return bias + address
        for segment in module.elf.segments:
            if segment.type != PT_LOAD or not segment.flags & _PF_W:
                continue
            start = segment.address + 7 & -8
            data = self._memory.read(bias + start, min(segment.memory_size, _MAX_DATA_BYTES) & -8)
            words = memoryview(data)[: len(data) & -8].cast("Q")
            for index in (index for index, word in enumerate(words) if word):
                if fits(bias + start + 8 * index, words[index:]):
                    known[name] = start + 8 * index
                    return bias + known[name]
        return 0

    def _is_symbol_table(self, address: int, words: "memoryview[int]") -> bool:
        """It starts with a count and two pointers."""
        has_shape = len(words) > 2 and words[0] < 1 << 32 and min(words[1:3]) > 1 << 22
        return has_shape and self._name_in(address, ord("+")) == b"+"

    def _name_in(self, symbols: int, serial: int) -> bytes | None:
        piece, index = divmod(serial, _IDS_PER_PIECE)
        pieces = self._memory.word(symbols + _SYMBOLS_IDS)
        return self.string(self._item(self._item(pieces, piece), 2 * index))

    def _item(self, array: int, index: int) -> int:
        flags, _, size, _, items = self._object(array)
        if flags & _ARRAY_EMBEDDED:
            size, items = (
                flags >> 15 & (3 if self._release.string_embedded == 16 else 127),
                array + 16,
            )
        is_there = flags & _TYPE_MASK == _ARRAY and index < size
        return self._memory.word(items + 8 * index) if is_there else 0

    def _object(self, address: int) -> tuple[int, ...]:
        data = b"" if address & 7 else self._memory.read(address, _OBJECT.size)
        return _OBJECT.unpack(data.ljust(_OBJECT.size, b"\0"))
