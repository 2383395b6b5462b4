"""Decodes the tables by which Ion leaves its code, and which say what it has inlined at a call.

A snapshot (jit/Snapshots.cpp) lists where each value is. It refers to a list of instructions
(jit/Recover.cpp) that use those values. Among these is one resume point for each function.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

_RESUME_POINT = 0
_LAST_MODES = {102: 4, 128: 6, 140: 6, 153: 7, 157: 7}
_MODE_BITS, _BAILOUT_KIND_BITS = 4, 6
# RValueAllocation::Mode, in jit/Snapshots.h.
_CONSTANT, _UNTYPED_STACK, _TYPED_STACK = 0x00, 0x07, 0x20
_RECOVERED, _RECOVERED_WITH_CONSTANT = 0x0A, 0x0B
_HAS_SIDE_EFFECT = 0x80
_ALLOCATION_ALIGNMENT = 2
_MAX_INSTRUCTIONS = 4096

# RECOVER_OPCODE_LIST of jit/Recover.h, in order. After each name come its parameters (b for a byte,
# s for a signed number, u for an unsigned one, n for one that counts operands) and how many more
# operands it has. One that not every release has ends in the first and the last that do.
_INSTRUCTIONS = """
ResumePoint:un0 BitNot:1 BitAnd:2 BitOr:2 BitXor:2 Lsh:2 Rsh:2 Ursh:2 SignExtendInt32:b1 Add:b2
Sub:b2 Mul:bb2 Div:b2 Mod:2 Not:1 BigIntAdd:2 BigIntSub:2 BigIntMul:2 BigIntDiv:2 BigIntMod:2
BigIntPow:2 BigIntBitAnd:2 BigIntBitOr:2 BigIntBitXor:2 BigIntLsh:2 BigIntRsh:2 BigIntIncrement:1
BigIntDecrement:1 BigIntNegate:1 BigIntBitNot:1 BigIntToIntPtr:1:140- IntPtrToBigInt:1:140-
BigIntPtrAdd:2:140- BigIntPtrSub:2:140- BigIntPtrMul:2:140- BigIntPtrDiv:2:140- BigIntPtrMod:2:140-
BigIntPtrPow:2:140- BigIntPtrBitAnd:2:140- BigIntPtrBitOr:2:140- BigIntPtrBitXor:2:140-
BigIntPtrLsh:2:140- BigIntPtrRsh:2:140- BigIntPtrBitNot:1:140- Compare:b2:128-
StrictConstantCompareInt32:bs1:140- StrictConstantCompareBoolean:bu1:140- Concat:2 StringLength:1
ArgumentsLength:0 Floor:1 Ceil:1 Round:1 Trunc:1 CharCodeAt:2 FromCharCode:1
FromCharCodeEmptyIfNegative:1:128- Pow:2 PowHalf:1 MinMax:b2 Abs:1 Sqrt:b1 Atan2:2 Hypot:n0
NearbyInt:b1:-140 Sign:1 MathFunction:b1 Random:0 StringSplit:2 NaNToZero:1 RegExpMatcher:3:-102
RegExpSearcher:3:-102 RegExpTester:3:-102 StringReplace:b3 Substr:3:128- TypeOf:1 TypeOfName:1
ToDouble:1 ToFloat32:1 ToFloat16:1:140- TruncateToInt32:1 CanonicalizeNaN:1:157- NewObject:1
NewPlainObject:bb1 NewArrayObject:ub1 NewTypedArray:1 NewArray:ub1 NewIterator:b1
NewBoundFunction:1:157- NewDateObject:1:153- NewCallObject:1 Lambda:2 FunctionWithProto:3
Callee:0:153- FunctionEnvironment:1:153- ObjectKeys:1:128- ObjectState:n1 ArrayState:n2
SetArrayLength:2:-102 AtomicIsLockFree:1 Int64ToBigInt:b1:140- BigIntAsIntN:2 BigIntAsUintN:2
CreateArgumentsObject:1 CreateInlinedArgumentsObject:n2 Rest:u1 TypedArraySubarray:3:153-
AssertRecoveredOnBailout:1
"""


class BadTableError(Exception):
    """These bytes are not such a table, or not that of this release."""


class ResumePoint(NamedTuple):
    """One function's state at a call."""

    bytecode_offset: int
    # For all but the innermost: the next is a getter or a setter, or is called through `call`.
    is_accessor: bool
    is_through_call: bool
    # For each value, the last of which are the call's, an offset in the table of allocations.
    allocations: list[int]


class Allocation(NamedTuple):
    """Where a value is: in a slot so many bytes below the frame's start, or in a constant."""

    slot: int | None = None
    constant: int | None = None
    # An object that Ion has done without, and would make on leaving the code.
    is_recovered: bool = False


class _Stream:
    """jit/CompactBuffer.h"""

    def __init__(self, data: bytes, at: int = 0) -> None:
        self._data, self.at = data, at

    def byte(self) -> int:
        if self.at >= len(self._data):
            raise BadTableError
        self.at += 1
        return self._data[self.at - 1]

    def unsigned(self) -> int:
        value = 0
        for shift in range(0, 64, 7):
            byte = self.byte()
            value |= byte >> 1 << shift
            if not byte & 1:
                return value
        raise BadTableError

    def signed(self) -> int:
        byte = self.byte()
        value = byte >> 2 | (self.unsigned() << 6 if byte & 2 else 0)
        return -value if byte & 1 else value


def first_number(data: bytes, at: int) -> int:
    return _Stream(data, at).unsigned()


def resume_points(snapshots: bytes, at: int, recovers: bytes, major: int) -> list[ResumePoint]:
    """Those of the snapshot at this offset, from the outermost function."""
    snapshot, points = _Stream(snapshots, at), []
    instructions = _Stream(recovers, snapshot.unsigned() >> _BAILOUT_KIND_BITS)
    # ResumeMode, in jit/IonTypes.h, ends in those two.
    last_mode = _LAST_MODES[major]
    for place, operands in _one_list(instructions, major):
        allocations = [snapshot.unsigned() * _ALLOCATION_ALIGNMENT for _ in range(operands)]
        if place is not None:
            offset, mode = divmod(place, 1 << _MODE_BITS)
            points.append(
                ResumePoint(offset, mode == last_mode, mode == last_mode - 1, allocations)
            )
    return points


def has_inlined_code(recovers: bytes, major: int) -> bool:
    """It also shows that all the lists have the form which is known for this release."""
    stream, has_inlined = _Stream(recovers), False
    while stream.at < len(recovers):
        offsets = [offset for offset, _ in _one_list(stream, major)]
        if not offsets or offsets[-1] is None:
            raise BadTableError
        has_inlined |= len(offsets) - offsets.count(None) > 1
    return has_inlined


def allocation_at(table: bytes, at: int) -> Allocation:
    stream = _Stream(table, at)
    mode = stream.byte() & ~_HAS_SIDE_EFFECT
    if mode == _UNTYPED_STACK or mode & ~15 == _TYPED_STACK:
        return Allocation(slot=stream.signed())
    if mode == _RECOVERED_WITH_CONSTANT:
        stream.unsigned()  # a closure that was never made, and the function that it would copy
    has_constant = mode in (_CONSTANT, _RECOVERED_WITH_CONSTANT)
    return Allocation(None, stream.unsigned() if has_constant else None, mode == _RECOVERED)


def _one_list(stream: _Stream, major: int) -> Iterator[tuple[int | None, int]]:
    """Each instruction's number of operands, after its place if it is a resume point."""
    shapes, count = _shapes(major), stream.unsigned()
    if count > _MAX_INSTRUCTIONS:
        raise BadTableError
    for _ in range(count):
        opcode, first = stream.unsigned(), None
        if opcode >= len(shapes):
            raise BadTableError
        parameters, operands = shapes[opcode]
        for letter in parameters:
            read = (
                stream.byte
                if letter == "b"
                else stream.signed
                if letter == "s"
                else stream.unsigned
            )
            value = read()
            first = value if first is None else first
            operands += value if letter == "n" else 0
        yield first if opcode == _RESUME_POINT else None, operands


@functools.cache
def _shapes(major: int) -> list[tuple[str, int]]:
    shapes = []
    for word in _INSTRUCTIONS.split():
        _, shape, *releases = word.split(":")
        first, _, last = "".join(releases).partition("-")
        if int(first or 0) <= major <= int(last or major):
            shapes.append((shape[:-1], int(shape[-1])))
    return shapes
