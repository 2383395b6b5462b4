"""Evaluates the DWARF expressions of call-frame information, on 64-bit words."""

import operator
from collections.abc import Callable

from tidprof.elf.cursor import WORD_MASK, Cursor, DwarfError

# Real expressions run about ten operations, but a branch can loop. This bounds the stack too.
MAX_STEPS = 1000

_LIT0, _LIT31, _BREG0, _BREG31 = 0x30, 0x4F, 0x70, 0x8F
_CONST1U, _CONST8S = 0x08, 0x0F


class ExpressionError(Exception):
    """The expression is corrupt, or uses an operation that has no meaning here."""


def _signed(word: int) -> int:
    return word - (1 << 64) if word >> 63 else word


def _divide(dividend: int, divisor: int) -> int:
    quotient = abs(_signed(dividend)) // abs(_signed(divisor))
    return -quotient if (dividend ^ divisor) >> 63 else quotient


_UNARY: dict[int, Callable[[int], int]] = {
    0x19: lambda a: abs(_signed(a)),
    0x1F: operator.neg,
    0x20: operator.invert,
}
_BINARY: dict[int, Callable[[int, int], int]] = {
    0x1A: operator.and_,
    0x1B: _divide,
    0x1C: operator.sub,
    0x1D: operator.mod,
    0x1E: operator.mul,
    0x21: operator.or_,
    0x22: operator.add,
    0x24: lambda a, b: a << min(b, 64),
    0x25: operator.rshift,
    0x26: lambda a, b: _signed(a) >> b,
    0x27: operator.xor,
    0x29: operator.eq,
    0x2A: lambda a, b: _signed(a) >= _signed(b),
    0x2B: lambda a, b: _signed(a) > _signed(b),
    0x2C: lambda a, b: _signed(a) <= _signed(b),
    0x2D: lambda a, b: _signed(a) < _signed(b),
    0x2E: operator.ne,
}


def evaluate(
    expression: bytes,
    register: Callable[[int], int],
    read_word: Callable[[int], int],
    initial: int | None = None,
) -> int:
    """Return the value left on top of the stack, which starts with `initial` if there is one.

    Whatever `register` and `read_word` raise passes through.
    """
    cursor = Cursor(expression)
    stack = [] if initial is None else [initial & WORD_MASK]
    try:
        for _ in range(MAX_STEPS):
            if cursor.at == len(expression):
                return _pop(stack)
            value = _step(cursor, stack, register, read_word)
            if value is not None:
                stack.append(value & WORD_MASK)
    except DwarfError as error:
        raise ExpressionError(str(error)) from None
    raise ExpressionError("too many steps")


def _step(
    cursor: Cursor, stack: list[int], register: Callable[[int], int], read: Callable[[int], int]
) -> int | None:
    """Run one operation, and return what it pushes."""
    op = cursor.byte()
    if _BREG0 <= op <= _BREG31:
        return cursor.sleb128() + register(op - _BREG0)
    if _LIT0 <= op <= _LIT31:
        return op - _LIT0
    if _CONST1U <= op <= _CONST8S:
        return cursor.integer(1 << (op - _CONST1U) // 2, signed=bool(op & 1))
    if op in _UNARY:
        return _UNARY[op](_pop(stack))
    if op in _BINARY:
        right, left = _pop(stack), _pop(stack)
        try:
            return _BINARY[op](left, right)
        except ZeroDivisionError:
            raise ExpressionError("division by zero") from None
    match op:
        case 0x06:  # deref
            return read(_pop(stack))
        case 0x10:  # constu
            return cursor.uleb128()
        case 0x11:  # consts
            return cursor.sleb128()
        case 0x12:  # dup
            return _peek(stack, 0)
        case 0x13:  # drop
            _pop(stack)
        case 0x14:  # over
            return _peek(stack, 1)
        case 0x15:  # pick
            return _peek(stack, cursor.byte())
        case 0x16:  # swap
            stack += [_pop(stack), _pop(stack)]
        case 0x17:  # rot
            top, second, third = _pop(stack), _pop(stack), _pop(stack)
            stack += [top, third, second]
        case 0x23:  # plus_uconst
            return _pop(stack) + cursor.uleb128()
        case 0x28 | 0x2F:  # bra, skip
            distance = cursor.integer(2, signed=True)
            if op == 0x2F or _pop(stack):
                cursor.at += distance
                if not 0 <= cursor.at <= len(cursor.data):
                    raise ExpressionError("branch out of the expression")
        case 0x92:  # bregx
            number = cursor.uleb128()
            return cursor.sleb128() + register(number)
        case 0x94:  # deref_size
            size = cursor.byte()
            if not 1 <= size <= 8:
                raise ExpressionError("bad operand size")
            return read(_pop(stack)) & ((1 << 8 * size) - 1)
        case 0x96:  # nop
            pass
        case _:  # DW_OP_addr too: it would need the module's load address
            raise ExpressionError(f"unsupported operation {op:#x}")
    return None


def _peek(stack: list[int], depth: int) -> int:
    if depth >= len(stack):
        raise ExpressionError("stack underflow")
    return stack[-1 - depth]


def _pop(stack: list[int]) -> int:
    _peek(stack, 0)
    return stack.pop()
