"""Runs instructions on symbols, to learn where the stack and frame pointers and the stack go."""

from collections.abc import Iterator

from tidprof.arch.aarch64.conventions import LINK, SP
from tidprof.arch.aarch64.instructions import Instruction, instructions_from, signed_field
from tidprof.arch.exits import Exit, Way, find_exits
from tidprof.arch.inference import ReadCode
from tidprof.arch.symbolic import SymbolicState, Value, unknown

# In most operands, the number of the stack pointer means a register that is always zero.
_ZERO = SP
_POST_INDEXED, _PRE_INDEXED = 1, 3


class Machine(SymbolicState):
    """Runs A64 instructions on symbols, to follow what they do to a frame.

    Vector and system instructions are ignored: frames are not kept that way.
    """

    clobbered = (*range(19), LINK)

    def run(self, instruction: Instruction) -> None:
        word = instruction.word
        first, second = word & 31, word >> 5 & 31
        if instruction.way is Way.CALL:
            self.call()
        elif word & 0xBF80_0000 == 0x9100_0000:  # add or sub, of a constant
            amount = (word >> 10 & 0xFFF) << 12 * (word >> 22 & 1)
            self._registers[first] = self.get(second, -amount if word >> 30 & 1 else amount)
        elif word & 0xFFE0_FFE0 == 0xAA00_03E0:  # mov
            self._write(first, self._read(word >> 16 & 31))
        elif word & 0x0A00_0000 == 0x0800_0000:
            self._load_or_store(word, first, second)
        elif _may_write_stack_pointer(word):
            self._registers[first] = unknown()
        elif _is_arithmetic(word):
            self._write(first, unknown())

    def _load_or_store(self, word: int, register: int, base: int) -> None:
        registers, is_vector = [register], word >> 26 & 1
        if word & 0x3A00_0000 == 0x2800_0000:  # a pair
            registers.append(word >> 10 & 31)
            size = 4 << (word >> 30 if is_vector else word >> 31)
            mode, offset, is_load = word >> 23 & 3, signed_field(word, 15, 7) * size, word >> 22 & 1
        elif word & 0x3B00_0000 == 0x3900_0000:  # a scaled offset
            size = 1 << (word >> 30)
            mode, offset, is_load = 0, (word >> 10 & 0xFFF) * size, word >> 22 & 3
        elif word & 0x3B20_0000 == 0x3800_0000:  # an offset in bytes
            size = 1 << (word >> 30)
            mode, offset, is_load = word >> 10 & 3, signed_field(word, 12, 9), word >> 22 & 3
        elif word & 0xBE80_0000 == 0x0C80_0000:  # vectors, post-indexed
            self._registers[base] = unknown()
            return
        else:
            is_literal = word & 0x3B00_0000 == 0x1800_0000
            if not is_vector and (is_literal or word >> 22 & 3):
                self._write(register, unknown())
            return
        start, position = self.get(base, 0 if mode == _POST_INDEXED else offset)
        if mode in (_POST_INDEXED, _PRE_INDEXED):
            self._registers[base] = self.get(base, offset)
        is_prefetch = len(registers) == 1 and size == 8 and is_load > 1
        for index, each in enumerate(() if is_vector or is_prefetch else registers):
            address = start, position + index * size
            if is_load:
                self._write(each, self.load(address) if size == 8 else unknown())
            else:
                self._stores[address] = self._read(each) if size == 8 else unknown()

    def _read(self, register: int) -> Value:
        return unknown() if register == _ZERO else self.get(register)

    def _write(self, register: int, value: Value) -> None:
        if register != _ZERO:
            self._registers[register] = value


def _may_write_stack_pointer(word: int) -> bool:
    """add or sub of an extended register, or logic with a constant, unless they set the flags."""
    is_logic = word & 0x1F80_0000 == 0x1200_0000 and word >> 29 & 3 != 3
    return is_logic or word & 0x3F20_0000 == 0x0B20_0000


def _is_arithmetic(word: int) -> bool:
    is_conditional_compare = word & 0x1FE0_0000 == 0x1A40_0000
    has_registers = word & 0x0E00_0000 == 0x0A00_0000 and not is_conditional_compare
    return has_registers or word & 0x1C00_0000 == 0x1000_0000


def exits(pc: int, read: ReadCode, block: range, past_calls: bool) -> Iterator[Exit]:
    def follow(start: int, machine: Machine, visited: set[int]) -> Iterator[tuple[Way, int]]:
        for instruction in instructions_from(start, read, visited):
            yield instruction.way, instruction.target
            if instruction.way is Way.CALL and not past_calls:
                return
            machine.run(instruction)

    return find_exits(pc, Machine(), follow, block, SP)
