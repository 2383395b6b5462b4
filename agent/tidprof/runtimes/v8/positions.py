"""Decodes the tables that lead from code to bytecode, to a place in a script, and to a line."""

import functools
import re
import struct
from array import array
from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# For each scale of operands: nothing, and the bytecodes Wide and ExtraWide.
# See src/interpreter/bytecodes.h.
_PREFIXES = (b"", b"\x00", b"\x01")
_FIRST_PLAIN_BYTECODE = 2
# InliningPosition, in src/codegen/source-position.h.
_INLINING = struct.Struct("<Qi4x")
_LINE_FEED, _CARRIAGE_RETURN, _LINE_SEPARATOR = 0x0A, 0x0D, 0x2028


class Position(NamedTuple):
    """A place in a script, as V8's SourcePosition has it."""

    # In characters from the start of the script; -1 if unknown.
    offset: int
    # Which of the code's inlinings it is in; -1 for the function's own code.
    inlining: int


class OffsetTable(NamedTuple):
    """A value that changes at each of some ascending offsets."""

    starts: "array[int]"
    values: "array[int]"

    @property
    def size(self) -> int:
        return 16 * len(self.starts)

    def at(self, offset: int) -> int | None:
        index = bisect_right(self.starts, offset)
        return self.values[index - 1] if index else None


NO_OFFSETS = OffsetTable(array("q"), array("q"))


def unpack_position(raw: int) -> Position:
    # The bits are those of SourcePosition, in src/codegen/source-position.h.
    is_in_script = not raw & 1  # otherwise it is a line of V8's own source
    offset = (raw >> 1 & 0x3FFFFFFF) - 1 if is_in_script else -1
    return tuple.__new__(Position, (offset, (raw >> 31 & 0xFFFF) - 1))


def parse_positions(table: bytes, flag_bits: int) -> OffsetTable:
    """From an offset in code or bytecode to a packed position."""
    # src/codegen/source-position-table.cc writes it.
    numbers = _variable_length_numbers(table)
    if len(numbers) % 2:
        return NO_OFFSETS
    changes = numbers[1::2]
    starts = (numbers[::2] >> flag_bits).cumsum() - 1  # -1 is the function's entry
    return OffsetTable(_compact(starts), _compact((changes >> 1 ^ -(changes & 1)).cumsum()))


def parse_baseline_offsets(table: bytes, bytecodes: bytes, sizes: bytes) -> OffsetTable:
    """From an offset in baseline code to one in its bytecode.

    The table has only the length of the prologue and of each bytecode's code, so the bytecodes
    have to be counted off. `sizes` has one row for each scale of operands.
    """
    # src/baseline/bytecode-offset-iterator.cc reads it.
    found = _bytecode_pattern(sizes).findall(bytecodes)
    offsets = array("q", accumulate(map(len, found), initial=0))
    lengths = _variable_length_numbers(table)
    if len(lengths) != len(offsets) or offsets.pop() != len(bytecodes):
        return NO_OFFSETS
    offsets.insert(0, -1)
    return OffsetTable(_compact(lengths.cumsum() - lengths), offsets)


def parse_inlinings(table: bytes) -> list[tuple[int, int]]:
    """The packed position of each one's call, and its function's place among the code's literals.

    That place is -1 for the code's own function.
    """
    return list(_INLINING.iter_unpack(table[: len(table) - len(table) % _INLINING.size]))


def find_line_starts(pieces: Iterable[tuple[bytes, int]], limit: int) -> "array[int] | None":
    """Where each line after the first starts. None if there are more than `limit`."""
    starts, base, follows_return = array("I"), 0, False
    for data, width in pieces:
        text = np.frombuffer(data, f"<u{width}")
        if not len(text):
            continue
        if follows_return and text[0] == _LINE_FEED:
            starts.pop()
        is_feed, ends = text == _LINE_FEED, text == _CARRIAGE_RETURN
        ends[:-1] &= ~is_feed[1:]
        if width == 2:
            ends |= text >> 1 == _LINE_SEPARATOR >> 1  # and the paragraph separator after it
        starts.frombytes((np.flatnonzero(ends | is_feed) + base + 1).astype(np.uint32).tobytes())
        if len(starts) > limit:
            return None
        base, follows_return = base + len(text), text[-1] == _CARRIAGE_RETURN
    return starts


@functools.lru_cache(maxsize=4)
def _bytecode_pattern(sizes: bytes) -> re.Pattern[bytes]:
    """Matches one bytecode with its operands, several times faster than a loop could."""
    row, choices = len(sizes) // len(_PREFIXES), []
    for scale, prefix in enumerate(_PREFIXES):
        by_size: dict[int, bytearray] = {}
        for code in range(_FIRST_PLAIN_BYTECODE, min(row, 256)):
            by_size.setdefault(max(sizes[scale * row + code], 1), bytearray()).append(code)
        choices += [
            b"%s[%s].{%d}" % (prefix, re.escape(bytes(c)), n - 1) for n, c in by_size.items()
        ]
    return re.compile(b"|".join(choices), re.DOTALL)


def _variable_length_numbers(data: bytes) -> NDArray[np.int64]:
    """Seven bits to a byte, the lowest first. A number that is cut short is left out."""
    raw = np.frombuffer(data, np.uint8).astype(np.int64)
    if data.isascii():
        return raw
    ends = (raw < 0x80).nonzero()[0] + 1
    if not len(ends):
        return raw[:0]
    starts = np.zeros(len(ends), np.int64)
    starts[1:] = ends[:-1]
    places = np.arange(ends[-1]) - starts.repeat(ends - starts)
    numbers: NDArray[np.int64] = np.bitwise_or.reduceat(
        (raw[: ends[-1]] & 0x7F) << 7 * places, starts
    )
    return numbers


def _compact(numbers: NDArray[np.int64]) -> "array[int]":
    return array("q", numbers.tobytes())
