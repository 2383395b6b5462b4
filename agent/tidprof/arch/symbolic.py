"""Registers and a stack that hold symbols, on which each architecture runs its instructions."""

import itertools
from collections.abc import Hashable
from typing import Self, TypeAlias

from tidprof.elf.rules import Cfa, RegisterRule, Saved

# A base plus an offset. The base is a register's number for its value at the start, another
# Value for the word that was at that address, or a negative number for something unknown.
Value: TypeAlias = tuple[Hashable, int]

_unknowns = itertools.count(-1, -1)


def unknown() -> Value:
    return next(_unknowns), 0


def is_known(value: Value) -> bool:
    base = value[0]
    return is_known(base) if isinstance(base, tuple) else isinstance(base, int) and base >= 0


class SymbolicState:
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
