"""Unwind rules, as call-frame information states them. Registers have DWARF numbers."""

from enum import Enum, auto
from typing import NamedTuple


class Cfa(NamedTuple):
    """The canonical frame address: `register + offset`, or `expression` if there is one."""

    register: int = 0
    offset: int = 0
    expression: bytes | None = None


class Saved(Enum):
    """How to recover a register's value in the caller."""

    UNDEFINED = auto()
    SAME_VALUE = auto()
    AT_OFFSET = auto()  # in memory, at CFA + operand
    IS_OFFSET = auto()  # CFA + operand itself
    IN_REGISTER = auto()  # in the register numbered operand
    AT_EXPRESSION = auto()
    IS_EXPRESSION = auto()


class RegisterRule(NamedTuple):
    """Where one register's value in the caller is to be found."""

    register: int
    how: Saved
    operand: int = 0
    expression: bytes = b""


class FrameRule(NamedTuple):
    """How to get from a frame's registers to its caller's, at some instruction."""

    cfa: Cfa
    # Sorted by register. One that is not listed has no rule.
    registers: tuple[RegisterRule, ...]
    return_register: int
    # The caller was interrupted, so its address is not a return address.
    is_signal_frame: bool = False
    # The caller is on another stack, which may lie below this one. The frame pointer leads there.
    switches_stack: bool = False


class Row(NamedTuple):
    """The rule that holds from `start` up to, but not at, `end`."""

    start: int
    end: int
    rule: FrameRule
