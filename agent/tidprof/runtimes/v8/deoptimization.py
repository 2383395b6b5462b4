"""Which functions a call in node 24's Maglev code is made from.

That code has no source positions. But it may be thrown away during any call that can run
JavaScript, so for each of those V8 records the interpreter's frames that would replace it.
"""

import struct
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

# The elements of a code's deoptimization data: the translations, and then from here on a
# bytecode offset, a translation and an address for each exit.
# See src/objects/deoptimization-data.h.
TRANSLATIONS_INDEX, FIRST_EXIT_INDEX, EXIT_LENGTH = 0, 12, 3

# By opcode. Any higher opcode is a short way to write _MATCH.
# See src/deoptimizer/translation-opcode.h.
_OPERAND_COUNTS = tuple(map(int, "643321343331003311101111111111111111101111121"))
_INTERPRETED_FRAMES, _BEGINS, _MATCH = (0, 1), (14, 15), 44
# There is one for each register of each inlined frame, so this allows dozens of large frames.
_MAX_INSTRUCTIONS = 4096
_MAX_OPERAND_BYTES = 5
# src/codegen/maglev-safepoint-table.h
_SAFEPOINTS_HEADER = struct.Struct("<4xII4x")

_Instruction = tuple[int, list[int]]


class Resumption(NamedTuple):
    """One of the interpreter's frames that would take the place of optimised code."""

    # The function's place among the code's literals.
    literal: int
    bytecode_offset: int


def parse_safepoints(table: bytes) -> dict[int, int]:
    """From the offset of a return address to the number of its exit."""
    if len(table) < _SAFEPOINTS_HEADER.size:
        return {}
    count, sizes = _SAFEPOINTS_HEADER.unpack_from(table)
    has_exits, registers, address, number = (
        sizes & 1,
        sizes >> 1 & 7,
        sizes >> 4 & 7,
        sizes >> 7 & 7,
    )
    stride = 2 * address + number + 1 + registers
    end = _SAFEPOINTS_HEADER.size + count * stride
    if not has_exits or end > len(table):
        return {}
    exits = {}
    for at in range(_SAFEPOINTS_HEADER.size, end, stride):
        if plus_one := int.from_bytes(table[at + address : at + address + number], "little"):
            exits[int.from_bytes(table[at : at + address], "little")] = plus_one - 1
    return exits


def parse_translation(data: bytes, start: int) -> list[Resumption]:
    """The interpreter's frames, from the outermost. Empty if the translation makes no sense."""
    distance, own = _translation(data, start)
    # It may repeat runs of an earlier translation, which is then written out in full.
    basis = _translation(data, start - distance)[1] if distance else []
    whole: list[_Instruction] = []
    for opcode, operands in own:
        if opcode != _MATCH:
            whole.append((opcode, operands))
        elif len(whole) + operands[0] <= len(basis):
            whole += basis[len(whole) : len(whole) + operands[0]]
        else:
            return []
    return [
        Resumption(_signed(operands[1]), _signed(operands[0]))
        for opcode, operands in whole
        if opcode in _INTERPRETED_FRAMES
    ]


def _translation(data: bytes, start: int) -> tuple[int, list[_Instruction]]:
    """How far back its basis is, and its instructions."""
    if not 0 <= start < len(data) or data[start] not in _BEGINS:
        return 0, []
    found: list[_Instruction] = []
    try:
        for instruction in islice(_instructions(data, start), _MAX_INSTRUCTIONS):
            if found and instruction[0] in _BEGINS:
                break
            found.append(instruction)
    except IndexError:
        return 0, []
    return (found[0][1][0], found[1:]) if len(found) < _MAX_INSTRUCTIONS else (0, [])


def _instructions(data: bytes, at: int) -> Iterator[_Instruction]:
    while at < len(data):
        opcode, at, operands = data[at], at + 1, []
        if opcode > _MATCH:
            yield _MATCH, [opcode - _MATCH - 1]
            continue
        for _ in range(_OPERAND_COUNTS[opcode]):
            value = 0
            for place in range(_MAX_OPERAND_BYTES):
                value, at = value | (data[at] & 0x7F) << 7 * place, at + 1
                if data[at - 1] < 0x80:
                    break
            operands.append(value)
        yield opcode, operands


def _signed(operand: int) -> int:
    return -(operand >> 1) if operand & 1 else operand >> 1
