"""Runs DW_CFA instructions to get the rows of one function."""

from functools import lru_cache
from typing import NamedTuple

from tidprof.elf.cursor import Cursor, DwarfError
from tidprof.elf.rules import Cfa, FrameRule, RegisterRule, Row, Saved

# Huge generated functions have a few thousand rows.
MAX_ROWS = 1 << 15
# An arm64 signal frame, the widest there is, restores about half as many.
MAX_SAVED_REGISTERS = 72
# Compilers nest DW_CFA_remember_state once or twice.
MAX_REMEMBERED_STATES = 64
# Real expressions are under 40 bytes.
MAX_EXPRESSION_BYTES = 256
# All of libc has about 900 different rules.
MAX_INTERNED_RULES = 8192

# A RegisterRule with `how` as a number: hashing an Enum member runs Python code, and is slow.
_Save = tuple[int, int, int, bytes]
_UNDEFINED = Saved.UNDEFINED.value
_SAME_VALUE = Saved.SAME_VALUE.value
_AT_OFFSET = Saved.AT_OFFSET.value
_IS_OFFSET = Saved.IS_OFFSET.value
_IN_REGISTER = Saved.IN_REGISTER.value
_AT_EXPRESSION = Saved.AT_EXPRESSION.value
_IS_EXPRESSION = Saved.IS_EXPRESSION.value

# The first three carry an operand in their low six bits.
_ADVANCE_LOC, _OFFSET, _RESTORE = 0x40, 0x80, 0xC0
_NOP, _SET_LOC, _ADVANCE_LOC1, _ADVANCE_LOC4 = 0x00, 0x01, 0x02, 0x04
_RESTORE_EXTENDED, _REMEMBER_STATE, _RESTORE_STATE = 0x06, 0x0A, 0x0B
_DEF_CFA, _DEF_CFA_REGISTER, _DEF_CFA_OFFSET, _DEF_CFA_EXPRESSION = 0x0C, 0x0D, 0x0E, 0x0F
_DEF_CFA_SF, _DEF_CFA_OFFSET_SF, _GNU_ARGS_SIZE = 0x12, 0x13, 0x2E
# arm64 says here whether the return address is signed. Stripping it always does no harm.
_NEGATE_RA_STATE = (0x2C, 0x2D)


class State(NamedTuple):
    """The rules at one point of a program. The default is the state before any."""

    cfa_register: int | None = None
    cfa_offset: int = 0
    cfa_expression: bytes | None = None
    saves: tuple[_Save, ...] = ()


class Cie(NamedTuple):
    """What the functions that share a common information entry have in common."""

    code_factor: int
    data_factor: int
    return_register: int
    is_signal_frame: bool
    pointer_encoding: int
    has_augmentation_data: bool
    initial: State


def run_program(cie: Cie, cursor: Cursor, start: int, end: int) -> tuple[list[Row], State]:
    """Return the rows from `start` to `end` that have a CFA, and the final state.

    This is the hot loop, so the state is in locals and the commonest instructions come first.
    """
    code_factor, data_factor, return_register, is_signal_frame = cie[:4]
    register, offset, expression, initial_saves = cie.initial
    saved = {save[0]: save for save in initial_saves}
    saves: tuple[_Save, ...] | None = initial_saves  # `saved` in order, or None once it changes
    remembered: list[tuple[int | None, int, bytes | None, dict[int, _Save]]] = []
    rows: list[Row] = []
    location = start
    data, size = cursor.data, len(cursor.data)

    while True:
        reached = location
        if cursor.at >= size:
            reached, op = end, None
        else:
            op = data[cursor.at]
            cursor.at += 1
            if _ADVANCE_LOC <= op < _OFFSET:
                reached += (op - _ADVANCE_LOC) * code_factor
            elif op == _DEF_CFA_OFFSET:
                offset = cursor.uleb128()
            elif op == _NOP:
                pass
            elif _OFFSET <= op < _RESTORE:
                number = op - _OFFSET
                saved[number] = (number, _AT_OFFSET, cursor.uleb128() * data_factor, b"")
                saves = None
            elif _ADVANCE_LOC1 <= op <= _ADVANCE_LOC4:
                reached += cursor.integer(1 << (op - _ADVANCE_LOC1)) * code_factor
            elif op == _REMEMBER_STATE and len(remembered) < MAX_REMEMBERED_STATES:
                remembered.append((register, offset, expression, saved.copy()))
            elif op == _RESTORE_STATE and remembered:
                register, offset, expression, saved = remembered.pop()
                saves = None
            elif op >= _RESTORE or op == _RESTORE_EXTENDED:
                number = op - _RESTORE if op >= _RESTORE else cursor.uleb128()
                saved.pop(number, None)
                saved.update((number, save) for save in initial_saves if save[0] == number)
                saves = None
            elif op == _DEF_CFA:
                register, offset, expression = cursor.uleb128(), cursor.uleb128(), None
            elif op == _DEF_CFA_REGISTER:
                register, expression = cursor.uleb128(), None
            elif op == _DEF_CFA_EXPRESSION:
                expression = _read_expression(cursor)
            elif op == _DEF_CFA_SF:
                register, expression = cursor.uleb128(), None
                offset = cursor.sleb128() * data_factor
            elif op == _DEF_CFA_OFFSET_SF:
                offset = cursor.sleb128() * data_factor
            elif op == _SET_LOC:
                reached = cursor.pointer(cie.pointer_encoding, function_base=start)
                if reached < location:
                    raise DwarfError("rows out of order")
            elif op == _GNU_ARGS_SIZE:
                cursor.uleb128()
            elif op not in _NEGATE_RA_STATE:
                save = _read_save(op, cursor, data_factor)
                saved[save[0]], saves = save, None
                if len(saved) > MAX_SAVED_REGISTERS:
                    raise DwarfError("too many registers")
            if reached == location:
                continue

        if saves is None:
            saves = tuple(sorted(saved.values()))
        if location < end and (register is not None or expression is not None):
            rule = _intern(register, offset, expression, saves, return_register, is_signal_frame)
            rows.append(tuple.__new__(Row, (location, reached if reached < end else end, rule)))
            if len(rows) > MAX_ROWS:
                raise DwarfError("too many rows")
        if op is None or reached >= end:
            return rows, State(register, offset, expression, saves)
        location = reached


def _read_save(op: int, cursor: Cursor, data_factor: int) -> _Save:
    register = cursor.uleb128()
    match op:
        case 0x05:  # offset_extended
            return register, _AT_OFFSET, cursor.uleb128() * data_factor, b""
        case 0x07:  # undefined
            return register, _UNDEFINED, 0, b""
        case 0x08:  # same_value
            return register, _SAME_VALUE, 0, b""
        case 0x09:  # register
            return register, _IN_REGISTER, cursor.uleb128(), b""
        case 0x10:  # expression
            return register, _AT_EXPRESSION, 0, _read_expression(cursor)
        case 0x11:  # offset_extended_sf
            return register, _AT_OFFSET, cursor.sleb128() * data_factor, b""
        case 0x14:  # val_offset
            return register, _IS_OFFSET, cursor.uleb128() * data_factor, b""
        case 0x15:  # val_offset_sf
            return register, _IS_OFFSET, cursor.sleb128() * data_factor, b""
        case 0x16:  # val_expression
            return register, _IS_EXPRESSION, 0, _read_expression(cursor)
        case 0x2F:  # GNU_negative_offset_extended
            return register, _AT_OFFSET, -cursor.uleb128() * data_factor, b""
    raise DwarfError(f"unknown or misplaced instruction {op:#x}")


def _read_expression(cursor: Cursor) -> bytes:
    size = cursor.uleb128()
    if size > MAX_EXPRESSION_BYTES:
        raise DwarfError("expression too long")
    return cursor.take(size)


@lru_cache(maxsize=MAX_INTERNED_RULES)
def _intern(
    register: int | None,
    offset: int,
    expression: bytes | None,
    saves: tuple[_Save, ...],
    return_register: int,
    is_signal_frame: bool,
) -> FrameRule:
    if expression is not None and (register, offset) != (0, 0):
        return _intern(0, 0, expression, saves, return_register, is_signal_frame)
    cfa = Cfa(register or 0, offset, expression)
    return FrameRule(cfa, tuple(map(_register_rule, saves)), return_register, is_signal_frame)


@lru_cache(maxsize=MAX_INTERNED_RULES)
def _register_rule(save: _Save) -> RegisterRule:
    return RegisterRule(save[0], Saved(save[1]), save[2], save[3])
