"""Where each A64 instruction leads. All are four bytes, so a few masks do a disassembler's job."""

from collections.abc import Iterator
from typing import NamedTuple

from tidprof.arch.exits import Way
from tidprof.arch.inference import ReadCode

# About half a millisecond of work. Nearly all answers take under twenty instructions.
MAX_INSTRUCTIONS = 400
_READ_SIZE = 256
_BY_REGISTER = (Way.INDIRECT_JUMP, Way.CALL, Way.RETURN, Way.ON)
_ENDS = (Way.JUMP, Way.INDIRECT_JUMP, Way.RETURN)
# blr xzr, which V8 puts before constants.
_GUARD = 0xD63F03E0


class Instruction(NamedTuple):
    """One instruction, and where it leads."""

    address: int
    word: int
    way: Way
    # Of a direct branch or call.
    target: int = 0


def signed_field(word: int, low: int, width: int) -> int:
    value = word >> low & (1 << width) - 1
    return value - (value >> width - 1 << width)


def decode(address: int, word: int) -> Instruction:
    if word & 0x7C00_0000 == 0x1400_0000:  # b, bl
        way, offset = Way.CALL if word >> 31 else Way.JUMP, signed_field(word, 0, 26)
    elif word & 0xFF00_0000 == 0x5400_0000 or word & 0x7E00_0000 == 0x3400_0000:  # b.cond, cbz
        way, offset = Way.BRANCH, signed_field(word, 5, 19)
    elif word & 0x7E00_0000 == 0x3600_0000:  # tbz
        way, offset = Way.BRANCH, signed_field(word, 5, 14)
    elif word & 0xFE9F_0000 == 0xD61F_0000:  # br, blr and ret, with or without authentication
        return Instruction(address, word, _BY_REGISTER[word >> 21 & 3])
    else:
        return Instruction(address, word, Way.ON)
    return Instruction(address, word, way, address + 4 * offset)


def is_call(word: int) -> bool:
    return decode(0, word).way is Way.CALL


def instructions_from(start: int, read: ReadCode, visited: set[int]) -> Iterator[Instruction]:
    """Those that follow one another from `start`, until one never goes on to the next."""
    address = start
    while len(code := read(address, _READ_SIZE)) >= 4:
        for word in memoryview(code)[: len(code) & -4].cast("I"):
            if address in visited or len(visited) >= MAX_INSTRUCTIONS or _is_dead_end(word):
                return
            visited.add(address)
            instruction = decode(address, word)
            yield instruction
            if instruction.way in _ENDS:
                return
            address += 4


def _is_dead_end(word: int) -> bool:
    """udf, brk or hlt."""
    return not word >> 16 or word & 0xFFE0_0000 in (0xD420_0000, 0xD440_0000) or word == _GUARD
