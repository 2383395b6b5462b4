"""Registers and a stack that hold symbols, on which each architecture runs its instructions."""

import itertools
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self, TypeAlias

from tidprof.elf.rules import Cfa, RegisterRule, Saved

# A base plus an offset. The base is a register's number for its value at the start, another
# Value for the word that was at that address, a Sum, or a negative number for something unknown.
Value: TypeAlias = tuple[Hashable, int]

_unknowns = itertools.count(-1, -1)


# DWARF's operations.
_DEREF, _CONSTS, _PLUS, _BREG0 = b"\x06", b"\x11", b"\x22", 0x70


@dataclass(frozen=True, slots=True)
class Sum:
    """The sum of two values that are both unknown."""

    left: Value
    right: Value


def unknown() -> Value:
    return next(_unknowns), 0


def is_known(value: Value) -> bool:
    base = value[0]
    return is_known(base) if isinstance(base, tuple) else isinstance(base, int) and base >= 0


def expression_of(value: Value) -> bytes | None:
    """As a DWARF expression on the registers at the start. None if any part is unknown."""
    base, offset = value
    if isinstance(base, int):
        return bytes([_BREG0 + base]) + _signed_leb128(offset) if base >= 0 else None
    parts = [expression_of(each) for each in _operands(base)]
    if None in parts:
        return None
    operation = _PLUS if isinstance(base, Sum) else _DEREF
    return b"".join([*filter(None, parts), operation, _CONSTS, _signed_leb128(offset), _PLUS])


def registers_in(value: Value) -> frozenset[int]:
    base = value[0]
    if isinstance(base, int):
        return frozenset([base])
    return frozenset().union(*map(registers_in, _operands(base)))


def _operands(base: Hashable) -> tuple[Value, ...]:
    assert isinstance(base, Sum | tuple)
    return (base.left, base.right) if isinstance(base, Sum) else (base,)


def _signed_leb128(number: int) -> bytes:
    if -64 <= number < 64:
        return bytes([number & 0x7F])
    return bytes([number & 0x7F | 0x80]) + _signed_leb128(number >> 7)


class SymbolicState:
    """Registers and stack slots, in terms of what they held where the code was interrupted."""

    # The registers that a callee need not preserve.
    clobbered: tuple[int, ...] = ()

    def __init__(self) -> None:
        self._registers: dict[int, Value] = {}
        self._stores: dict[Value, Value] = {}

    def copy(self) -> Self:
        twin = type(self)()
        twin._registers, twin._stores = self._registers.copy(), self._stores.copy()
        return twin

    def get(self, register: int, plus: int = 0) -> Value:
        base, offset = self._registers.get(register) or (register, 0)
        return base, offset + plus

    def load(self, address: Value) -> Value:
        return self._stores.get(address) or (address, 0)

    def has_stored(self, address: Value) -> bool:
        return address in self._stores

    def has_saved(self, register: int) -> bool:
        """Whether the value that the register had at the start has been stored."""
        return (register, 0) in self._stores.values()

    def has_saved_any(self) -> bool:
        """Whether it has stored any value that is known."""
        return any(map(is_known, self._stores.values()))

    def written(self) -> frozenset[int]:
        return frozenset(self._registers)

    def count_written(self) -> int:
        return len(self._registers)

    def call(self) -> None:
        for register in self.clobbered:
            self._registers[register] = unknown()


def register_rule(register: int, value: Value | None, cfa: Cfa) -> RegisterRule:
    """The rule that gives a caller's register this value."""
    if value is not None and not value[1]:
        source = value[0]
        if isinstance(source, tuple) and source[0] == cfa.register:
            return RegisterRule(register, Saved.AT_OFFSET, source[1] - cfa.offset)
        if isinstance(source, int) and source >= 0:
            return RegisterRule(register, Saved.IN_REGISTER, source)
    return RegisterRule(register, Saved.UNDEFINED)
