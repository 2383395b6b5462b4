"""Tells what a compiler may have made of a stretch of bytecode, such as an inlined call.

The opcodes are those of the JVM specification, and from 0xcb on the ones that HotSpot rewrites
them to (src/hotspot/share/interpreter/bytecodes.hpp).
"""

import re
import struct

# Instructions by their length. Switches and `wide` are left out, and so count as calls.
_WITHOUT_CALLS = re.compile(
    rb"(?:[\x00-\x0f\x1a-\x35\x3b-\x83\x85-\x98\xac-\xb1\xbe\xbf\xc2\xc3\xdc-\xdf\xe8\xec]"
    rb"|[\x10\x12\x15-\x19\x36-\x3a\xa9\xbc\xe0-\xe2\xe6\xed]."
    rb"|[\x11\x13\x14\x84\x99-\xa8\xb2-\xb5\xbb\xbd\xc0\xc1\xc6\xc7\xcb-\xdb\xe7\xea\xeb].."
    rb"|\xc5...|[\xc8\xc9]....)++",
    re.DOTALL,
)
# Addition, subtraction, multiplication, negation, shifts, logic and iinc. Not division.
_SIMPLE_ARITHMETIC = re.compile(rb"[\x60-\x6b\x74-\x84]")
_BRANCH = struct.Struct(">Bh")
# The `if` family, goto, ifnull and ifnonnull.
_BRANCH_OPCODES = (*range(0x99, 0xA8), 0xC6, 0xC7)


def may_call(bytecode: bytes) -> bool:
    return _WITHOUT_CALLS.fullmatch(bytecode) is None


def is_simple_arithmetic(bytecode: bytes, index: int) -> bool:
    return index >= 0 and _SIMPLE_ARITHMETIC.match(bytecode, index) is not None


def loop_ending_at(bytecode: bytes, index: int) -> bytes:
    """The loop that the instruction there closes. If it closes none, all of the bytecode."""
    if 0 <= index <= len(bytecode) - _BRANCH.size:
        opcode, distance = _BRANCH.unpack_from(bytecode, index)
        if opcode in _BRANCH_OPCODES and -index <= distance < 0:
            return bytecode[index + distance : index + _BRANCH.size]
    return bytecode
