"""Finds the line of an instruction, in the tables of iseq.c."""

import struct
from typing import NamedTuple

from tidprof.process.memory import Memory

# insns_info, in vm_core.h: its entries, their number, and the index that leads to them.
_TABLES = struct.Struct("<Q8xI4xQ")
_ENTRY_SIZE = 12
# The index has a count of 7 bits for each of the first instructions, nine to a word. Each further
# block has the count before it, and a bit for each of its instructions that starts an entry.
_FIRST_INSTRUCTIONS, _FIRST_BYTES = 54, 48
_BLOCK_INSTRUCTIONS, _BLOCK_BYTES, _BLOCK_BITS = 512, 80, 16
# That of a file of some 10,000 lines, with no methods.
_MAX_ENTRIES = 1 << 16


class Lines(NamedTuple):
    """A copy of one instruction sequence's tables."""

    entries: bytes = b""
    ranks: bytes = b""

    def at(self, instruction: int) -> int:
        """0 if it is not known."""
        count = 1 if len(self.entries) == _ENTRY_SIZE else self._entries_up_to(instruction)
        entry = self.entries[_ENTRY_SIZE * (count - 1) :][:4] if count else b""
        return max(int.from_bytes(entry, "little", signed=True), 0)

    def _entries_up_to(self, instruction: int) -> int:
        if instruction < _FIRST_INSTRUCTIONS:
            word, place = divmod(instruction, 9)
            return int.from_bytes(self.ranks[8 * word :][:8], "little") >> 7 * place & 127
        number, place = divmod(instruction - _FIRST_INSTRUCTIONS, _BLOCK_INSTRUCTIONS)
        block = self.ranks[_FIRST_BYTES + _BLOCK_BYTES * number :][:_BLOCK_BYTES]
        starts = int.from_bytes(block[_BLOCK_BITS:], "little") & (2 << place) - 1
        return int.from_bytes(block[:4], "little") + starts.bit_count()


def read_lines(memory: Memory, tables: int, instructions: int) -> Lines:
    """`tables` is the address of the insns_info of a sequence of so many words."""
    header = memory.read(tables, _TABLES.size)
    entries, count, index = _TABLES.unpack(header.ljust(_TABLES.size, b"\0"))
    if max(count, instructions // 8) > _MAX_ENTRIES:
        return Lines()
    blocks = -(-max(instructions - _FIRST_INSTRUCTIONS, 0) // _BLOCK_INSTRUCTIONS)
    index_size = _FIRST_BYTES + _BLOCK_BYTES * blocks
    return Lines(memory.read(entries, _ENTRY_SIZE * count), memory.read(index, index_size))
